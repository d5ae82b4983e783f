"""Kernels with f16: right ones pass with no setting, and their twins fail for the right reason."""

import pytest
from sample_checks import Sample, elementwise, outcomes, red_cases, serial

from gpureport.records import replace
from gpureport.report import junit, markdown, page

PASSED = {("passed", None)}


def dot(statements, declarations="", x="f16", y="f32", **keys):
    sample = serial(statements, "0.3 * sum(x)", x, y, sizes=[2000]).with_keys(**keys)
    return sample.edited("@compute", f"{declarations} @compute")


def ranged(sample, low=-1, high=1):
    return sample.with_keys(inputs={"x": {"shape": ["n"], "range": [low, high]}})


LOOP = "var s = 0.0; for (var i = 0u; i < n; i++) { s += TERM; } y[0] = 0.3 * s;"
STORES_ONLY = dot(LOOP.replace("TERM", "f32(x[i])"))
HALF_SUM = dot("var s = 0h; for (var i = 0u; i < n; i++) { s += x[i]; } y[0] = 0.3 * f32(s);", precision="f16")
SCRATCH = "@group(0) @binding(3) var<storage, read_write> t: array<f16>;"
BLOCKS = Sample(
    """enable f16;
struct Block { d: f16, qs: array<f16, 2> }
@group(0) @binding(0) var<storage, read> x: array<Block>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@compute @workgroup_size(1) fn main() {
    var s = 0.0;
    for (var i = 0u; i < 600u; i++) {
        let q = unpack4xU8(bitcast<u32>(vec2(x[i].qs[0], x[i].qs[1])));
        let d = bitcast<vec2<f16>>(bitcast<u32>(vec2(x[i].d, 0h))).x;
        s += f32(d * f16(q.y)) + f32(q.z);
    }
    y[0] = 0.3 * s;
}""",
    {
        "inputs": {"x.d": {"shape": [600], "range": [-1, 1]}, "x.qs": {"shape": [600, 4], "dtype": "u8"}},
        "dispatch": 1,
        "expect": {"y": "0.3 * sum(x.d * x.qs[:, 1] + x.qs[:, 2])"},
    },
)
RIGHT = {
    "f16 only in a buffer": STORES_ONLY,
    "packed halves": dot(
        LOOP.replace("TERM", "unpack2x16float(x[i / 2u])[i % 2u]"),
        x="u32",
        inputs={"x": {"shape": ["n"], "dtype": "f16"}},
    ),
    "a sum in f16": HALF_SUM,
    "staged in a variable": dot(LOOP.replace("TERM", "f32(f16(f32(x[i]) / 3.0)) * 3.0")),
    "assigned to a variable": dot(LOOP.replace("s += TERM", "var h: f16; h = f16(f32(x[i]) / 3.0); s += 3.0 * f32(h)")),
    "assigned through a pointer": dot(
        LOOP.replace("s += TERM", "var h: array<f16, 2>; put(&h, f32(x[i]) / 3.0); s += 3.0 * f32(h[1])"),
        "fn put(p: ptr<function, array<f16, 2>>, v: f32) { let q = &(*p)[1]; *q = f16(v); }",
    ),
    "staged through a helper": dot(
        LOOP.replace("TERM", "3.0 * f32(third(x[i]))"), "fn third(v: f16) -> f16 { return v / 3h; }"
    ),
    "staged in a buffer": dot(
        "for (var i = 0u; i < n; i++) { t[i] = f16(f32(x[i]) / 3.0); }" + LOOP.replace("TERM", "3.0 * f32(t[i])"),
        SCRATCH,
        scratch={"t": ["n"]},
    ),
    "quantizeToF16": dot(LOOP.replace("TERM", "3.0 * quantizeToF16(f32(x[i]) / 3.0)")),
    "bytes that travel as f16": BLOCKS,
    "staged in a packed word": serial(
        LOOP.replace("TERM", "3.0 * unpack2x16float(pack2x16float(vec2(f32(x[i]) / 3.0))).x"),
        "0.3 * sum(x)",
        "f16",
        sizes=[300],
    ),
}


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_kernel_passes_and_one_percent_off_fails(run_sample, name):
    use = ["simulator" if RIGHT[name] is BLOCKS else "lavapipe"]  # wgpu cannot cast halves to a word
    (case,) = run_sample(RIGHT[name], use=use).cases
    assert (case.status, case.warnings, case.judged_share) == ("passed", (), 1.0)
    assert outcomes(run_sample(RIGHT[name].edited("0.3 *", "0.303 *"), use=use)) == {("failed", "mismatch")}


@pytest.mark.parametrize("sample", [STORES_ONLY, HALF_SUM])
@pytest.mark.parametrize("quick", [False, True])
def test_one_dropped_term_fails(run_sample, sample, quick):
    twin = sample.edited("i++) {", "i++) { if i == 1234u { continue; }")
    assert outcomes(run_sample(twin, quick=quick)) == {("failed", "mismatch")}


def test_the_bound_follows_the_arithmetic(run_sample):
    narrowed_once = elementwise("f16(f32(v) / 3.0)", "x / 3", "f16", "f16")
    cases = [run_sample(each).cases[0] for each in (narrowed_once, narrowed_once.edited("f16(f32(v) / 3.0)", "v / 3h"))]
    assert [("for f32" in case.tolerance, "precision" in case.probes) for case in cases] == [
        (True, False),
        (False, True),
    ]


def test_a_change_of_sign_is_no_arithmetic(run_sample):
    (case,) = run_sample(elementwise("f16(f32(-v) / 3.0)", "-x / 3", "f16", "f16")).cases[:1]
    assert (case.status, "for f32" in case.tolerance) == ("passed", True)


GELU = "0.5 * x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x ** 3)))"
RIGHT_FOR_F16 = {
    "constants of four digits, and a narrow clamp": elementwise(
        "0.5h * v * (1h + tanh(clamp(0.798h * (v + 0.0447h * v * v * v), -5h, 5h)))", GELU, "f16", "f16"
    ),
    "an overflow that is absorbed": elementwise("1h / (1h + exp(-v))", "sigmoid(x)", "f16", "f16"),
    "a table of constants": elementwise(
        "f32(v * array(0.333h, 0.1111h)[i % 2u])", "x / 3 ** (1 + arange(n) % 2)", "f16", "f32"
    ),
    "a parameter in f16": elementwise(
        "f32(v) * f32(scale)", "x / 3", "f16", "f32", "@group(0) @binding(3) var<uniform> scale: f16;"
    ).with_keys(params={"n": "n", "scale": "1 / 3"}),
    "a constant in f16": elementwise(
        "f32(v) * f32(THIRD[i % 2u])", "x / 3", "f16", "f32", "const THIRD = vec2h(0.333);"
    ),
    "a reference that rounds too": elementwise("f32(f16(f32(v) / 3.0))", "f16(x / 3)", "f16", "f32"),
    "a result that does not fit": elementwise("v * v", "x * x", "f16", "f16"),
    "packed and unpacked again": elementwise(
        "unpack2x16float(pack2x16float(vec2(f32(v) / 3.0))).x", "x / 3", "f16", "f32"
    ),
}


@pytest.mark.parametrize("name", RIGHT_FOR_F16)
def test_what_is_right_for_f16_passes(run_sample, name):
    report = run_sample(RIGHT_FOR_F16[name])
    assert [(case.status, case.message, case.warnings) for case in report.cases] == [("passed", "", ())] * 2


MEAN = serial(
    "var s = 0h;\nfor (var i = 0u; i < n; i++) { s += x[i]; }\ny[0] = s / f16(n);", "mean(x)", "f16", "f16", [40]
)
EPSILON = "@group(0) @binding(3) var<uniform> epsilon: f32;"
OVERFLOWS = {
    "to infinity": (MEAN, "s += x[i]"),
    "to zero": (elementwise("1h / sqrt(\n1h + v * v)", "1 / sqrt(1 + x * x)", "f16", "f16"), "v * v"),
    "in a subgroup's sum": (
        replace(MEAN, kernel="enable subgroups;" + MEAN.kernel)
        .edited("(1)\nfn main()", "(4)\nfn main(@builtin(local_invocation_index) i: u32)")
        .edited("for (var i = 0u; i < n; i++) { s += x[i]; }", "s = subgroupAdd(x[i]); if i > 0u { return; }")
        .with_keys(shapes={"n": 4}),
        "subgroupAdd",
    ),
    "in the squares of a length": (
        elementwise("0.25h *\nlength(vec2(v, v))", "0.25 * sqrt(2 * x * x)", "f16", "f16").with_keys(
            shapes={"n": 5}, values=["uniform", "offset"]
        ),
        "length",
    ),
    "in a packed word": (
        elementwise("0.25 * unpack2x16float(\npack2x16float(vec2(f32(v) * 4.0))).x", "x * 4 / 4", "f16").with_keys(
            shapes={"n": 5}
        ),
        "pack2x16float",
    ),
    "of an f32 that is staged": (
        elementwise("f16(f32(f16(v)) / 4.0)", "x / 4", "f32", "f16").with_keys(shapes={"n": 5}),
        "f16(v)",
    ),
}


@pytest.mark.parametrize("name", OVERFLOWS)
def test_an_overflow_is_red_at_its_line(run_sample, name):
    sample, text = OVERFLOWS[name]
    (place,) = red_cases(run_sample(sample))[0].finding.places
    assert (place.role, text in place.text) == ("overflows here", True)
    assert outcomes(run_sample(sample.with_keys(precision="f16"))) == PASSED


def test_a_range_accepts_an_overflow(run_sample):
    narrow, wide = (run_sample(ranged(MEAN, -end, end)).cases[0] for end in (100, 60_000))
    assert (narrow.status, narrow.warnings) == ("passed", ())
    assert (wide.status, wide.warnings[0].places[0].role) == ("passed", "overflows here")


def test_a_sum_that_stops_growing_is_red(run_sample):
    sample = ranged(MEAN.edited("s / f16(n)", "s").with_keys(expect={"y": "sum(x)"}, probes="none"), 0, 1)
    sample = sample.with_keys(shapes={"n": [2000, 8000]}, values=["uniform"])
    short, long = run_sample(sample).cases
    assert short.status == "passed"
    assert long.message.startswith("the logic is right") and "`precision: f16`" in long.finding.fix
    assert "s += x[i]" in long.finding.places[0].text
    assert outcomes(run_sample(sample.with_keys(precision="f16"))) == PASSED


def test_an_epsilon_that_f16_makes_zero_is_red(run_sample):
    sample = elementwise("v / (abs(v) + f16(epsilon))", "x / (abs(x) + epsilon)", "f16", "f16", EPSILON)
    sample = sample.with_keys(
        shapes={"n": 40, "epsilon": [1e-3, 1e-8]},
        params={"n": "n", "epsilon": "epsilon"},
        values=["uniform", "integers"],
    )
    cases = {case.shape["epsilon"]: case for case in run_sample(sample).cases}
    assert cases[1e-3].status == "passed"
    assert "f16 gives an infinity or NaN" in cases[1e-8].message


def test_a_misplaced_epsilon_shows_beside_a_weight(run_sample):
    sample = serial(
        "var s = 0.0; for (var i = 0u; i < n; i++) { s += f32(x[i]) * f32(x[i]); }"
        "for (var i = 0u; i < n; i++) { y[i] = f16(f32(x[i]) / sqrt(s / f32(n) + 1e-5) * f32(w[i])); }",
        "x / sqrt(mean(x * x) + 1e-5) * w",
        "f16",
        "f16",
        [40],
    ).edited("@compute", "@group(0) @binding(3) var<storage> w: array<f16>; @compute")
    sample = sample.with_keys(inputs={"x": ["n"], "w": ["n"]}, values=["uniform", "tiny"], probes="none")
    assert outcomes(run_sample(sample)) == PASSED
    assert outcomes(run_sample(sample.edited("+ 1e-5)", "+ 1e-4)"))) == {("failed", "mismatch")}


ROUND_TRIP = elementwise("f32(f16(i % 2u)) * 0.0 +\nf32(f16(v)) * 2.0", "2 * x")
ROUND_TRIP = replace(ROUND_TRIP, kernel="enable f16;" + ROUND_TRIP.kernel)


@pytest.mark.parametrize("adapter", ["lavapipe", "simulator"])
def test_lost_precision_names_its_line_and_the_setting(run_sample, adapter):
    for case in run_sample(ROUND_TRIP, use=[adapter]).cases:
        assert (case.kind, case.warnings) == ("mismatch", ())
        assert case.message.startswith("the logic is right")
        assert [(place.role, "f16(v)" in place.text) for place in case.finding.places] == [
            ("precision lost here", True)
        ]
        assert "`precision: f16`" in case.finding.fix
    assert outcomes(run_sample(ROUND_TRIP.with_keys(precision="f16"), use=[adapter])) == PASSED


def test_wrong_logic_is_not_blamed_on_rounding(run_sample):
    for case in run_sample(ROUND_TRIP.edited("* 2.0", "* 2.02")).cases:
        assert case.kind == "mismatch" and "logic is right" not in case.message


def partly_defined(condition):
    """The reference overflows wherever the condition does not hold."""
    return elementwise("v", f"x * exp(1000.0 * ~({condition}))").with_keys(shapes={"n": 200})


def test_a_pass_shows_how_much_was_judged(run_sample):
    report = run_sample(partly_defined("arange(n) < 120"))
    assert [(case.status, case.judged_share, case.warnings) for case in report.cases] == [("passed", 0.6, ())]
    for format_ in (junit, markdown, page):
        assert b"only 60% of the output judged" in format_.render(report)


def test_a_pass_on_a_few_elements_is_a_warning(run_sample):
    (case,) = run_sample(partly_defined("arange(n) < 3")).cases
    assert (case.status, [warning.kind for warning in case.warnings]) == ("passed", ["unjudged"])


def with_no_formula(formula, x="f32", y="f32", n=200):
    sample = elementwise(formula, None, x, y).with_keys(expect=None, outputs={"y": ["n"]}, shapes={"n": n})
    return sample if "enable f16" in sample.kernel else replace(sample, kernel="enable f16;" + sample.kernel)


@pytest.mark.parametrize("n", [200, 3_000_000], ids=["simulated", "too large to simulate"])
def test_overflow_is_red_with_no_formula(run_sample, n):
    squared = with_no_formula("v * v / 65000h", "f16", "f16", n).with_keys(values=["uniform", "huge"], probes="none")
    (case,) = red_cases(run_sample(squared))
    assert case.kind == "mismatch"
    assert "f16" in case.message
    assert "y[i] = v * v" in case.finding.places[0].text


@pytest.mark.parametrize(
    "sample",
    [
        with_no_formula("1h / (1h + exp(-v))", "f16", "f16"),
        with_no_formula("v * v", "f16", "f16"),
        with_no_formula("v * v / 65000h", "f16", "f16").with_keys(precision="f16"),
        ranged(with_no_formula("v * v / 65000h", "f16", "f16")),
    ],
    ids=["absorbed", "the result does not fit either", "accepted", "kept out by a range"],
)
def test_overflow_that_does_no_harm_passes_with_no_formula(run_sample, sample):
    assert outcomes(run_sample(sample)) == PASSED


@pytest.mark.parametrize(
    "sample",
    [
        with_no_formula("(abs(v) + 1h) * 300h * 300h", "f16", "f16"),
        with_no_formula("f16((abs(v) + 1.0) * 90000.0)", "f32", "f16"),
        with_no_formula("unpack2x16float(pack2x16float(vec2(v * 1e6, 0.0))).x"),
    ],
    ids=["in f16", "as it is stored", "as it is packed"],
)
def test_output_that_is_infinite_on_everyday_values_is_red_with_no_formula(run_sample, sample):
    (case,) = red_cases(run_sample(sample))
    assert "too large for f16" in case.message
    assert "y[i] =" in case.finding.places[0].text


def test_infinity_from_a_pole_is_no_overflow(run_sample):
    assert outcomes(run_sample(with_no_formula("log(v * 0h)", "f16", "f16").with_keys(probes="none"))) == PASSED


def test_verify_does_not_turn_off_the_search_for_overflow(project, run_config):
    sample = with_no_formula("f32((abs(f16(v)) + 1h) * 300h * 300h)").with_keys(verify={"python": "h.py:ok"})
    (case,) = red_cases(run_config(project(sample.config, sample.kernel, {"h.py": "def ok(y): return y >= 0"})))
    assert "an f16 value overflows" in case.message
