checks:
  attention:
    wgsl: kernel.wgsl
    shapes: {n: [1, 3, 9], d: [2, 5]}
    inputs:
      q: {shape: [n, d], range: [-2, 2]}
      k: {shape: [n, d], range: [-2, 2]}
      v: [n, d]
    params: {p: {n: n, d: d}}
    dispatch: [cdiv(n, 8), cdiv(d, 4)]
    expect:
      y: softmax(where(arange(n)[:, None] >= arange(n), q @ k.T / sqrt(d), -inf), axis=-1) @ v
