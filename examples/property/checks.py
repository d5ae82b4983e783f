import numpy as np


def keeps_the_positives(x, kept, count):
    np.testing.assert_array_equal(np.sort(kept[:count]), np.sort(x[x > 0]))
