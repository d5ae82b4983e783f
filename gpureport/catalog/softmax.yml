wgsl: softmax.wgsl
shapes:
  - {rows: 3, cols: auto}
  - rows: 5
    cols: 131
    batch: 3
    layout: [row-major, column-major, {pad: 3, offset: 5}, {order: [2, 0, 1], pad: 1}]
defaults: {batch: 1, layout: row-major}
inputs:
  x: {shape: [batch, rows, cols], layout: layout}
outputs:
  y: {shape: [batch, rows, cols], layout: layout}
params:
  p:
    cols: cols
    x: {stride: strides(x), offset: offset(x)}
    y: {stride: strides(y), offset: offset(y)}
dispatch: [rows, batch]
expect:
  y: softmax(x, axis=-1)
