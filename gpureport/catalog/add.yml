wgsl: broadcast.wgsl
shapes:
  - {rows: 3, cols: [1, 63, 64, 65]}
  - {rows: 5, cols: 131, b_rows: [1, rows], b_cols: [1, cols], type: [f32, f16]}
  - {rows: 65537, cols: 1}  # past the 65,535 workgroups of one axis
defaults: {type: f32, b_rows: 1, b_cols: cols}
where: b_rows in (1, rows) and b_cols in (1, cols)
defines:
  TYPE: type
  ENABLE: ('enable f16;' if type == 'f16' else '')
  OPERATOR: "+"
inputs:
  a: [rows, cols]
  b: [b_rows, b_cols]
params:
  p: {rows: rows, cols: cols, b_stride: [b_cols * (b_rows > 1), 1 * (b_cols > 1)]}
dispatch: [cdiv(rows, cdiv(rows, 65535)), cdiv(rows, 65535)]
expect:
  y: a + b
