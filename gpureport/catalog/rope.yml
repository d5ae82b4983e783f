wgsl: rope.wgsl
shapes:
  - {tokens: 5, heads: [1, 3], dim: [2, 64, 130]}
  - {tokens: 7, heads: 2, dim: 80, first: 1000, type: [f32, f16]}
defaults: {type: f32, heads: 1, first: 0, base: 10000}
where: dim % 2 == 0
defines:
  TYPE: type
  ENABLE: ('enable f16;' if type == 'f16' else '')
precision: f32
inputs:
  x: [tokens, heads, dim]
params:
  p: {heads: heads, dim: dim, first: first, base: base}
dispatch: [cdiv(heads * dim // 2, 64), tokens]
expect:
  y: >
    x * cos(outer(first + arange(tokens), base ** (-2 * (arange(dim) % (dim // 2)) / dim)))[:, None]
    + concatenate([-x[..., dim // 2:], x[..., :dim // 2]], axis=-1)
    * sin(outer(first + arange(tokens), base ** (-2 * (arange(dim) % (dim // 2)) / dim)))[:, None]
