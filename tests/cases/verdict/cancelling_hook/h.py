import numpy as np


def ref(x, grid):
    node = np.floor(x).astype(int)[:, None] + np.arange(-1, 2)
    r = node + 0.5 - x[:, None]  # int64 - float32 is float64, so the "f32 trial" of this hook is not f32
    w = np.where(abs(r) < 0.5, 0.75 - r * r, 0.5 * (1.5 - abs(r)) ** 2)
    return {"y": 4 * (grid[node] / 1e7 * w * r).sum(1)}
