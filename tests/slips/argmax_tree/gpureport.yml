checks:
  argmax_tree:
    wgsl: kernel.wgsl
    shapes: {rows: [1, 3], cols: auto}
    inputs: {x: {shape: [rows, cols], range: [-100, 100]}}
    params: {cols: cols}
    dispatch: [rows]
    expect: {best: "argmax(x, axis=-1)"}
