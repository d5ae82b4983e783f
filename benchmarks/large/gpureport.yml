# The work that sanitizer_speed.py times.
x-uniform: &uniform {values: [uniform]}
timeout: 600
checks:
  matmul:
    <<: *uniform
    wgsl: matmul.wgsl
    shapes: {n: 1024}
    inputs: {a: [n, n], b: [n, n]}
    params: {n: n}
    dispatch: [n // 16, n // 16]
    expect: {c: a @ b}
  blur:
    <<: *uniform
    wgsl: blur.wgsl
    shapes: {w: 3840, h: 2160}
    inputs: {image: [h, w]}
    params: {size: [w, h]}
    dispatch: ["cdiv(w, 16)", "cdiv(h, 16)"]
    outputs: {blurred: [h, w]}
  blur_texture:
    <<: *uniform
    wgsl: blur_texture.wgsl
    shapes: {w: 3840, h: 2160}
    inputs: {image: {shape: [h, w, 4], format: rgba8unorm}}
    dispatch: ["cdiv(w, 8)", "cdiv(h, 8)"]
    outputs: {blurred: [h, w, 4]}
  particles:
    <<: *uniform
    wgsl: particles.wgsl
    shapes: {n: 1000000}
    inputs: {grid: [32768, 4], particles: [n]}
    dispatch: ["cdiv(n, 64)"]
    outputs: [particles]
  saxpy:
    <<: *uniform
    wgsl: saxpy.wgsl
    shapes: {n: 10000000}
    inputs: {x: [n], y: [n]}
    dispatch: ["cdiv(n, 256)"]
    expect: {y: 2.5 * x + y}
