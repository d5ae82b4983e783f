wgsl: activation.wgsl
shapes:
  - {n: auto}
  - {n: [1, 1031], type: f16}
defaults: {type: f32}
defines:
  TYPE: type
  ENABLE: ('enable f16;' if type == 'f16' else '')
  ACTIVATION: silu
precision: f32
inputs: {x: [n]}
params: {n: n}
dispatch: [cdiv(n, 256)]
expect:
  y: x * sigmoid(x)
