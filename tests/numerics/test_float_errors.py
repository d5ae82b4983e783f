import numpy as np
import pytest

from gpureport.numerics.float_errors import ignoring_float_errors


@ignoring_float_errors
def reciprocal(x):
    return 1 / np.float64(x)


def test_errors_are_ignored_within_a_call_and_only_there():
    with np.errstate(all="raise"):
        assert ignoring_float_errors(lambda: reciprocal(0) + 1 / np.float64(0))() == np.inf
        with pytest.raises(FloatingPointError):
            1 / np.float64(0)


def test_a_call_that_raises_leaves_the_next_one_guarded():
    with np.errstate(all="raise"):
        with pytest.raises(ValueError, match="convert"):
            reciprocal("text")
        assert reciprocal(0) == np.inf
