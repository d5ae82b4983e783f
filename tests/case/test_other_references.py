"""`same_as`, and outputs from files."""

import itertools

import numpy as np
import pytest
import yaml
from sample_checks import elementwise, serial
from twins import write_project

from gpureport.config.loader import load_config
from gpureport.errors import ConfigError

FEW = ["uniform", "integers", "offset", "constant"]
EACH = "for (var i = 0u; i < n; i++)"
ONE = {"y": [1]}
FORWARDS = serial(f"var s = 0.0; {EACH} {{ s += x[i]; }} y[0] = s;", "", sizes=[300])
PAIRWISE = serial(
    "var s = array<f32, 30>(); " + EACH + " { s[i % 30u] += x[i]; }"
    " var t = 0.0; for (var k = 0u; k < 30u; k++) { t += s[k]; } y[0] = t;",
    "",
    sizes=[300],
)
TWO_PASSES = serial(
    f"var m = 0.0; {EACH} {{ m += x[i]; }} m /= f32(n); var s = 0.0; {EACH} {{ s += (x[i] - m) * (x[i] - m); }}"
    " y[0] = s / f32(n);",
    "",
    sizes=[40],
)
ONE_PASS = serial(
    f"var m = 0.0; var s = 0.0; {EACH} {{ m += x[i]; s += x[i] * x[i]; }} m /= f32(n); y[0] = s / f32(n) - m * m;",
    "",
    sizes=[40],
)


def pointwise(formula, **types):
    return elementwise(formula, "", **types).with_keys(shapes={"n": 200})


@pytest.fixture
def run_pair(tmp_path, run_config):
    folders = (tmp_path / str(number) for number in itertools.count())

    def run(old, new, outputs=None, **keys):
        checks = {
            name: {"wgsl": f"{name}.wgsl", **sample.with_keys(expect=None).keys, "values": FEW, "probes": []}
            for name, sample in (("old", old), ("new", new))
        }
        checks["old"]["outputs"] = outputs or {"y": ["n"]}
        checks["new"] |= {"same_as": "old", **keys}
        files = {"gpureport.yml": yaml.safe_dump({"checks": checks}), "old.wgsl": old.kernel, "new.wgsl": new.kernel}
        (case,) = [case for case in run_config(write_project(next(folders), files)).cases if case.check == "new"]
        return case

    return run


SAME = {
    "a reciprocal": (pointwise("v / 3.0"), pointwise("v * (1.0 / 3.0)")),
    "a sum in another order": (PAIRWISE, FORWARDS, ONE),
    "a sum in a better order": (FORWARDS, PAIRWISE, ONE),
    "a step after other rounding": (pointwise("floor(v / 0.003)"), pointwise("floor(v * (1.0 / 0.003))")),
    "an identity": (pointwise("sin(2.0 * v)"), pointwise("2.0 * sin(v) * cos(v)")),
    "no overflow where the old one had it": (pointwise("exp(v) / (exp(v) + 1.0)"), pointwise("1.0 / (1.0 + exp(-v))")),
    "zero throughout": (pointwise("v - v"), pointwise("v * 0.0")),
    "stored as f16": (pointwise("v * 0.3"), pointwise("f16(v * 0.3)", y="f16")),
}


@pytest.mark.parametrize("pair", SAME.values(), ids=SAME)
def test_rewrite_passes_with_no_tolerance(run_pair, pair):
    case = run_pair(*pair)
    assert (case.status, case.message, case.unreferenced) == ("passed", "", ())
    assert case.judged


DIFFERENT = {
    "a constant off by 0.01%": (pointwise("v / 3.0"), pointwise("v * 0.3333")),
    "a dropped term": (PAIRWISE, FORWARDS.edited("i < n;", "i < n - 1u;"), ONE),
    "an unstable formula": (TWO_PASSES, ONE_PASS, ONE),
    "an integer off by one": (pointwise("v", x="u32", y="u32"), pointwise("v + u32(i == 9u)", x="u32", y="u32")),
    "zero for a mask": (pointwise("select(v, log(0.0 * v), i == 4u)"), pointwise("select(v, 0.0, i == 4u)")),
}


@pytest.mark.parametrize("pair", DIFFERENT.values(), ids=DIFFERENT)
def test_changed_result_is_red(run_pair, pair):
    case = run_pair(*pair)
    assert case.kind == "mismatch"
    assert "unlike those of check 'old'" in case.message


def halves(formula):
    return pointwise(formula, x="f16", y="f16")


HALF_SUM = serial(f"var s = 0h; {EACH} {{ s += x[i]; }} y[0] = 0.3 * f32(s);", "", "f16", sizes=[300])
FULL_SUM = HALF_SUM.edited("0h", "0.0").edited("s += x[i]", "s += f32(x[i])")
IN_F16 = {
    "a sum that drops to f16": (FULL_SUM, HALF_SUM, ONE),
    "a sum that leaves f16": (HALF_SUM, FULL_SUM, ONE),
    "a constant of four digits": (halves("f16(f32(v) / 3.0)"), halves("v * 0.3333h")),
}


@pytest.mark.parametrize("pair", IN_F16.values(), ids=IN_F16)
def test_rewrite_with_f16_is_compared_widened(run_pair, pair):
    old, new, *outputs = pair
    case = run_pair(*pair, values=["uniform", "integers", "tiny"])
    assert (case.status, case.message, case.warnings) == ("passed", "", ())
    twin = new.edited("0.3 *", "0.303 *") if outputs else new.edited("0.3333h", "0.3367h")
    assert run_pair(old, twin, *outputs, values=["uniform", "integers", "tiny"]).kind == "mismatch"


def test_rewrite_that_overflows_f16_is_red(run_pair):
    pair = (*IN_F16["a sum that drops to f16"],)
    assert run_pair(*pair, values=["offset"]).kind == "mismatch"
    assert run_pair(*pair, values=["uniform", "offset"], precision="f16").status == "passed"


def test_result_that_does_not_fit_the_narrower_output_is_not_judged(run_pair):
    case = run_pair(pointwise("v * 3.0"), pointwise("f16(v * 3.0)", y="f16"), values=["uniform", "huge"])
    assert (case.status, case.message) == ("passed", "")


def test_rewrite_may_flush_what_the_other_keeps(run_pair):
    case = run_pair(
        pointwise("v * 0.3"),
        pointwise("unpack2x16float(0u).x + quantizeToF16(v * 0.3)", y="f32"),
        values=["uniform", "tiny"],
        precision="f16",
    )
    assert (case.status, case.message) == ("passed", "")


def test_rewrite_that_loses_large_integers_is_a_warning(run_pair):
    old, new = (pointwise(formula, x="u32", y="u32") for formula in ("v", "u32(f32(v))"))
    (warning,) = run_pair(old, new, values=["uniform", "huge"]).warnings
    assert "set `range`" in warning.message


def test_other_kernel_that_counts_up_to_an_input_is_left_alone(run_pair):
    old = pointwise(
        "count(v)", x="u32", y="u32", extra="fn count(v: u32) -> u32 { var c = 0u; while c < v { c++; } return c; }"
    )
    case = run_pair(old, pointwise("v", x="u32", y="u32"), values=["uniform", "huge"])
    assert (case.status, case.warnings, ["too long" in note for note in case.notes]) == ("passed", (), [True])


APPENDS = pointwise("vec2(v, v + 2.0 * abs(v))", y="vec2f", extra="var<workgroup> count: atomic<u32>;")
APPENDS = APPENDS.edited("y[i]", "y[atomicAdd(&count, 1u)]").with_keys(shapes={"n": 60})


def test_records_in_any_order_keep_their_fields_apart(run_pair):
    records, swapped = {"y": ["n", 2]}, APPENDS.edited("abs(v));", "abs(v)).yx;")
    assert run_pair(APPENDS, APPENDS.edited("id.x", "63u - id.x"), records).status == "passed"
    assert run_pair(APPENDS, swapped, records).kind == "mismatch"


def test_figures_replace_the_measured_bound(run_pair):
    assert run_pair(*SAME["a reciprocal"], tolerance="exact").kind == "mismatch"


def test_figures_may_loosen_it(run_pair):
    assert (
        run_pair(*DIFFERENT["a constant off by 0.01%"], tolerance={"rel": 1e-3}, values=["uniform"]).status == "passed"
    )


def test_other_check_that_gives_nothing_is_no_pass(run_pair):
    case = run_pair(pointwise("v").edited("i >= n", "true"), pointwise("v"))
    assert (case.status, case.kind) == ("error", "unjudged")


def test_inputs_are_shared_by_name(run_pair):
    case = run_pair(pointwise("v"), pointwise("v").with_keys(inputs={"x": ["n + 1"]}))
    assert case.kind == "setup"
    assert "check 'old' takes 'x' of shape [200], and this check's has shape [201]" in case.message


@pytest.mark.parametrize(("other", "words"), [("nw", "there is no check 'nw'"), ("k", "in a circle: k -> k")])
def test_same_as_names_another_check(project, other, words):
    sample = pointwise("v").with_keys(expect=None, same_as=other)
    with pytest.raises(ConfigError, match=words) as raised:
        load_config(project(sample.config, sample.kernel))
    assert raised.value.location.line


def test_same_as_stays_within_an_included_file(project):
    sample = pointwise("v").with_keys(expect=None, wgsl="kernel.wgsl")
    inner = yaml.safe_dump(
        {"checks": {"a": sample.keys | {"outputs": {"y": ["n"]}}, "b": sample.keys | {"same_as": "a"}}}
    )
    config = load_config(project("include: {part: inner.yml}", sample.kernel, {"inner.yml": inner}))
    assert config.checks[1].peer.name == "part.a"


@pytest.fixture
def run_golden(project, run_config, tmp_path):
    def run(sample, wanted, x=None):
        np.save(tmp_path / "x.npy", X)
        np.save(tmp_path / "y.npy", wanted)
        sample = sample.with_keys(inputs={"x": x or {"file": "x.npy"}}, expect={"y": {"file": "y.npy"}})
        return run_config(project(sample.config, sample.kernel)).cases[0]

    return run


X = np.random.default_rng(1).normal(size=300).astype(np.float32)
TOTAL = X.astype(np.float64).sum()


@pytest.mark.parametrize(
    ("wanted", "kind"),
    [(TOTAL, None), (np.float16(TOTAL), None), (TOTAL - X[-1], "mismatch"), (np.zeros(0), "setup"), (None, "setup")],
    ids=["float64", "float16", "a term short", "empty", "pickled"],
)
def test_golden_output(run_golden, wanted, kind):
    assert run_golden(FORWARDS.with_keys(outputs=ONE), wanted).kind == kind


def test_golden_output_gives_the_shape(run_golden):
    assert run_golden(pointwise("v * 2.0").with_keys(shapes={"n": 300}), X * 2).judged == 300


def test_golden_output_needs_fixed_inputs(run_golden):
    assert "no input can be drawn" in run_golden(FORWARDS, TOTAL, x=["n"]).message


@pytest.mark.parametrize(("formula", "status"), [("v * 2.0", "passed"), ("abs(v) * 2.0", "failed")])
def test_other_check_runs_on_this_ones_inputs_and_not_on_its_own_bytes(run_pair, tmp_path, formula, status):
    values = np.linspace(0.1, 1, 200, dtype=np.float32)
    np.save(tmp_path / "bytes.npy", values.view(np.uint8))
    np.save(tmp_path / "negated.npy", -values)
    old = pointwise("v * 2.0").with_keys(inputs={"x": {"file": "../bytes.npy"}})
    new = pointwise(formula).with_keys(inputs={"x": {"file": "../negated.npy"}})
    assert run_pair(old, new).status == status
