checks:
  spmv:
    wgsl: kernel.wgsl
    shapes: {n: auto}
    inputs:
      starts: {value: 3 * arange(n + 1)}
      columns: {shape: [n, 3], range: [0, n - 1]}
      values: [n, 3]
      x: [n]
    dispatch: [1]
    expect: {y: "sum(values * x[columns], axis=-1)"}
