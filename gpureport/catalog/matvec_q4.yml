wgsl: matvec_q4.wgsl
shapes:
  - {rows: 7, cols: [1, 32, 255, 256, 257, 1031]}
  - {rows: 37, cols: 300, type: [f32, f16]}
defaults: {type: f32}
defines:
  TYPE: type
  ENABLE: ('enable f16;' if type == 'f16' else '')
precision: f32
inputs:
  q: {shape: [rows, 4 * cdiv(cols, 8)], dtype: u8}
  scale: {shape: [rows, cdiv(cols, 32)], range: [-2, 2]}
  x: [cols]
params:
  p: {rows: rows, cols: cols}
dispatch: [cdiv(rows, 4)]
expect:
  y: ((stack([q & 15, q >> 4], axis=-1).reshape(rows, -1)[:, :cols] - 8) * scale[:, arange(cols) // 32]) @ x
