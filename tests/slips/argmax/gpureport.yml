checks:
  argmax:
    wgsl: kernel.wgsl
    shapes: {rows: [1, 17], cols: auto}
    inputs: {x: [rows, cols]}
    params: {size: [rows, cols]}
    dispatch: [cdiv(rows, 16)]
    expect:
      y: argmax(x, axis=-1)
