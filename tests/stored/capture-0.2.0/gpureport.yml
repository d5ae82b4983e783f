# Written by `gpureport capture`. Each check replays one dispatch, on what its buffers and textures held just before.
# No values are compared with a reference until a check is given an `expect`.
checks:
  halve.1:
    wgsl: shaders/halve.wgsl
    entry: halve
    called_from: ["../pyramid.py:28", "../main.py:1"]
    inputs:
      src: {file: data/halve.1/src.npy, format: rgba8unorm}  # 6 x 2, from level 1 of 'pyramid'
      dst: {file: data/halve.1/dst.npy, format: rgba8unorm}  # 3 x 1, from level 2 of 'pyramid'
    outputs: [dst]
    dispatch: [1, 1, 1]

  halve.2:
    wgsl: shaders/halve.wgsl
    entry: halve
    called_from: ["../pyramid.py:28", "../main.py:1"]
    inputs:
      src: {file: data/halve.2/src.npy, format: rgba8unorm}  # 12 x 4 of 'pyramid'
      dst: {file: data/halve.2/dst.npy, format: rgba8unorm}  # 6 x 2, from level 1 of 'pyramid'
    outputs: [dst]
    dispatch: [2, 1, 1]

  kernels_main.1:
    wgsl: shaders/kernels_main.wgsl
    entry: main
    called_from: ["../kernels.py:20", "../main.py:3"]
    inputs:
      x: {file: data/kernels_main.1/x.npy}  # 32 bytes
      y: {file: data/kernels_main.1/y.npy}  # 32 bytes
    outputs: [y]
    dispatch: [1, 1, 1]

  kernels_main.2:
    wgsl: shaders/kernels_main.wgsl
    entry: main
    called_from: ["../kernels.py:20", "../main.py:3"]
    inputs:
      x: {file: data/kernels_main.2/x.npy}  # 172 bytes
      y: {file: data/kernels_main.2/y.npy}  # 172 bytes
    outputs: [y]
    dispatch: [6, 1, 1]

  kernels_main_2:
    wgsl: shaders/kernels_main_2.wgsl
    entry: main
    called_from: ["../kernels.py:20", "../main.py:4"]
    inputs:
      x: {file: data/kernels_main_2/x.npy}  # 64 bytes
      y: {file: data/kernels_main_2/y.npy}  # 64 bytes
    outputs: [y]
    dispatch: [2, 1, 1]
