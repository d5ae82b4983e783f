wgsl: matvec_int8.wgsl
shapes:
  - {rows: 7, cols: [1, 127, 128, 129, 1031]}
  - {rows: 37, cols: 262, type: [f32, f16]}
defaults: {type: f32}
defines:
  TYPE: type
  ENABLE: ('enable f16;' if type == 'f16' else '')
precision: f32
inputs:
  q: {shape: [rows, 4 * cdiv(cols, 4)], dtype: i8}
  scale: {shape: [rows], range: [-2, 2]}
  x: [cols]
params:
  p: {rows: rows, cols: cols}
dispatch: [cdiv(rows, 4)]
expect:
  y: q[:, :cols] @ x * scale
