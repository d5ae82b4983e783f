wgsl: attention.wgsl
shapes:
  - {tokens: [1, 64, 65, 131], dim: 8}
  - {heads: 3, tokens: 7, dim: [1, 64, 67]}
  - {heads: 2, tokens: 67, dim: 19, type: [f32, f16]}
defaults: {type: f32, heads: 1}
defines:
  TYPE: type
  ENABLE: ('enable f16;' if type == 'f16' else '')
precision: f32
inputs:
  q: [heads, tokens, dim]
  k: [heads, tokens, dim]
  v: [heads, tokens, dim]
params:
  p: {tokens: tokens, dim: dim}
dispatch: [cdiv(dim, 64), tokens, heads]
expect:
  y: softmax(where(tri(tokens) > 0, q @ swapaxes(k, 1, 2) / sqrt(dim), -inf), axis=-1) @ v
