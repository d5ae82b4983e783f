wgsl: transpose.wgsl
shapes:
  - {rows: auto, cols: auto}
  - {rows: [1, 37], cols: 19, type: f16}
defaults: {type: f32}
defines:
  TYPE: type
  ENABLE: ('enable f16;' if type == 'f16' else '')
inputs:
  x: [rows, cols]
params:
  p: {rows: rows, cols: cols}
dispatch: [cdiv(cols, 16), cdiv(rows, 16)]
expect:
  y: x.T
