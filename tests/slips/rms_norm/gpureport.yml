checks:
  rms_norm:
    wgsl: kernel.wgsl
    shapes: {rows: 3, cols: auto}
    inputs: {x: [rows, cols], weight: [cols]}
    params: {p: {cols: cols, eps: 1e-5}}
    dispatch: [rows]
    expect:
      y: x / sqrt(mean(x * x, axis=-1, keepdims=True) + 1e-5) * weight
