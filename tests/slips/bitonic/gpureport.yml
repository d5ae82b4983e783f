checks:
  bitonic:
    wgsl: kernel.wgsl
    shapes: {rows: [1, 3], cols: [1, 5, 33, 64]}
    inputs: {x: [rows, cols]}
    params: {cols: cols}
    dispatch: [rows]
    expect: {y: "sort(x, axis=-1)"}
