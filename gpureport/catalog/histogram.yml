wgsl: histogram.wgsl
shapes:
  - {n: [1, 255, 256, 257], bins: 37}
  - {n: 10007, bins: [1, 256, 300]}
defaults: {bins: 256}
inputs:
  keys: {shape: [n], range: [0, bins - 1]}
  counts: [bins]
params:
  p: {n: n, bins: bins}
dispatch: [cdiv(n, 256)]
expect:
  counts: counts + bincount(keys, minlength=bins)
