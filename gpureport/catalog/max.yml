wgsl: reduce.wgsl
shapes:
  - {rows: 3, cols: auto}
  - {rows: 5, cols: [7, 777], type: f16}
defaults: {type: f32}
defines:
  TYPE: type
  ENABLE: ('enable f16;' if type == 'f16' else '')
  COMBINE: max
  IDENTITY: -3.4e38
precision: f32
inputs:
  x: [rows, cols]
params: {cols: cols}
dispatch: [rows]
expect:
  y: max(x, axis=-1)
