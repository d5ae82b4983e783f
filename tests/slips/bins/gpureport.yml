checks:
  bins:
    wgsl: kernel.wgsl
    shapes: {n: auto}
    inputs: {x: {shape: [n], range: [-1.5, 1.5]}, counts: {shape: [8], fill: 0}}
    params: {n: n}
    dispatch: [cdiv(n, 64)]
    expect:
      counts: sum(clip(floor(x * 4) + 4, 0, 7)[:, None] == arange(8), axis=0)
