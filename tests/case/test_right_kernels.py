"""Right kernels that do not follow their `expect` to the letter. None may raise an alarm."""

import pytest
from sample_checks import TREE_SUM, elementwise, outcomes, red_cases, serial

EACH = "for (var i = 0u; i < n; i++)"
ERF = """fn erf(x: f32) -> f32 {
    let t = 1.0 / (1.0 + 0.3275911 * abs(x));
    let p = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))));
    return sign(x) * (1.0 - p * exp(-x * x));
}"""
GELU = "0.5 * x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3)))"
SOFTMAX = "softmax(x, axis=-1)"
LAYER_NORM = "(x - mean(x)) / sqrt(var(x) + 1e-5)"

RIGHT = {
    "silu": elementwise("v / (1.0 + exp(-v))", "x / (1 + exp(-x))"),
    "silu through tanh": elementwise("v * (0.5 + 0.5 * tanh(clamp(v / 2.0, -15.0, 15.0)))", "x / (1 + exp(-x))"),
    "silu against sigmoid": elementwise("v / (1.0 + exp(-v))", "x * sigmoid(x)"),
    "gelu as a sigmoid": elementwise("v / (1.0 + exp(-1.5957691 * (v + 0.044715 * v * v * v)))", GELU),
    "gelu with short constants": elementwise(
        "0.5 * v * (1.0 + tanh(clamp(0.797885 * v + 0.0356774 * v * v * v, -9.0, 9.0)))", GELU
    ),
    "gelu in f16": elementwise(
        "0.5 * v * (1.0 + tanh(clamp(0.7978846 * (v + 0.044715 * v * v * v), -10.0, 10.0)))", GELU, "f16", "f16"
    ),
    "gelu with erf": elementwise(
        "0.5 * v * (1.0 + erf(v * 0.70710678))", "0.5 * x * (1 + erf(x / sqrt(2)))", extra=ERF
    ),
    "tanh by hand": elementwise("1.0 - 2.0 / (exp(2.0 * min(v, 20.0)) + 1.0)", "tanh(x)"),
    "softplus": elementwise("select(log(1.0 + exp(v)), v, v > 20.0)", "log1p(exp(x))"),
    "stable softplus": elementwise("max(v, 0.0) + log(1.0 + exp(-abs(v)))", "logaddexp(0, x)"),
    "elu": elementwise("select(exp(v) - 1.0, v, v > 0.0)", "where(x > 0, x, expm1(x))"),
    "pow of a magnitude": elementwise("pow(abs(v), 1.5)", "abs(x) ** 1.5"),
    "pow for a square": elementwise("pow(abs(v), f32(min(n, 2u)))", "x * x"),
    "pow for a root": elementwise("pow(v * v + 1e-5, -0.5)", "1 / sqrt(x * x + 1e-5)"),
    "pow that is discarded": elementwise("select(0.0, pow(v, 2.4), v > 0.0)", "where(x > 0, x ** 2.4, 0)"),
    "logarithm outside its domain": elementwise("log(v)", "log(x)"),
    "reciprocal of a root": elementwise("inverseSqrt(v)", "1 / sqrt(x)"),
    "horner": elementwise("fma(fma(3.0, v, -2.0), v, 1.0)", "3 * x**2 - 2 * x + 1"),
    "mix": elementwise("mix(v, 2.0, 0.3)", "x + 0.3 * (2 - x)"),
    "division by a reciprocal": elementwise("v * (1.0 / 3.0)", "x / 3"),
    "rotary angle": elementwise(
        "v * cos(f32(i * 20u) * pow(10000.0, -f32(i % 8u) / 8.0))",
        "x * cos(arange(n) * 20 * 10000 ** (-(arange(n) % 8) / 8))",
    ),
    "floor near an edge": elementwise("floor(v * (1.0 / 3.0))", "floor(x / 3)"),
    "remainder": elementwise("v - 3.0 * floor(v / 3.0)", "x % 3"),
    "quantise": elementwise(
        "i32(clamp(round(v * (1.0 / 0.4)), -127.0, 127.0))", "clip(round(x / 0.4), -127, 127)", y="i32"
    ),
    "fake quantise with figures": elementwise("round(v * (1.0 / 0.4)) * 0.4", "round(x / 0.4) * 0.4").with_keys(
        tolerance={"rel": 1e-6}
    ),
    "narrowing to f16": elementwise("f16(v)", "x", y="f16"),
    "f16 stored, f32 computed": elementwise("f16(exp(f32(v)))", "exp(x)", "f16", "f16").with_keys(precision="f32"),
    "hash": elementwise("((v * 2654435761u) ^ (v >> 3u)) >> 7u", "((x * 2654435761) ^ (x >> 3)) >> 7", "u32", "u32"),
    "wrapping below zero": elementwise("(v - 500u) / 3u", "(x - 500) // 3", "u32", "u32"),
    "float bits": elementwise("bitcast<u32>(v)", "bits(x)", y="u32"),
    "clamped stencil": elementwise(
        "x[max(i, 1u) - 1u] + v + x[min(i + 1u, n - 1u)]", "convolve(pad(x, 1, mode='edge'), ones(3), 'valid')"
    ),
    "masked stray read": elementwise("select(0.0, x[i - 1u], i > 0u)", "concatenate([[0], x[:-1]])"),
    "tree sum": TREE_SUM,
    "mean scaled first": serial(f"var s = 0.0; {EACH} {{ s += x[i] / f32(n); }} y[0] = s;", "mean(x)"),
    "long sum": serial(f"var s = 0.0; {EACH} {{ s += x[i]; }} y[0] = s;", "sum(x)", sizes=[50257]),
    "long sum in f16": serial(f"var s = 0h; {EACH} {{ s += x[i]; }} y[0] = s;", "sum(x)", "f16", "f16", sizes=[4096]),
    "prefix sum": serial(f"var s = 0.0; {EACH} {{ s += x[i]; y[i] = s; }}", "cumsum(x)"),
    "exclusive scan from the inclusive one": serial(
        f"var s = 0.0; {EACH} {{ s += x[i]; y[i] = s - x[i]; }}", "concatenate([zeros(1), cumsum(x)[:-1]])"
    ),
    "moving average with its weight rounded": elementwise(
        "mix(v, 0.0, 0.99) + 0.99 * v * v", "0.01 * x + 0.99 * x * x"
    ).with_keys(shapes={"n": 200}, values=["uniform"]),
    "product": serial(f"var s = 1.0; {EACH} {{ s *= x[i]; }} y[0] = s;", "prod(x)", sizes=[2, 9]),
    "last of the tied maxima": serial(
        f"var b = 0u; {EACH} {{ if (x[i] >= x[b]) {{ b = i; }} }} y[0] = b;", "argmax(x)", y="u32", sizes=[7, 300]
    ),
    "unstable argsort": serial(
        f"""{EACH} {{
            var rank = 0u;
            for (var j = 0u; j < n; j++) {{ rank += u32(x[j] < x[i] || (x[j] == x[i] && j > i)); }}
            y[rank] = i;
        }}""",
        "argsort(x)",
        y="u32",
        sizes=[40],
    ),
    "online softmax": serial(
        f"""var m = -3e38; var s = 0.0;
        {EACH} {{ let p = max(m, x[i]); s = s * exp(m - p) + exp(x[i] - p); m = p; }}
        {EACH} {{ y[i] = exp(x[i] - m) * (1.0 / s); }}""",
        SOFTMAX,
    ),
    "softmax through its logarithm": serial(
        f"""var m = x[0]; var s = 0.0; {EACH} {{ m = max(m, x[i]); }}
        {EACH} {{ s += exp2((x[i] - m) * 1.442695); }} let shift = m + log(s);
        {EACH} {{ y[i] = exp(x[i] - shift); }}""",
        "exp(x - max(x)) / sum(exp(x - max(x)))",
    ),
    "masked softmax": serial(
        f"""var m = x[0]; var s = 0.0; {EACH} {{ if (i % 2u == 0u) {{ m = max(m, x[i]); }} }}
        {EACH} {{ y[i] = select(0.0, exp(x[i] - m), i % 2u == 0u); s += y[i]; }} {EACH} {{ y[i] /= s; }}""",
        "softmax(x + where(arange(n) % 2 == 0, 0, -inf))",
    ),
    "welford": serial(
        f"""var m = 0.0; var q = 0.0;
        {EACH} {{ let d = x[i] - m; m += d / f32(i + 1u); q += d * (x[i] - m); }}
        let r = inverseSqrt(q / f32(n) + 1e-5); {EACH} {{ y[i] = x[i] * r - m * r; }}""",
        LAYER_NORM,
        sizes=[2, 33, 4096],
    ),
    "histogram of floats": serial(
        f"""for (var b = 0u; b < 10u; b++) {{ y[b] = 0u; }}
        {EACH} {{ y[u32(clamp(x[i] * (1.0 / 0.2) + 5.0, 0.0, 9.0))] += 1u; }}""",
        "bincount(clip((x + 1) / 0.2, 0, 9).astype(i32), minlength=10)",
        y="u32",
    ),
    "var that starts at zero on each pass": serial(
        f"{EACH} {{ var s: array<f32, 2>; var t: f32; s[1] += x[i]; t += s[1]; y[i] = t; }}", "x"
    ),
    "name that shadows a buffer": serial(f"{EACH} {{ let v = x[i]; {{ let x = array(v, v); y[i] = x[1]; }} }}", "x"),
}


@pytest.mark.parametrize("name", RIGHT)
def test_raises_no_alarm(run_sample, name):
    report = run_sample(RIGHT[name])
    assert [case.message for case in red_cases(report)] == []
    assert outcomes(report) == {("passed", None)}
