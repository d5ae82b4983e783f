# Written by `gpureport capture`. Each check replays one dispatch, on what its buffers and textures held just before.
# No values are compared with a reference until a check is given an `expect`.
program: [program/1.recording]  # the whole run, with all of its data
checks:
  diffuse-161980.1:
    wgsl: shaders/diffuse-161980.wgsl
    entry: diffuse
    called_from: ["../simulate.py:23"]
    frame: 0                            # a stray write
    inputs:
      heat: {file: data/diffuse-161980.1/heat.npy}  # 400 bytes
      next: {file: data/diffuse-161980.1/heat.npy}  # 400 bytes
    outputs: [next]
    dispatch: [2, 1, 1]

  diffuse-161980.2:
    wgsl: shaders/diffuse-161980.wgsl
    entry: diffuse
    called_from: ["../simulate.py:23"]
    frame: 5
    inputs:
      heat: {file: data/diffuse-161980.2/heat.npy}  # 400 bytes
      next: {file: data/diffuse-161980.2/next.npy}  # 400 bytes
    outputs: [next]
    dispatch: [2, 1, 1]

  diffuse-161980.3:
    wgsl: shaders/diffuse-161980.wgsl
    entry: diffuse
    called_from: ["../simulate.py:23"]
    frame: 9
    inputs:
      heat: {file: data/diffuse-161980.3/heat.npy}  # 400 bytes
      next: {file: data/diffuse-161980.3/next.npy}  # 400 bytes
    outputs: [next]
    dispatch: [2, 1, 1]
