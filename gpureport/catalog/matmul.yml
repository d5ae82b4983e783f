wgsl: matmul.wgsl
entry: kernel
shapes:
  - {m: auto, k: auto, n: auto}
  - {m: [37, 101], k: 53, n: 131, type: f16}
  - {m: 101, k: 37, n: 131, batch: 2, layout: [row-major, column-major, {pad: 3, offset: 5}]}
  - m: 19
    k: 37
    n: 21
    batch: 3
    layout: [row-major, column-major, {pad: 3, offset: 5}, {order: [2, 0, 1], pad: 1}]
defaults:
  batch: 1
  layout: row-major
  type: f32
  tile: 32 if min(m, n) > 96 else 16
  kernel: ('large' if tile == 32 else 'small')
defines:
  TYPE: type
  ENABLE: ('enable f16;' if type == 'f16' else '')
precision: f32
inputs:
  a: {shape: [batch, m, k], layout: layout}
  b: {shape: [batch, k, n], layout: layout}
outputs:
  c: {shape: [batch, m, n], layout: layout}
params:
  p:
    m: m
    k: k
    n: n
    a: {stride: strides(a), offset: offset(a)}
    b: {stride: strides(b), offset: offset(b)}
    c: {stride: strides(c), offset: offset(c)}
dispatch: [cdiv(n, tile), cdiv(m, tile), batch]
expect:
  c: a @ b
