import numpy as np


def ref(x):
    return {"y": np.trunc(x * 1e7).astype(np.int32)}
