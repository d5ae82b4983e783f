wgsl: matmul.wgsl
shapes:
  - {m: auto, k: auto, n: auto}
  - m: 19
    k: 37
    n: 21
    batch: 3
    layout: [row-major, column-major, {pad: 3, offset: 5}, {order: [2, 0, 1], pad: 1}]
defaults: {batch: 1, layout: row-major}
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
dispatch: [cdiv(n, 16), cdiv(m, 16), batch]
expect:
  c: a @ b
