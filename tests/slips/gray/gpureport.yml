checks:
  gray:
    wgsl: kernel.wgsl
    shapes: {n: auto}
    inputs: {rgba: {shape: [n, 4], range: [0, 1]}}
    params: {n: n}
    dispatch: [cdiv(n, 64)]
    expect:
      y: where(rgba[:, :3] <= 0.04045, rgba[:, :3] / 12.92, ((rgba[:, :3] + 0.055) / 1.055) ** 2.4) @ array([0.2126, 0.7152, 0.0722]) * rgba[:, 3]
