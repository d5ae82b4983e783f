"""Work that is past the budget: a sample is simulated, and the adapter watches the rest."""

import re

import pytest
from case.sanitizer import test_atomics, test_bounds, test_races, test_unwritten
from sample_checks import Sample
from sanitized_checks import ATOMICS, each_of, faulty, kernel, right

from gpureport.case.context import Purpose
from gpureport.case.pipeline import run_case
from gpureport.case.sanitizer import leads
from gpureport.case.sanitizer.work import chosen_workgroups
from gpureport.config.loader import load_config
from gpureport.plan.request import CaseRequest
from gpureport.runner import running

N, RARE = 128_000, 77_777  # which no sample has
TILE = "var<workgroup> tile: array<u32, 64>;"


@pytest.fixture(autouse=True)
def nothing_fits_whole(monkeypatch):
    monkeypatch.setattr(running, "step_budget", lambda cases: 1)


def large(body, expect, *more, rare=None, **keys):
    """x holds each element's own index, but for `rare` in one place."""
    value = "arange(n)" if rare is None else f"where(arange(n) == {RARE}, {rare}, arange(n))"
    inputs = {"x": {"shape": ["n"], "value": value}, **keys.pop("inputs", {})}
    outputs = {} if expect else {"outputs": ["y"]}
    return kernel(body, expect, *more, n=N, inputs=inputs, **outputs, **keys)


def scatter(body="y[x[g.x]] = g.x;", *more, y="array<u32>", shape=("n",), **keys):
    return large(body, None, *more, y=y, inputs={"y": {"shape": list(shape), "fill": 0}}, **keys)


PAIRS = "struct Pair { a: u32, b: vec2u }"
MIRROR = large("tile[l] = x[g.x];\nworkgroupBarrier();\ny[g.x] = tile[63u - l];", "x ^ 63", TILE)
APPEND = large(
    "let slot = atomicAdd(&z[0], 1u);\nif (slot < n) { y[slot] = 1u; }\n",
    "x * 0 + 1",
    z=ATOMICS,
    inputs={"z": {"shape": [1], "fill": 0}},
    scratch={"z": [1]},
)
QUEUE = APPEND.edited("y[slot] = 1u;", "y[slot] = x[slot + 1u];").with_keys(expect={"y": "(x + 1) % n"})
TWO_PASSES = large(
    "z[g.x] = x[g.x];",
    "x",
    "ENTRY last {\ny[g.x] = z[g.x]; }",
    z="array<u32>",
    scratch={"z": ["n"]},
    dispatch=None,
    passes=[{"entry": entry, "dispatch": "n // 64"} for entry in ("main", "last")],
)
SUBGROUP_SUMS = large(
    "let s = subgroupAdd(x[g.x]);\nif (lane == 0u) { atomicAdd(&y[w.x], s); }",
    "sum(x.reshape(-1, 64), axis=1)",
    y=ATOMICS,
    inputs={"y": {"shape": ["n // 64"], "fill": 0}},
)

ANSWERS = {
    "scatter": right(scatter()),
    "one stray write": faulty(scatter(rare="n"), "out-of-bounds", "y[x[", says=f"invocation {RARE % 64} of"),
    "one negative index": faulty(
        scatter("y[select(i32(g.x), -1, x[g.x] == n)] = 1u;", rare="n"), "out-of-bounds", says="index -1"
    ),
    "one element of two workgroups": faulty(scatter(rare=5), "race", "y[x[", says="'y[5]'"),
    "one element of two neighbours": faulty(scatter(rare=RARE + 1), "race", "y[x["),
    "one element of two workgroups with a barrier": faulty(
        scatter("storageBarrier();\ny[x[g.x]] = g.x;", rare=5), "race", "y[x["
    ),
    "one element that a barrier orders": right(scatter("y[g.x] = 1u;\nstorageBarrier();\ny[g.x ^ 1u] += g.x;")),
    "one equal value from two": right(scatter("y[x[g.x]] = 1u;", rare=5), "warned"),
    "one read of a later write": faulty(scatter("y[g.x] = y[x[g.x]] + 1u;", rare="n - 5"), "race", "y[g.x] ="),
    "one read of an earlier write": faulty(scatter("y[g.x] = y[x[g.x]] + 1u;", rare=5), "race", "y[g.x] ="),
    "one count with no atomic": faulty(scatter("y[x[g.x]]++;", rare=5), "race", "++"),
    "through a pointer": faulty(scatter("let to = &y[x[g.x]];\n*to = g.x;", rare=5), "race", "*to"),
    "through a function": faulty(
        scatter(
            "put(&y, x[g.x], g.x);",
            "fn put(p: ptr<storage, array<u32>, read_write>, i: u32, v: u32) { p[i] = v; }",
            rare=5,
        ),
        "race",
        "p[i] = v",
    ),
    "components of one vector": faulty(
        scatter("y[x[g.x]][g.x % 4u] = g.x;", y="array<vec4u>", shape=("n", 4), rare=4), "race", "g.x % 4u"
    ),
    "fields of one struct": right(
        large(
            "let own = &y[g.x];\nown.a = g.x;\nlet other = &y[n - 1u - g.x].b;\n*other = vec2(g.x);\n"
            "other.x += other.yy.x;",
            None,
            PAIRS,
            y="array<Pair>",
            inputs={"y": ["n"]},
        )
    ),
    "one result from two": faulty(
        scatter("if (x[g.x] == 50000u) {\ny = g.x; }", y="u32", shape=(), rare=50_000), "race", "y = g.x"
    ),
    "one stray read": faulty(large("y[g.x] = x[x[g.x]];", "where(x == n, 0, x)", rare="n"), "out-of-bounds", "x[x["),
    "one stray read thrown away": right(
        large("y[g.x] = select(0u, x[x[g.x]], x[g.x] < n);", "where(x == n, 0, x)", rare="n"), "warned"
    ),
    "one stray read that counts among many that do not": faulty(
        large("y[g.x] = select(0u, x[x[g.x] + n], x[g.x] == 0u && g.x > 0u);", "x * 0", rare=0), "out-of-bounds", "+ n]"
    ),
    "one stray index into a table": faulty(
        large("var t = array(1u, 1u, 2u);\ny[g.x] = t[u32(x[g.x] == n) * 3u];", "where(x == n, 2, 1)", rare="n"),
        "out-of-bounds",
        "t[u32",
    ),
    "one stray index into a tile": faulty(
        MIRROR.edited("tile[l] =", f"tile[l + 64u * u32(g.x == {RARE}u)] ="), "out-of-bounds", "tile[l +"
    ),
    "one stray atomic": faulty(
        scatter("atomicAdd(&y[x[g.x]], 1u);", y=ATOMICS, rare="n"), "out-of-bounds", "atomicAdd"
    ),
    "slots": right(APPEND),
    "slots that run out": faulty(
        APPEND.edited("if (slot < n) { y[slot] = 1u; }", "y[slot + 1u] = 1u; if (slot == 0u) { y[0] = 1u; }"),
        "out-of-bounds",
        "slot + 1u",
        says=f"index {N}, and its length is {N}",
    ),
    "slots that run out, through a pointer": faulty(
        APPEND.edited(
            "if (slot < n) { y[slot] = 1u; }", "let to = &y[slot + 1u]; *to = 1u; if (slot == 0u) { y[0] = 1u; }"
        ),
        "out-of-bounds",
        "slot + 1u",
    ),
    "one stray write through a pointer that is often unused": faulty(
        scatter(
            "let slot = select(x[g.x], n + 9u, g.x % 10u == 0u);\n"
            "let to = &y[slot];\nif (slot != n + 9u) { *to = 1u; }",
            rare="n",
        ),
        "out-of-bounds",
        "*to",
    ),
    "a pointer that is used only behind a test": right(
        scatter("let to = &y[g.x + 5u];\nif (g.x + 5u < n && atomicExchange(to, 1u) == 7u) { return; }", y=ATOMICS)
    ),
    "one element of two neighbours before a barrier": faulty(
        scatter("y[x[g.x]] += 1u;\nstorageBarrier();", rare=RARE + 1), "race", "+= 1u"
    ),
    "one element of two beside a flag that all set": faulty(
        scatter("y[x[g.x]] += 1u;\nz[0] = 1u;", z="array<u32>", scratch={"z": [1]}, rare=RARE + 1), "race", "+= 1u"
    ),
    "one element of two beside a slot for padding": faulty(
        scatter("let is_real = u32(g.x % 10u != 0u);\ny[x[g.x] * is_real] += is_real;", rare=RARE + 1),
        "race",
        "+= is_real",
    ),
    "every workgroup writes the same elements": faulty(
        scatter("y[l] = w.x;", shape=(64,), probes=["sanitize"]), "race", "y[l] ="
    ),
    "one stray read into an atomic, among many that are dropped": faulty(
        large(
            "let at = select(x[g.x], n + 9u, g.x % 10u == 0u);\n"
            "atomicAdd(&y[0], select(x[at], 0u, at == n + 9u) % 7u);",
            "sum(where((arange(n) % 10 == 0) | (x == n), 0, x % 7), keepdims=True)",
            y=ATOMICS,
            inputs={"y": {"shape": [1], "fill": 0}},
            probes=["sanitize"],
            rare="n",
        ),
        "out-of-bounds",
        "x[at]",
    ),
    "one stray read of a pair, among many that are dropped": faulty(
        large(
            "var pair = array(5u, 6u);\nlet at = select(1u + u32(x[g.x] == n), 9u, g.x % 10u == 0u);\n"
            "y[g.x] = select(pair[at], 6u, at == 9u);",
            "x * 0 + 6",
            rare="n",
        ),
        "out-of-bounds",
        "pair[at]",
    ),
    "a queue that is read past its end": faulty(QUEUE, "out-of-bounds", "x[slot"),
    "a queue whose stray read is thrown away": right(
        QUEUE.edited("= x[slot + 1u];", "= select(0u, x[slot + 1u], slot + 1u < n);"), "warned"
    ),
    "a pointer that is not used": right(
        large("let to = &y[g.x + 1u];\nif (g.x + 1u < n) { *to = x[g.x] + 1u; }\nif (g.x == 0u) { y[0] = 0u; }", "x")
    ),
    "tile": right(MIRROR),
    "tile with the wrong barrier": faulty(MIRROR.edited("workgroupB", "storageB"), "race", "tile[l] =", "63u - l"),
    "no barrier in the last workgroup": faulty(
        MIRROR.edited("workgroupBarrier();", "if (w.x + 1u < n / 64u) { workgroupBarrier(); }").edited(
            "main(", "main(@builtin(workgroup_id) w: vec3u, "
        ),
        "race",
        "63u - l",
    ),
    "two passes": right(TWO_PASSES),
    "scratch left unwritten": faulty(
        TWO_PASSES.edited("z[g.x] = ", "if (g.x + 1u < n) { z[g.x] = ").edited("x[g.x];", "x[g.x]; }"),
        "uninitialised",
        "= z[g.x]",
    ),
    "an index from the first pass": faulty(
        TWO_PASSES.edited("y[g.x] = z[g.x]", f"y[g.x] = g.x; y[z[g.x] + u32(g.x == {RARE}u) * n] = g.x"),
        "out-of-bounds",
        "y[z[",
    ),
    "subgroups": right(SUBGROUP_SUMS),
    "subgroups of eight": faulty(
        SUBGROUP_SUMS.edited("lane == 0u", "g.x % 8u == 0u"), "portability", says="right at 8"
    ),
    "an index from other values": faulty(
        kernel(
            f"y[g.x + n * u32(g.x == {RARE}u && x[g.x] == trunc(x[g.x]))] = x[g.x];",
            None,
            x="array<f32>",
            y="array<f32>",
            n=N,
            values=["uniform", "integers"],
            inputs={"x": ["n"], "y": ["n"]},
            outputs=["y"],
        ),
        "out-of-bounds",
        "trunc",
    ),
}


@each_of(ANSWERS)
def test_any_size(run_sample, answer):
    answer.check(run_sample(answer.sample))


SMALL = {
    f"{module.__name__.rpartition('_')[2]}, {name}": answer
    for module in (test_races, test_bounds, test_unwritten, test_atomics)
    for name, answer in module.ANSWERS.items()
    if name != "the other part"  # between passes a vector counts as written whole, so that is red as `unwritten`
}


@each_of(SMALL)
def test_a_sample_of_all_workgroups_finds_what_the_whole_does(run_sample, answer):
    answer.check(run_sample(answer.sample.with_keys(probes=["sanitize"])))


TEXELS = Sample(
    """@group(0) @binding(0) var<storage, read> x: array<u32>;
@group(0) @binding(1) var src: texture_2d<f32>;
@group(0) @binding(2) var dst: texture_storage_2d<r32float, write>;
fn at(i: u32) -> vec2u { return vec2(i % 256u, i / 256u); }
fn fetch(t: texture_2d<f32>, i: u32) -> vec4f { return textureLoad(t, at(i), 0); }
@compute @workgroup_size(64) fn main(@builtin(global_invocation_id) g: vec3u) {
    textureStore(dst, at(g.x), fetch(src, x[g.x]));
}""",
    {"shapes": {"n": N}, "values": ["uniform"], "dispatch": "n // 64", "outputs": {"dst": ["n // 256", 256]}},
)


@pytest.mark.parametrize(
    ("stored_at", "rare", "kind"), [("g.x", 5, None), ("g.x", "n", "out-of-bounds"), ("x[g.x]", 5, "race")]
)
def test_every_texel_is_watched(run_sample, stored_at, rare, kind):
    x = {"shape": ["n"], "value": f"where(arange(n) == {RARE}, {rare}, arange(n))"}
    sample = TEXELS.edited(
        "at(g.x), fetch(src, x[g.x])", f"at({stored_at}), fetch(src, {'g.x' if kind == 'race' else 'x[g.x]'})"
    )
    (case,) = run_sample(
        sample.with_keys(inputs={"x": x, "src": {"shape": ["n // 256", 256], "format": "r32float"}})
    ).cases
    assert (case.kind, case.warnings) == (kind, ())


def test_a_spoiled_sample_is_not_handed_to_a_loop_on_the_adapter(run_sample):
    sample = TWO_PASSES.edited("z[g.x] = x[g.x];", "z[g.x] = x[g.x + n] * 1000000u;").with_keys(expect={"y": "x * 0"})
    (case,) = run_sample(sample).cases
    assert case.kind == "out-of-bounds"
    looping = sample.edited("y[g.x] = z[g.x];", "y[g.x] = 0u; for (var k = 0u; k < z[g.x]; k++) { y[g.x] ^= k; }")
    (case,) = run_sample(looping.edited("1000000u", "u32(g.x == 0u)").with_keys(probes=["sanitize"])).cases
    assert "it changes 'z', on which a later pass might then run without end" in case.warnings[0].message


def test_a_hazard_that_the_whole_has_no_budget_left_for_is_settled_in_a_sample(project, monkeypatch):
    monkeypatch.setattr(Purpose.SANITIZING, "_value_", (1, 50))
    sample = MIRROR.edited("= tile[63u - l]", "= tile[63u - l] + x[g.x + 1u] * u32(g.x + 1u == n)")
    (check,) = load_config(project(sample.config, sample.kernel)).checks
    case = run_case(check, CaseRequest("k", {"n": N}, "lavapipe")).case
    assert (case.kind, case.finding.probe) == ("out-of-bounds", "sanitize")


def test_a_subgroup_size_whose_runs_did_not_fit_is_not_called_right(project, monkeypatch):
    sample = test_atomics.CHAIN.edited("y[me] =", "y[me] = subgroupAdd(0u) +")
    (check,) = load_config(project(sample.config, "enable subgroups;" + sample.kernel)).checks
    for steps in range(4000, 40_000, 4000):
        monkeypatch.setattr(Purpose.SANITIZING, "_value_", (1, steps))
        assert run_case(check, CaseRequest("k", {"n": 6}, "simulator")).case.kind == "deadlock"


def test_the_report_says_what_share_was_watched_for_what(run_sample):
    said = run_sample(MIRROR.with_keys(probes=["sanitize"])).cases[0].not_applied["sanitize"]
    assert re.match(r"of 2,000 workgroups, all were watched for stray indexes .*, and 32 \(1.6%\) were simulated", said)


def test_a_workgroup_that_is_too_long_leaves_the_indexes_watched_and_a_small_shape_silences_nothing(run_sample):
    sample = MIRROR.edited("tile[l] =", "for (var k = 0u; k < n / 64u; k++) { tile[l] += k; }\ntile[l] =")
    sample = sample.with_keys(shapes={"n": [64, N]}, probes=["sanitize"])
    small, big = run_sample(sample, budget=0.01).cases
    assert (small.warnings, big.status) == ((), "passed")
    assert ["races in workgroup memory may go unseen" in each.message for each in big.warnings] == [True]
    stray = sample.edited("y[g.x] =", f"y[g.x + n * u32(g.x == {RARE}u)] =")
    assert [case.kind for case in run_sample(stray, budget=0.01).cases] == [None, "out-of-bounds"]


def test_owners_that_do_not_fit_one_binding_take_several_runs(project, monkeypatch):
    monkeypatch.setattr(leads, "_MOST_OWNED", 50_000)
    sample = scatter(rare="n - 5")
    (check,) = load_config(project(sample.config, sample.kernel)).checks
    assert run_case(check, CaseRequest("k", {"n": N}, "lavapipe", max_steps=1)).case.kind == "race"


def test_a_driver_that_crashed_under_the_instrument_leaves_the_sample(project):
    (check,) = load_config(project(MIRROR.with_keys(probes=["sanitize"]).config, MIRROR.kernel)).checks
    case = run_case(check, CaseRequest("k", {"n": N}, "lavapipe", without_probes=("instrument",), max_steps=1)).case
    assert "32 (1.6%) were watched" in case.not_applied["sanitize"]
    assert "stray indexes and races may go unseen" in case.warnings[0].message


def test_a_sample_has_the_ends_the_corners_and_neighbours():
    chosen = chosen_workgroups((100, 50, 1), 64, seed=0)
    assert len(set(chosen)) == 64
    assert chosen[:2] == [0, 4999]
    assert {1, 100, 99, 4900, 4998, 4899, 2550, 2551, 50} <= set(chosen)
    assert chosen == chosen_workgroups((100, 50, 1), 64, seed=0) != chosen_workgroups((100, 50, 1), 64, seed=1)


@pytest.mark.parametrize(("limit", "is_cut"), [("12000u", True), ("12000u + x[0] % 2u", False)])
def test_a_long_sample_is_repeated_for_each_family_only_if_data_steers_it(project, limit, is_cut):
    sample = MIRROR.edited("tile[l] =", f"for (var k = 0u; k < {limit}; k++) {{ tile[l] += k; }}\ntile[l] =")
    sample = sample.with_keys(inputs={"x": ["n"]}, expect={"y": "x[arange(n) ^ 63]"}, probes=["sanitize"])
    sample = sample.with_keys(values=["uniform", "wide"])
    (check,) = load_config(project(sample.config, sample.kernel)).checks
    case = run_case(check, CaseRequest("k", {"n": 128}, "lavapipe", max_steps=1)).case
    assert case.status == "passed"
    assert ("only some families of values" in case.not_applied["sanitize"]) == is_cut
