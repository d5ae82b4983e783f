wgsl: activation.wgsl
shapes:
  - {n: auto}
  - {n: [1, 1031], type: f16}
defaults: {type: f32}
defines:
  TYPE: type
  ENABLE: ('enable f16;' if type == 'f16' else '')
  ACTIVATION: gelu
precision: f32
inputs: {x: [n]}
params: {n: n}
dispatch: [cdiv(n, 256)]
expect:
  y: 0.5 * x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x * x * x)))
