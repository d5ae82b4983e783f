checks:
  nibbles:
    wgsl: kernel.wgsl
    shapes: {n: [1, 4, 9, 70]}
    inputs: {words: {shape: [n], range: [0, 4294967295]}, scales: [cdiv(n, 4)]}
    params: {n: n}
    dispatch: [cdiv(n, 8)]
    expect:
      y: (((words[arange(8 * n) // 8] >> (4 * (arange(8 * n) % 8))) & 15) - 8.0) * scales[arange(8 * n) // 32]
