checks:
  stencil:
    wgsl: kernel.wgsl
    shapes: {n: auto}
    inputs: {x: [n]}
    params: {n: n}
    dispatch: [cdiv(n, 64)]
    expect:
      y: 0.25 * x[(arange(n) - 1) % n] + 0.5 * x + 0.125 * x[(arange(n) + 1) % n]
