wgsl: matvec.wgsl
shapes:
  - {rows: [1, 7], cols: [1, 31, 32, 33, 1031]}
  - {rows: 37, cols: 131, type: [f32, f16]}
defaults: {type: f32}
defines:
  TYPE: type
  ENABLE: ('enable f16;' if type == 'f16' else '')
precision: f32
inputs:
  a: [rows, cols]
  x: [cols]
params:
  p: {rows: rows, cols: cols}
dispatch: [cdiv(rows, 4)]
expect:
  y: a @ x
