import numpy as np
import pytest

from gpureport.config.expressions.interpreter import evaluate
from gpureport.config.expressions.syntax import parse_expression
from gpureport.errors import ConfigError
from gpureport.numerics.bounds.bounded import Arithmetic
from gpureport.numerics.dtypes import precision_of
from gpureport.numerics.textures.formats import FORMATS
from gpureport.places import Place

RAMP = np.array([[0.0, 1.0, 2.0, 3.0], [10.0, 11.0, 12.0, 13.0]])


def evaluated(text, arithmetic=None, **data):
    return evaluate(parse_expression(text, Place("test", 1, 1)), {}, data, arithmetic)


@pytest.mark.parametrize(
    ("name", "texel", "content"),
    [
        ("bgra8unorm", [1, 0.5, 0, 2], "0080ffff"),
        ("rg8snorm", [-3, 0.5], "8140"),
        ("rgba8unorm-srgb", [0.5, 0, 1, 0.5], "bc00ff80"),
        ("rg16sint", [-40000, 7], "00800700"),
        ("r16float", [-1.5], "00be"),
        ("rgb10a2unorm", [1, 0, 0, 1], "ff0300c0"),
        ("rg11b10ufloat", [1, -1, 1], "c0030078"),
        ("rgb9e5ufloat", [1, 0.5, 0], "00010180"),
    ],
)
def test_a_texel_has_its_formats_bytes(name, texel, content):
    format_, values = FORMATS[name], np.array([texel])
    assert format_.encoded(values).tobytes().hex() == content
    assert format_.decoded(format_.encoded(values)).tolist() == format_.rounded(values).tolist()


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("sample(t, *centres(2, 4))", RAMP),
        ("sample(t, *centres(1, 2))", [[5.5, 7.5]]),
        ("sample(t, [0, 1.25], 0)", [0, 3]),
        ("sample(t, [0, 1.25], 0.25, address='repeat')", [1.5, 0.5]),
        ("sample(t, [-0.3, 1.3], 0.25, address='mirror-repeat', filter='nearest')", [1, 2]),
        ("sample(t, 0.5, layer=[1, 7])", [11.5, 11.5]),
        ("texture_gather(t, 0.25, 0.5)", [10, 11, 1, 0]),
        ("as_format(t[0] / 2, 'r8unorm') * 255", [0, 128, 255, 255]),
    ],
)
def test_the_functions_for_expressions(text, wanted):
    assert evaluated(text, t=RAMP) == pytest.approx(np.array(wanted))
    bounded = evaluated(text, Arithmetic(precision_of(np.dtype("f4"))), t=RAMP)
    assert bounded.value == pytest.approx(np.array(wanted))


@pytest.mark.parametrize("text", ["sample(t)", "sample(t, 0, 0, 0)", "sample(t, 0, 0, filter='cubic')"])
def test_a_lookup_that_does_not_fit_is_refused(text):
    with pytest.raises(ConfigError):
        evaluated(text, t=RAMP)


@pytest.mark.parametrize("to_fixed_point", [np.floor, np.rint])
def test_the_bound_admits_eight_bit_weights_and_no_sixteenth_of_a_texel(to_fixed_point):
    rng = np.random.default_rng(0)
    texels, (u, v) = rng.random((9, 9), np.float32).astype(float), rng.uniform(0.1, 0.9, (2, 5000)).astype(np.float32)
    bounded = evaluated("sample(t, u, v)", Arithmetic(precision_of(np.dtype("f4"))), t=texels, u=u, v=v)

    def filtered(shift):
        (x, a), (y, b) = (
            np.divmod(to_fixed_point((each * 9.0 - 0.5 + shift) * 256).astype(int), 256) for each in (u, v)
        )
        both = np.rint(a * b / 256)
        weights = {(0, 0): 256 - a - b + both, (0, 1): a - both, (1, 0): b - both, (1, 1): both}
        return sum(texels[y + down, x + across] * weight for (down, across), weight in weights.items()) / 256

    assert (np.abs(filtered(0) - bounded.value) <= bounded.error).all()
    assert (np.abs(filtered(1 / 16) - bounded.value) > bounded.error).mean() > 0.5
