from itertools import permutations

import pytest
from sample_checks import elementwise
from sanitized_checks import kernel

from gpureport.report import junit, markdown, page

WRONG_FROM_64 = elementwise("select(v, 0.5, i >= 64u)", "x")


def statuses(report):
    return [case.status for case in report.cases]


def with_known(sample=WRONG_FROM_64, **entry):
    return sample.with_keys(known=[{"reason": "being fixed", **entry}])


def test_known_failure_is_tolerated_and_shown(run_sample):
    report = run_sample(with_known(adapter="LavaPipe", where="n > 64", kind="mismatch"))
    assert report.passed
    assert statuses(report) == ["passed", "known"]
    assert (report.cases[1].kind, report.cases[1].reason) == ("mismatch", "being fixed")


def test_another_kind_or_adapter_or_shape_is_red(run_sample):
    for entry in ({"kind": "race"}, {"adapter": "hardware"}, {"where": "n > 1000"}):
        assert statuses(run_sample(with_known(**entry))) == ["passed", "failed"]


def test_entry_without_a_kind_does_not_hide_a_broken_shader(run_sample):
    assert statuses(run_sample(with_known(WRONG_FROM_64.edited("0.5", "oops")))) == ["error", "error"]


def test_entry_whose_cases_all_pass_is_red_on_a_full_run_only(run_sample):
    mended = with_known(elementwise("v", "x"))
    report = run_sample(mended)
    assert not report.passed
    assert "remove the entry" in report.cases[-1].message
    for narrowed in ({"filter": "n=5"}, {"shard": (1, 2)}, {"quick": True}):
        assert run_sample(mended, **narrowed).passed


def test_known_failures_alone_are_not_a_pass(run_sample):
    report = run_sample(with_known().with_keys(shapes={"n": 200}))
    assert not report.passed
    assert "nothing passed" in report.cases[-1].message


FAULTS = {
    "race": "y[g.x] += y[(g.x + 1u) % n];",
    "out-of-bounds": "z[g.x + 1u] = 1u;",
    "uninitialised": "a[g.x] = t[g.x];",
    "mismatch": "b[g.x] = 7u;",
    "unwritten": "",
    "input-changed": "u[g.x] = 0u;",
    "limit": "wide[l] = 1u;",
}
MENDED = {"unwritten": "c[g.x] = x[g.x];"}
BUFFERS = "".join(
    f"@group(0) @binding({at}) var<storage, read_write> {name}: array<u32>;\n" for at, name in enumerate("abctu", 4)
)


def with_faults(*kinds):
    """Each fault spoils a buffer of its own."""
    body = "z[g.x] = 1u; a[g.x] = 0u; b[g.x] = x[g.x]; _ = &t; _ = &u; _ = &y; _ = &c;\n"
    body += "\n".join(FAULTS[kind] if kind in kinds else MENDED.get(kind, "") for kind in FAULTS)
    return kernel(
        body,
        None,
        BUFFERS + "var<workgroup> wide: array<u32, 5000>;",
        z="array<u32>",
        n=128,
        inputs={name: ["n"] for name in "xyu"},
        scratch={"t": ["n"]},
        outputs={name: ["n"] for name in "yz"},
        values=["uniform"],
    ).with_keys(expect={"a": "x * 0", "b": "x", "c": "x"})


@pytest.mark.parametrize(("named", "other"), list(permutations(FAULTS, 2)))
def test_entry_hides_only_what_it_names(run_sample, named, other):
    case = run_sample(with_known(with_faults(named, other), kind=named)).cases[0]
    assert (case.status, case.kind) == ("failed", other)
    assert [(each.kind, each.reason) for each in case.other_findings] == [(named, "being fixed")]


def test_case_is_known_only_if_all_its_findings_are(run_sample):
    entries = [{"kind": kind, "reason": kind} for kind in FAULTS]
    report = run_sample(with_faults(*FAULTS).with_keys(known=entries))
    assert report.cases[0].status == "known"
    assert sorted(each.kind for each in report.cases[0].findings) == sorted(FAULTS)


@pytest.mark.parametrize("render", [markdown.render, page.render, junit.render])
def test_every_report_tells_of_every_finding(run_sample, render):
    text = render(run_sample(with_faults("race", "mismatch")))
    assert b"Also mismatch" in text and b"storageBarrier" in text


@pytest.mark.parametrize("stray", ["y[g.x + 1u] = v;", "y[g.x] = v + y[g.x + 1u];"])
def test_known_race_does_not_hide_a_stray_access_to_the_same_buffer(run_sample, stray):
    racy = kernel(f"let v = y[(g.x + 1u) % n];\n{stray}", None, n=128, inputs={"x": ["n"], "y": ["n"]}, outputs=["y"])
    case = run_sample(with_known(racy, kind="race")).cases[0]
    assert (case.status, case.kind) == ("failed", "out-of-bounds")


def test_known_mismatch_does_not_hide_a_stray_write_or_weak_maths(run_sample):
    strays = WRONG_FROM_64.edited("let v", "y[i + n] = 0.0; let v").with_keys(shapes={"n": 200})
    assert run_sample(with_known(strays, kind="mismatch")).cases[0].kind == "out-of-bounds"
    weak = elementwise("select(tanh(v), 0.5, v > 0.9 && v < 1.0)", "tanh(x)").with_keys(shapes={"n": 200})
    case = run_sample(with_known(weak, kind="mismatch")).cases[0]
    assert (case.status, case.kind) == ("failed", "portability")


def test_known_race_does_not_hide_a_fault_at_some_subgroup_sizes(run_sample):
    body = "y[g.x] += y[(g.x + 1u) % n];\nz[g.x] = subgroupAdd(1u) / 32u;"
    both = kernel(body, None, z="array<u32>", n=128, inputs={"x": ["n"], "y": ["n"]}, outputs={"y": None, "z": ["n"]})
    case = run_sample(with_known(both, kind="race")).cases[0]
    assert (case.status, case.kind) == ("failed", "portability")


IN_PLACE = {"n": 128, "inputs": {"x": ["n"], "y": ["n"]}, "outputs": {"y": None, "z": ["n"]}}
FLOATS = {"x": "array<f32>", "y": "array<f32>"}


@pytest.mark.parametrize(
    ("use", "kind"),
    [("if (g.x < 127u) { z[g.x] = y[g.x]; }", "unwritten"), ("z[g.x] = sqrt(y[g.x] - 5.0);", "portability")],
)
def test_known_race_does_not_hide_what_no_order_would_mend(run_sample, use, kind):
    racy = kernel(f"y[g.x] += y[(g.x + 1u) % n];\n{use}", None, z="array<f32>", **FLOATS, **IN_PLACE)
    case = run_sample(with_known(racy, kind="race")).cases[0]
    assert (case.status, case.kind) == ("failed", kind)


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("tile[63u - l] = x[g.x - l + 63u - l];\ny[g.x] = 2.001 * tile[l];", "race"),
        ("if (g.x < 127u) { y[g.x] = 2.001 * x[g.x]; }", "unwritten"),
    ],
)
@pytest.mark.parametrize("keys", [{"known": [{"kind": "mismatch", "reason": "r"}]}, {"advisory": "approximate"}])
def test_a_small_error_that_is_tolerated_hides_no_other_fault_in_its_buffer(run_sample, body, kind, keys):
    sample = kernel(body, "2 * x", "var<workgroup> tile: array<f32, 64>;", n=128, **FLOATS, **keys)
    case = run_sample(sample).cases[0]
    assert (case.status, case.kind) == ("failed", kind)


def test_known_limit_that_the_adapter_has_too_leaves_the_rest_to_the_simulator(run_sample):
    body = "y[g.x] += y[(g.x + 1u) % n];\nwide[l] = 1u; z[g.x] = wide[l];"
    racy = kernel(body, None, "var<workgroup> wide: array<u32, 12000>;", z="array<u32>", **IN_PLACE)
    report = run_sample(with_known(racy, kind="limit"), use=[])
    assert "race" in [case.kind for case in report.cases if case.is_red]
