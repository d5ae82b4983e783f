wgsl: layer_norm.wgsl
shapes:
  - {rows: 3, cols: auto}
  - {rows: 5, cols: [7, 777], type: f16}
defaults: {type: f32, eps: 1e-5}
defines:
  TYPE: type
  ENABLE: ('enable f16;' if type == 'f16' else '')
precision: f32
inputs:
  x: [rows, cols]
  weight: [cols]
  bias: [cols]
params:
  p: {cols: cols, eps: eps}
dispatch: [rows]
expect:
  y: (x - mean(x, axis=-1, keepdims=True)) / sqrt(var(x, axis=-1, keepdims=True) + eps) * weight + bias
