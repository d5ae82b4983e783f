# The checks of `gpureport info --check`. Element i of each input is sin(0.37 i + p) * cos(0.11 i).
checks:
  matmul 37x53 @ 53x29:
    use: matmul
    shapes: {m: 37, k: 53, n: 29}
    inputs:
      a: {shape: [1, m, k], value: sin(0.37 * arange(m * k) + 0.1) * cos(0.11 * arange(m * k))}
      b: {shape: [1, k, n], value: sin(0.37 * arange(k * n) + 0.7) * cos(0.11 * arange(k * n))}
    tolerance: {abs: 1e-4}
  softmax 7x1031:
    use: softmax
    shapes: {rows: 7, cols: 1031}
    inputs:
      x: {shape: [1, rows, cols], value: sin(0.37 * arange(rows * cols) + 1.3) * cos(0.11 * arange(rows * cols))}
    tolerance: {abs: 1e-6}
  rms_norm 5x777:
    use: rms_norm
    shapes: {rows: 5, cols: 777}
    inputs:
      x: {shape: [1, rows, cols], value: sin(0.37 * arange(rows * cols) + 2.1) * cos(0.11 * arange(rows * cols))}
      weight: {shape: [cols], value: sin(0.37 * arange(cols) + 0.4) * cos(0.11 * arange(cols))}
    tolerance: {abs: 1e-4}
