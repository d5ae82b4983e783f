import numpy as np
import pytest

from gpureport.config.expressions.interpreter import evaluate
from gpureport.config.expressions.syntax import parse_expression
from gpureport.errors import ConfigError
from gpureport.numerics.bounds.bounded import Arithmetic
from gpureport.numerics.dtypes import precision_of
from gpureport.places import Place

RNG = np.random.default_rng(0)
DATA = {
    "x": RNG.uniform(0.1, 0.9, (3, 4)).astype(np.float32).astype(float),
    "v": RNG.uniform(-1, 1, 4).astype(np.float32).astype(float),
    "k": np.array([3, 0, 2, 2], np.uint32),
    "u": np.array([0, 5, 2**32 - 1], np.uint32),
    "s": np.array([-7, 2**31 - 1], np.int32),
}
x, v, k = DATA["x"], DATA["v"], DATA["k"]


def value(text, bounded=False, **more):
    expression = parse_expression(text, Place("test"))
    if not bounded:
        return evaluate(expression, {"n": 4}, DATA | more)
    ar = Arithmetic(precision_of(np.dtype(np.float32)))
    with np.errstate(all="ignore"):
        data = {name: ar.lift(array) if array.dtype.kind == "f" else array for name, array in (DATA | more).items()}
        result = ar.lift(evaluate(expression, {"n": 4}, data, ar))
    assert (result.errors < 2e-2 * np.abs(result.value).max() + 1e-30).all()
    return result.value


UNARY = "abs arccos arcsin arcsinh arctan arctanh cbrt ceil cos cosh degrees exp exp2 expm1 floor log log10 log1p log2"
UNARY += " negative radians reciprocal round sign sin sinh sqrt square tan tanh trunc"
REDUCTIONS = "amax amin argmax argmin argsort average cumprod cumsum diff linalg.norm mean median prod sort std sum var"
AS_IN_NUMPY = [
    *(f"np.{name}(x)" for name in UNARY.split()),
    *(f"np.{name}(x, axis={axis})" for name in REDUCTIONS.split() for axis in (0, -1)),
    *(
        f"np.{name}(x, v)"
        for name in ["add", "arctan2", "copysign", "dot", "fmod", "hypot", "inner", "kron", "logaddexp"]
    ),
    *(f"np.{name}(x, v)" for name in ["maximum", "minimum", "mod", "outer", "power", "vecdot", "append", "greater"]),
    *(f"np.{name}(x * 3)" for name in ["flip", "ravel", "rot90", "trace", "transpose", "tril", "triu", "diag"]),
    *(f"np.{name}([x / 3, x])" for name in ["array", "concatenate", "hstack", "stack", "vstack"]),
    *("x @ x.T", "x[1:, ::2] / 3", "x[..., None] * v", "(x / 3)[:, k]", "x[x > 0.5]", "x.reshape(2, -1).sum(1)"),
    *("x.max(0)", "x.T.flatten()", "x.transpose(1, 0)", "x.shape[0] + x.size", "x // 0.3", "-x ** 2", "2 ** x"),
    *("np.where((x > 0.3) & ~(v < 0), x, 0.1)", "np.clip(v, 0, None)", "np.einsum('ij,kj->ik', x, x)"),
    *("np.pad(x / 3, 1, constant_values=0.1)", "np.roll(x, 1, axis=1)", "np.tile(v, 2)", "np.repeat(x, 2, axis=0)"),
    *("np.take(v / 3, k)", "np.take_along_axis(x, np.argsort(x), 1)", "np.bincount(k, v, 6)", "np.bincount(k)"),
    *("np.convolve(v, v)", "np.cross(x[:, :3], v[:3])", "np.tensordot(x, x, 2)", "np.maximum.accumulate(v)"),
    *("np.split(x / 3, 2, axis=1)[1]", "np.searchsorted(np.sort(v), x)", "np.count_nonzero(x > 0.5)", "np.any(v > 0)"),
    *("np.lib.stride_tricks.sliding_window_view(v, 2).mean(-1)", "np.eye(n) @ v", "np.linspace(0, 1, n) * v"),
    *("np.histogram(x, 4, (0, 1))[0]", "np.full((2, n), 0.1)", "np.zeros_like(x) + np.pi", "np.average(x, 1, x[0])"),
    *("np.select([x < 0.3, x < 0.6], [x, -x], 2)", "np.polyval(v, x)", "np.interp(x, [0.2, 0.5, 0.7], v[:3])"),
    *("np.subtract.outer(x, v)", "np.add.reduce(x)", "np.maximum.reduce(x)", "np.add.accumulate(x)", "np.isnan(x)"),
    *("np.heaviside(v, 0.5)", "np.signbit(v)", "np.ldexp(v, k)", "np.array_split(v, 3)[0]", "np.packbits(k > 0)"),
    *("np.full(2, 2.7, np.int32)", "np.full_like(k, 2.7)", "np.full_like(x, 2.7, np.uint32)", "np.full_like(x, 7)"),
    *("np.mean(x, dtype=np.float64)", "np.unpackbits(k.astype(np.uint8))", "x / 4", "np.arange(n) / 3"),
    *("x.astype(np.float16)", "(x * 100).astype(np.int32)", "np.add.reduceat(v, [0, 3])", "x.reshape(*x.shape, 1)"),
]


@pytest.mark.parametrize("bounded", [False, True])
@pytest.mark.parametrize("text", AS_IN_NUMPY)
def test_means_what_it_does_in_numpy(text, bounded):
    wanted = eval(text, {"np": np, "n": 4, **DATA})
    np.testing.assert_allclose(value(text, bounded), wanted, rtol=1e-9)


@pytest.mark.parametrize("bounded", [False, True])
@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("u + 1", [1, 6, 0]),
        ("u - 6", [2**32 - 6, 2**32 - 1, 2**32 - 7]),
        ("u * -1", [0, 2**32 - 5, 1]),
        ("(u * arange(3)) >> 1", [0, 2, 2**31 - 1]),
        ("u << 33", [0, 10, 2**32 - 2]),
        ("u // 0", [0, 5, 2**32 - 1]),
        ("sum(u) >> 1", 2),
        ("s * 2654435761", [-1401181143, -506952113]),
        ("s + 1", [-6, -(2**31)]),
        ("(k * 100).astype(u8) - 50", [-6, -50, 150, 150]),
        ("u32([-1.5, 1.9, 5e9])", [0, 1, 2**32 - 1]),
        ("(k > 0) + (k > 2)", [2, 0, 1, 1]),
        ("cdiv(9, n), min(n, 9, 3), max(k)", [3, 3, 3]),
        ("bits(1.0)", 0x3F800000),
        ("bf16([1 + 2**-8, 1 + 3 * 2**-8, -257, 3.140625])", [1, 1 + 2**-6, -256, 3.140625]),
        ("scatter(zeros(5), k[:3], v[:3])", [v[1], 0, v[2], v[0], 0]),
        ("scatter(x, [2, 0], 7, axis=1)[1]", [7, x[1, 1], 7, x[1, 3]]),
        ("scatter(zeros((2, 2)), ([0, 1], [1, 0]), [5, 6])", [[0, 5], [6, 0]]),
        ("scatter_add(v, k, v)", [v[0] + v[1], v[1], 2 * v[2] + v[3], v[3] + v[0]]),
        ("scatter_add(u, [2, 2], 1)", [0, 5, 1]),
        ("scatter_max(full(4, -9), k, v)", [v[1], -9, max(v[2:]), v[0]]),
        ("scatter_min(full(4, 9), k, v)", [v[1], 9, min(v[2:]), v[0]]),
        ("1 if 2 < n <= 4 and n in [4, 8] else 0", 1),
        ("erf(1.0)", 0.8427007929497149),
        ("softmax([[0, -inf], [1, 1]], 1)", [[1, 0], [0.5, 0.5]]),
    ],
)
def test_own_rules(text, wanted, bounded):
    np.testing.assert_allclose(value(text, bounded), wanted, rtol=1e-12)


def test_name_that_is_called_is_a_function():
    assert value("sum(sum) + e", sum=np.array([1, 2]), e=np.array(4)) == 7


def test_python_keywords_may_name_buffers():
    assert value("in * 2 + sum(lambda)", **{"in": np.array(3), "lambda": np.array([1])}) == 7


def test_python_keywords_may_name_fields():
    fields = {"in": np.array(3), "lambda": np.array(1)}
    assert value("p.in * 2 + p.lambda + p['lambda'] + (1. in [1])", p=fields) == 9


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("max(x, 0)", "maximum"),
        ("np.min(x, v)", "minimum"),
        ("x @ x", "mismatch"),
        ("x if x > 0 else 0", "use `where`"),
        ("n > 1 && n < 5", "write `and`"),
        ("64u", "suffix"),
        ("scatter(v, v, 1)", "must be integers"),
        ("scatter(v, [4], 1)", "out of bounds"),
        ("scatter_add(v, k, x)", "the indexes select"),
        ("scatter(v, k, 1, axis=1)", "no axis 1"),
        ("x.__class__", "no attribute"),
        ("__import__('os')", "unknown function"),
        ("x.tofile('f')", "unknown function"),
        ("np.load('f')", "unknown function"),
        ("[i for i in x]", "Python hook"),
        ("exp(x, out=x)", "`out`"),
        ("'a' * 10**9", "text"),
        ("ones(10**6)[:, None] * ones(10**6)", "over the limit"),
        ("tile(x, 10**10)", "over the limit"),
    ],
)
def test_refusal_names_the_cause(text, words):
    with pytest.raises(ConfigError, match=words):
        value(text)
