wgsl: rms_norm.wgsl
shapes:
  - {rows: 3, cols: auto}
  - rows: 5
    cols: 131
    batch: 3
    layout: [row-major, column-major, {pad: 3, offset: 5}, {order: [2, 0, 1], pad: 1}]
defaults: {batch: 1, layout: row-major, eps: 1e-5}
inputs:
  x: {shape: [batch, rows, cols], layout: layout}
  weight: [cols]
outputs:
  y: {shape: [batch, rows, cols], layout: layout}
params:
  p:
    cols: cols
    eps: eps
    x: {stride: strides(x), offset: offset(x)}
    y: {stride: strides(y), offset: offset(y)}
dispatch: [rows, batch]
expect:
  y: x / sqrt(mean(x * x, axis=-1, keepdims=True) + eps) * weight
