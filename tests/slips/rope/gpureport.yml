checks:
  rope:
    wgsl: kernel.wgsl
    shapes: {rows: [1, 3], half: [1, 4, 33]}
    inputs: {x: [rows, 2 * half]}
    params: {p: {rows: rows, half: half, base: 100}}
    dispatch: [cdiv(rows * half, 64)]
    expect:
      y: concatenate([x[:, :half] * cos(arange(rows)[:, None] * 100 ** (-arange(half) / half)) - x[:, half:] * sin(arange(rows)[:, None] * 100 ** (-arange(half) / half)), x[:, :half] * sin(arange(rows)[:, None] * 100 ** (-arange(half) / half)) + x[:, half:] * cos(arange(rows)[:, None] * 100 ** (-arange(half) / half))], axis=1)
