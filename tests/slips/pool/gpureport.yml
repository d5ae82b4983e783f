checks:
  pool:
    wgsl: kernel.wgsl
    shapes: {h: [2, 5, 18], w: [2, 7, 20]}
    inputs: {x: [h, w]}
    params: {size: [w, h]}
    dispatch: [cdiv(cdiv(w, 2), 8), cdiv(cdiv(h, 2), 8)]
    expect:
      y: scatter_max(full((cdiv(h, 2), cdiv(w, 2)), -inf), (indices((h, w))[0] // 2, indices((h, w))[1] // 2), x)
