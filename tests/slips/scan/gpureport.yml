checks:
  scan:
    wgsl: kernel.wgsl
    shapes: {n: auto}
    inputs: {x: {shape: [n], range: [0, 100]}}
    scratch: {totals: [cdiv(n, 32)]}
    params: {n: n}
    passes:
      - {entry: blocks, dispatch: [cdiv(n, 32)]}
      - {entry: carry, dispatch: [cdiv(n, 32)]}
    expect: {y: cumsum(x)}
