# Every texture format and every way to sample, for any adapter: gpureport -c THIS_FILE --adapter all
x-texels: &texels
  defaults: {h: 5, w: 67, scalar: f32}
  defines: {SCALAR: scalar, CHANNELS: c, FORMAT: f}
  dispatch: w, h
  probes: none

x-lookup: &lookup
  wgsl: lookups.wgsl
  dispatch: n
  probes: none
x-defaults: &defaults {n: 300, f: rgba16float, filter: linear, address: clamp-to-edge}
x-sampler: &sampler {s: {filter: filter, address: address}}
x-points: &points {shape: [n, 4], range: [-1.5, 2.5]}
x-inputs: &inputs
  points: *points
  u: {value: "points[:, 0]"}
  v: {value: "points[:, 1]"}
  w: {value: "points[:, 2]"}
  extra: {value: "points[:, 3]"}
x-defines: &defines {TEXTURE: texture_2d<f32>, SAMPLER: sampler}

checks:
  load:
    <<: *texels
    wgsl: load.wgsl
    shapes:
      - {c: 1, f: [r8unorm, r8snorm, r16unorm, r16snorm, r16float, r32float]}
      - {c: 1, f: [depth16unorm, depth24plus, depth24plus-stencil8, depth32float, depth32float-stencil8]}
      - {c: 2, f: [rg8unorm, rg8snorm, rg16unorm, rg16snorm, rg16float, rg32float]}
      - {c: 3, f: [rg11b10ufloat, rgb9e5ufloat]}
      - {c: 4, f: [rgba8unorm, rgba8snorm, bgra8unorm, rgba8unorm-srgb, bgra8unorm-srgb, rgb10a2unorm]}
      - {c: 4, f: [rgba16unorm, rgba16snorm, rgba16float, rgba32float]}
      - &u1 {scalar: u32, c: 1, f: [r8uint, r16uint, r32uint]}
      - &u2 {scalar: u32, c: 2, f: [rg8uint, rg16uint, rg32uint]}
      - &u4 {scalar: u32, c: 4, f: [rgba8uint, rgba16uint, rgba32uint, rgb10a2uint]}
      - &i1 {scalar: i32, c: 1, f: [r8sint, r16sint, r32sint]}
      - &i2 {scalar: i32, c: 2, f: [rg8sint, rg16sint, rg32sint]}
      - &i4 {scalar: i32, c: 4, f: [rgba8sint, rgba16sint, rgba32sint]}
    inputs: {src: {shape: [h, w, c], format: f}}
    expect: {y: src}

  store:
    <<: *texels
    wgsl: store.wgsl
    shapes:
      - {c: 1, f: [r8unorm, r8snorm, r16unorm, r16snorm, r16float, r32float]}
      - {c: 2, f: [rg8unorm, rg8snorm, rg16unorm, rg16snorm, rg16float, rg32float]}
      - {c: 3, f: rg11b10ufloat}
      - {c: 4, f: [rgba8unorm, rgba8snorm, bgra8unorm, rgb10a2unorm, rgba16unorm, rgba16snorm, rgba16float, rgba32float]}
      - *u1
      - *u2
      - *u4
      - *i1
      - *i2
      - *i4
    inputs: {x: [h, w, 4]}
    expect: {dst: "x[..., :c]"}

  sample_2d:
    <<: *lookup
    shapes:
      - {filter: [nearest, linear], address: [clamp-to-edge, repeat, mirror-repeat]}
      - {f: [rgba8unorm, rgba8snorm, rgba8unorm-srgb, rgb10a2unorm, rgba16unorm, rgba32float]}
    defaults: *defaults
    defines: {<<: *defines, CALL: "textureSampleLevel(t, s, p.xy, 0.0, vec2(-3, 1))"}
    inputs: {<<: *inputs, t: {shape: [5, 7, 4], format: f}}
    samplers: *sampler
    expect: {y: "sample(t, u, v, filter=filter, address=address, offset=(-3, 1))"}

  sample_three_channels:
    <<: *lookup
    shapes: {f: [rg11b10ufloat, rgb9e5ufloat]}
    defaults: *defaults
    defines: {<<: *defines, CALL: "textureSampleLevel(t, s, p.xy, 0.0)"}
    inputs: {<<: *inputs, t: {shape: [5, 7, 3], format: f}}
    samplers: *sampler
    expect: {y: "hstack([sample(t, u, v), ones((n, 1))])"}

  sample_3d:
    <<: *lookup
    shapes: {f: [rgba8unorm, rgba16float], filter: [nearest, linear]}
    defaults: *defaults
    defines: {<<: *defines, TEXTURE: texture_3d<f32>, CALL: "textureSampleLevel(t, s, p.xyz, 0.0)"}
    inputs: {<<: *inputs, t: {shape: [3, 5, 7, 4], format: f}}
    samplers: {s: {filter: filter, address: [repeat, clamp-to-edge, mirror-repeat]}}
    expect: {y: "sample(t, u, v, w, filter=filter, address=('repeat', 'clamp-to-edge', 'mirror-repeat'))"}

  sample_array:
    <<: *lookup
    defaults: *defaults
    defines: {<<: *defines, TEXTURE: texture_2d_array<f32>, CALL: "textureSampleLevel(t, s, p.xy, i32(2 * p.z), 0.0)"}
    inputs: {<<: *inputs, t: {shape: [3, 5, 7, 4], format: f}}
    samplers: *sampler
    expect: {y: "sample(t, u, v, layer=i32(2 * w))"}

  sample_mips:
    <<: *lookup
    shapes: {f: [rgba8unorm, rgba16float], filter: [nearest, linear]}
    defaults: *defaults
    defines: {<<: *defines, CALL: "textureSampleLevel(t, s, p.xy, p.w)"}
    inputs: {<<: *inputs, t: {shape: [5, 9, 4], format: f, mips: 3}}
    samplers: *sampler
    expect: {y: "sample(t, u, v, level=extra, filter=filter)"}

  sample_gradients:
    <<: *lookup
    defaults: *defaults
    defines: {<<: *defines, CALL: "textureSampleGrad(t, s, p.xy, vec2(0.25, 0.0), vec2(0.0, 0.125))"}
    inputs: {<<: *inputs, t: {shape: [8, 8, 4], format: f, mips: 3}}
    samplers: {s: {min_filter: linear}}
    expect: {y: "sample(t.mip1, u, v)"}

  sample_base:
    <<: *lookup
    defaults: *defaults
    defines: {<<: *defines, CALL: "textureSampleBaseClampToEdge(t, s, p.xy)"}
    inputs: {<<: *inputs, t: {shape: [5, 7, 4], format: f, mips: 2}}
    samplers: {s: {filter: linear, address: repeat}}
    expect: {y: "sample(t.mip0, u, v)"}

  sample_cube:
    <<: *lookup
    shapes: {filter: [nearest, linear]}
    defaults: *defaults
    defines: {<<: *defines, TEXTURE: texture_cube<f32>, CALL: "textureSampleLevel(t, s, p.xyz - 0.5, 0.0)"}
    inputs: {<<: *inputs, t: {shape: [6, 3, 3, 4], format: f}}
    samplers: *sampler
    expect: {y: "sample(t, u - 0.5, v - 0.5, w - 0.5, cube=true, filter=filter)"}

  sample_cube_array:
    <<: *lookup
    defaults: *defaults
    defines: {<<: *defines, TEXTURE: texture_cube_array<f32>, CALL: "textureSampleLevel(t, s, p.xyz - 0.5, 1, 0.0)"}
    inputs: {<<: *inputs, t: {shape: [12, 4, 4, 4], format: f}}
    samplers: *sampler
    expect: {y: "sample(t, u - 0.5, v - 0.5, w - 0.5, cube=true, layer=1)"}

  gather:
    <<: *lookup
    shapes: {address: [clamp-to-edge, repeat, mirror-repeat]}
    defaults: *defaults
    defines: {<<: *defines, CALL: "textureGather(2, t, s, p.xy, vec2(1, -2))"}
    inputs: {<<: *inputs, t: {shape: [5, 7, 4], format: f}}
    samplers: *sampler
    expect: {y: "texture_gather(t, u, v, component=2, address=address, offset=(1, -2))"}

  gather_depth: &depth
    <<: *lookup
    defaults: *defaults
    defines: {<<: *defines, TEXTURE: texture_depth_2d, CALL: "textureGather(t, s, p.xy)"}
    inputs: {<<: *inputs, t: [5, 7]}
    samplers: {s: {}}
    expect: {y: "texture_gather(t, u, v)"}

  gather_compare:
    <<: *depth
    defines: {TEXTURE: texture_depth_2d, SAMPLER: sampler_comparison, CALL: "textureGatherCompare(t, s, p.xy, 0.375)"}
    samplers: {s: {compare: greater-equal}}
    expect: {y: "texture_gather(0.375 >= t, u, v)"}

  sample_compare:
    <<: *depth
    shapes: {filter: [nearest, linear]}
    defines: {TEXTURE: texture_depth_2d, SAMPLER: sampler_comparison, CALL: "textureSampleCompareLevel(t, s, p.xy, 0.375)"}
    samplers: {s: {compare: less, filter: filter}}
    expect: {y: "repeat(sample(0.375 < t, u, v, filter=filter)[:, None], 4, 1)"}

  load_1d: &loads
    <<: *lookup
    defaults: *defaults
    defines: {<<: *defines, TEXTURE: texture_1d<f32>, CALL: "textureLoad(t, u32(p.x + 2), 0) + f32(textureDimensions(t))"}
    inputs: {<<: *inputs, t: {shape: [5, 4], format: f}}
    samplers: {s: {}}
    expect: {y: "t[u32(u + 2)] + 5"}

  load_levels_and_layers:
    <<: *loads
    defines:
      <<: *defines
      TEXTURE: texture_2d_array<f32>
      CALL: textureLoad(t, textureDimensions(t, 1) - 1, textureNumLayers(t) - 1, textureNumLevels(t) - 2)
    inputs: {<<: *inputs, t: {shape: [2, 5, 7, 4], format: f, mips: 3}}
    expect: {y: "tile(t.mip1[1, 1, 2], (n, 1))"}

  load_samples:
    <<: *loads
    defines: {<<: *defines, TEXTURE: texture_multisampled_2d<f32>, CALL: "textureLoad(t, vec2(2, 1), u32(p.x + 2) % textureNumSamples(t))"}
    inputs: {<<: *inputs, t: {shape: [4, 2, 3, 4], format: f}}
    expect: {y: "t[u32(u + 2) % 4, 1, 2]"}

  load_depth_samples:
    <<: *loads
    defines: {<<: *defines, TEXTURE: texture_depth_multisampled_2d, CALL: "textureLoad(t, vec2(2, 1), u32(p.x + 2) % 4)"}
    inputs: {<<: *inputs, t: [4, 2, 3]}
    expect: {y: "repeat(t[u32(u + 2) % 4, 1, 2, None], 4, 1)"}
