wgsl: softmax.wgsl
entry: kernel
shapes:
  - {rows: 3, cols: auto}
  - {rows: 2, cols: [4096, 5123]}
  - {rows: 3, cols: [131, 2053], type: f16}
  - {rows: 3, cols: 2053, batch: 2, layout: [column-major, {pad: 3, offset: 5}]}
  - rows: 5
    cols: 131
    batch: 3
    layout: [row-major, column-major, {pad: 3, offset: 5}, {order: [2, 0, 1], pad: 1}]
defaults:
  batch: 1
  layout: row-major
  type: f32
  kernel: ('long_rows' if cols > 2048 else 'short_rows')
defines:
  TYPE: type
  ENABLE: ('enable f16;' if type == 'f16' else '')
precision: f32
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
