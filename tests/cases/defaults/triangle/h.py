import numpy as np


def ok(x, y):
    i = np.tril_indices(len(x))
    return np.allclose(y[i], np.outer(x, x)[i], rtol=1e-5, atol=1e-30)
