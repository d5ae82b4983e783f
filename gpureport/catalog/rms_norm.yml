wgsl: rms_norm.wgsl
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
  eps: 1e-5
  kernel: ('long_rows' if cols > 2048 else 'short_rows')
defines:
  TYPE: type
  ENABLE: ('enable f16;' if type == 'f16' else '')
precision: f32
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
