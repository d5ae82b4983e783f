checks:
  q8_matvec:
    wgsl: kernel.wgsl
    shapes: {rows: [1, 5], blocks: [1, 3, 65, 128]}
    inputs:
      weights: {shape: [rows, blocks, 32], dtype: i8}
      scales: {shape: [rows, blocks], range: [0.001, 1]}
      x: [blocks, 32]
    params: {d: {rows: rows, blocks: blocks}}
    dispatch: [rows]
    expect: {y: "sum(weights * scales[:, :, newaxis] * x, axis=(1, 2))"}
