# Every shape and type of matrix that an H100 has.
x-matmul: &matmul
  wgsl: matmul.wgsl
  params: {k: k}
  dispatch: [n // width, m // 16]
  expect: {y: a @ b.T}
checks:
  floats:
    <<: *matmul
    shapes:
      - {m: 32, n: 32, k: [16, 512], width: [8, 16], depth: 16, sums: [f16, f32]}
      - {m: 32, n: 32, k: [16, 512], width: 8, depth: 8, sums: [f16, f32]}
    defines: {WORD: f16, PART: f16, PER_WORD: 1, TOTAL: sums, WIDTH: width, DEPTH: depth}
    inputs: {a: [m, k], b: [n, k]}
  signed:
    <<: *matmul
    shapes: {m: 32, n: 32, k: 256, width: [8, 16]}
    defines: {WORD: i32, PART: i8, PER_WORD: 4, TOTAL: i32, WIDTH: width, DEPTH: 32}
    inputs: {a: {shape: [m, k], dtype: i8}, b: {shape: [n, k], dtype: i8}}
  unsigned:
    <<: *matmul
    shapes: {m: 32, n: 32, k: 256, width: [8, 16]}
    defines: {WORD: u32, PART: u8, PER_WORD: 4, TOTAL: u32, WIDTH: width, DEPTH: 32}
    inputs: {a: {shape: [m, k], dtype: u8}, b: {shape: [n, k], dtype: u8}}
