wgsl: prefix_sum.wgsl
shapes:
  - {n: [1, 63, 64, 65, 1031, 4201]}  # past 64 x 64, the totals take more than one scan
  - {n: 4201, type: u32}
  - {n: 131, type: f16}
defaults: {type: f32}
defines:
  TYPE: type
  ENABLE: ('enable f16;' if type == 'f16' else '')
  SUM: ('f32' if type == 'f16' else type)
precision: f32
inputs: {x: [n]}
scratch: {totals: [cdiv(n, 64)]}
params: {n: n}
passes:
  - {entry: total_blocks, dispatch: [cdiv(n, 64)]}
  - {entry: scan_totals, dispatch: [1]}
  - {entry: scan_blocks, dispatch: [cdiv(n, 64)]}
expect:
  y: cumsum(x)
