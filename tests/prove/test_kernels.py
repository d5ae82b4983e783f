"""Each right kernel is proved at every size, and each of its faulty twins stays open."""

import pytest
from corpus_samples import FAULTS, FOLDERS
from proofs import only_check, open_kinds, proof_of
from twins import one_check, with_fault, write_project

from gpureport.config.loader import builtin_config

RACE, STRAY = "race", "out-of-bounds"
KERNEL = """
enable subgroups;
struct Pair { key: u32, at: vec2f }
@group(0) @binding(0) var<storage, read> x: array<u32>;
@group(0) @binding(1) var<storage, read_write> y: array<u32>;
@group(0) @binding(2) var<uniform> n: u32;
@group(0) @binding(3) var<storage, read_write> pairs: array<Pair>;
@group(0) @binding(4) var<storage, read_write> count: atomic<u32>;
@group(0) @binding(5) var image: texture_storage_2d<r32uint, read_write>;
var<workgroup> tile: array<u32, 64>;
var<workgroup> quads: array<vec4u, 64>;
var<private> cursor: u32;
fn advance(at: ptr<function, u32>, step: u32) { *at += step; }
fn next() -> u32 { cursor += 1u; return cursor - 1u; }
fn find(wanted: u32) -> u32 {
    for (var i = 0u; i < n; i++) { if x[i] == wanted { return i; } }
    return n - 1u;
}
@compute @workgroup_size(64)
fn main(
    @builtin(global_invocation_id) g: vec3u, @builtin(local_invocation_index) t: u32,
    @builtin(num_workgroups) all: vec3u, @builtin(subgroup_id) subgroup: u32, @builtin(subgroup_size) width: u32,
) {
    _ = x[0] + n + arrayLength(&y);
    BODY
}"""
CONFIG = {
    "shapes": "{n: auto}",
    "inputs": "{x: [n]}",
    "params": "{n: n}",
    "dispatch": "cdiv(n, 64)",
    "expect": "{y: x}",
}
ONE_GROUP = {"dispatch": 1}
ROUNDS = (
    "for (var at = 0u; at < n; at += 64u) { tile[t] = at; workgroupBarrier(); _ = tile[63u - t]; workgroupBarrier(); }"
)
TWINS = {
    "a grid-stride loop": (
        "for (var i = g.x; i < n; i += all.x * 64u) { y[i] = x[i]; }",
        {"dispatch": "min(cdiv(n, 64), 100)"},
        [("all.x * 64u", "64u", RACE), ("i < n", "i <= n", STRAY)],
    ),
    "a counter that wraps": (
        "for (var i = t; i < 4000000000u; i += 192u) { tile[i % 64u] = 1u; if i % 192u >= 64u { y[0] = 1u; } }",
        ONE_GROUP,
        [("4000000000u", "4294967295u", RACE)],
    ),
    "a pointer and a helper": (
        "var i = t; while i < n { y[i] = 1u; advance(&i, 64u); }",
        ONE_GROUP,
        [("&i, 64u", "&i, 32u", RACE)],
    ),
    "a private counter": (
        "for (var i = 0u; i < n; i++) { _ = x[next()]; }",
        {},
        [("x[next()]", "x[next() + next()]", STRAY)],
    ),
    "a test at the loop's end": (
        "var i = 0u; loop { _ = x[i]; continuing { i++; break if i >= n; } }",
        {},
        [("i >= n", "i > n", STRAY)],
    ),
    "a tail after a loop": (
        "var i = 0u; for (; i + 4u <= n; i += 4u) { _ = x[i + 3u]; } if i < n { _ = tile[n - i + 60u]; }",
        {},
        [("60u", "61u", STRAY)],
    ),
    "a return from a loop": ("_ = x[find(t)];", {}, [("find(t)", "find(t) + 1u", STRAY)]),
    "a loop that never ends": (
        "if n == 5000u { _ = x[n - 1u]; var i = 0u; while n > 0u { i += 2u; } _ = x[i]; }",
        {},
        [("x[n - 1u]", "x[n]", STRAY)],
    ),
    "tiles in rounds": (
        ROUNDS,
        {},
        [("t]; workgroupBarrier();", "t];", RACE), ("at; workgroupBarrier()", "at; storageBarrier()", RACE)],
    ),
    "rounds within rounds": (
        f"for (var outer = 0u; outer < n; outer++) {{ tile[t] = 0u; workgroupBarrier(); {ROUNDS} }}",
        {},
        [("tile[t] = 0u; workgroupBarrier();", "tile[63u - t] = 0u;", RACE)],
    ),
    "a barrier that some skip": (
        "tile[t] = 1u; if n < 4000000000u { workgroupBarrier(); } _ = tile[63u - t];",
        {},
        [("n < 4000000000u", "t < 63u", RACE), ("4000000000u", "70000u", RACE)],
    ),
    "a halving stride": (
        "for (var s = min(n, 32u); s > 0u; s >>= 1u) { if t < s { tile[t] += tile[t + s]; } workgroupBarrier(); }",
        {},
        [("t < s", "t <= s", RACE)],
    ),
    "lanes paired by xor": (
        "for (var s = 1u; s < 64u; s <<= 1u) { if (t ^ s) > t { tile[t ^ s] += tile[t]; } workgroupBarrier(); }",
        {},
        [("(t ^ s) > t", "t > 0u", RACE), ("s < 64u", "s <= 64u", STRAY)],
    ),
    "a vector's component": ("quads[t].x = 1u;", {}, [("quads[t].x", "quads[t / 4u][t % 4u]", RACE)]),
    "a switch": (
        "switch t { case 0u: { tile[0] = 1u; } case 1u, 2u: { tile[t] = 1u; break; } default: { tile[t] = 2u; } }",
        {},
        [("tile[t] = 1u", "tile[1] = 1u", RACE)],
    ),
    "signed indexes": (
        "let i = i32(g.x) - 1; if g.x < n { y[g.x] = x[(i % i32(n) + i32(n)) % i32(n)]; }",
        {},
        [("(i % i32(n) + i32(n)) % i32(n)", "i % i32(n)", STRAY)],
    ),
    "data in its range": (
        "if g.x < n { y[g.x] = x[x[g.x]]; }",
        {"inputs": "{x: {shape: [n], range: [0, n - 1]}}"},
        [("x[x[g.x]]", "x[x[g.x] + 1u]", STRAY), ("y[g.x]", "y[x[g.x]]", RACE)],
    ),
    "a float": ("_ = tile[min(u32(f32(t) * 1.5), 63u)];", {}, [("63u", "64u", STRAY)]),
    "a flag in a float": (
        "var flag = 0.0; if n > 9u { flag = 1.0; } if flag > 0.5 { tile[t] = 1u; } else { tile[63u - t] = 2u; }",
        {},
        [("n > 9u", "t < 32u", RACE)],
    ),
    "a float of a vector": (
        "let v = vec2(f32(n), 0.0); if select(v.x, v.y, n == 1u) > 0.5 { tile[t] = 1u; } else { tile[63u - t] = 2u; }",
        {},
        [("n == 1u", "t == 0u", RACE)],
    ),
    "a dispatch in fractions": (
        "if g.x < n { y[g.x] = 1u; }",
        {"dispatch": "ceil(n / 4 / 16)"},
        [("y[g.x]", "y[t]", RACE)],
    ),
    "atomics": (
        "atomicAdd(&count, 1u);",
        {"inputs": "{x: [n], count: [1]}", "outputs": "[count]"},
        [("atomicAdd(&count, 1u)", "atomicStore(&count, atomicLoad(&count) + 1u)", RACE)],
    ),
    "an array of structs": (
        "if g.x < n { pairs[g.x].at += 1.0; }",
        {"inputs": "{x: [n], pairs: [n]}", "outputs": "[pairs]"},
        [("g.x < n", "g.x < n || g.x == 9000u", STRAY)],
    ),
    "one lane of each subgroup": ("if subgroupElect() { tile[subgroup] = 1u; }", {}, [("subgroup]", "t / 32u]", RACE)]),
    "every subgroup size": ("_ = tile[64u / width * 3u];", {}, [("* 3u", "* 4u", STRAY)]),
    "a texture": (
        "let at = vec2u(g.x, 0u); if g.x < n { textureStore(image, at, textureLoad(image, at)); }",
        {"inputs": "{x: [n], image: [1, n]}", "outputs": "[image]"},
        [("Load(image, at)", "Load(image, at / 2u)", RACE), ("g.x < n", "g.x <= n", STRAY)],
    ),
}


def outcome_of(folder, body, suggests=False, **keys):
    config = "\n".join(f"{key}: {value}" for key, value in (CONFIG | keys).items())
    return proof_of(
        only_check(write_project(folder, one_check(config, KERNEL.replace("BODY", body)))), suggests=suggests
    )


@pytest.mark.parametrize("name", TWINS)
def test_a_right_kernel_is_proved_and_its_twins_are_not(name, tmp_path):
    body, keys, faults = TWINS[name]
    assert outcome_of(tmp_path / "right", body, **keys).proof["gaps"] == ()
    for number, (old, new, kind) in enumerate(faults):
        assert old in body
        gaps = outcome_of(tmp_path / str(number), body.replace(old, new), **keys).proof["gaps"]
        assert any(gap.kind == kind and gap.places for gap in gaps), (new, gaps)


@pytest.mark.parametrize(
    ("reference", "length"),
    [
        ("x[:5000]", "min(n, 5000u)"),
        ("x[::3]", "(n + 2u) / 3u"),
        ("concatenate([x, x[1:]])", "2u * n - 1u"),
        ("add.reduceat(x, arange(0, n, 64))", "(n + 63u) / 64u"),
        ("diff(pad(x, 1))", "n + 1u"),
        ("convolve(x, [1, 2, 1])", "n + 2u"),
        ("pad(x, (1, 2))", "n + 3u"),
        ("stack([x, x], axis=1).ravel()", "2u * n"),
        ("sum(outer(x, arange(3)), axis=0)", "3u"),
        ("(x[:, None] + arange(4)).reshape(-1, 2).T", "4u * n"),
    ],
)
def test_an_output_has_the_size_of_its_reference(reference, length, tmp_path):
    body, keys = f"if arrayLength(&y) != {length} {{ y[n * 8u] = 1u; }}", {"expect": f'{{y: "{reference}"}}'}
    assert open_kinds(outcome_of(tmp_path / "same", body, **keys)) == set()
    assert STRAY in open_kinds(outcome_of(tmp_path / "other", body.replace("!=", "=="), **keys))


@pytest.mark.parametrize("reference", ["x[arange(n) < 5000]", "unique(arange(n) % 5000)"])
def test_a_size_that_cannot_be_followed_is_not_guessed(reference, tmp_path):
    outcome = outcome_of(tmp_path, "if g.x < n { y[g.x] = 1u; }", expect=f'{{y: "{reference}"}}')
    assert [(gap.kind, "give it a `shape`" in gap.why) for gap in outcome.proof["gaps"]] == [(STRAY, True)]


@pytest.mark.parametrize(
    ("keys", "least"),
    [
        ({}, [{"n": 4097}]),
        ({"shapes": "{n: {multiple_of: 10}}"}, [{"n": 4100}]),
        ({"where": "n % 7 == 3"}, [{"n": 4098}]),
        ({"shapes": "{n: {max: 4096}}"}, []),
        ({"where": "n * n < 1000000"}, []),
    ],
)
def test_the_least_size_that_the_config_allows_is_suggested(keys, least, tmp_path):
    outcome = outcome_of(tmp_path, "_ = tile[(n - 1u) / 64u];", suggests=True, **keys)
    assert (list(outcome.suggestions), open_kinds(outcome)) == (least, {STRAY} if least else set())


def test_windows_are_not_taken_to_keep_the_size_of_one_case(tmp_path):
    windows = '{x: {buffer: buf, size: 4 * n}, y: {buffer: buf, offset: "256 * cdiv(n, 64)", size: 4 * n}}'
    config = "shapes: {n: auto}\ninputs: {buf.x: [n]}\nparams: {n: n}\nexpect: {buf.y: buf.x}\n"
    config += f'passes: [{{dispatch: "cdiv(n, 64)", bind: {windows}}}]'
    kernel = KERNEL.replace("read>", "read_write>").replace("BODY", "if g.x < n { y[g.x % 4096u] = 1u; }")
    outcome = proof_of(only_check(write_project(tmp_path, one_check(config, kernel))), suggests=True)
    assert RACE in open_kinds(outcome) and {"n": 4097} in outcome.suggestions


def test_a_doubt_on_a_line_that_is_open_already_gets_its_size(tmp_path):
    assert {"n": 4097} in outcome_of(tmp_path, "_ = x[g.x + 1u] + tile[g.x / 64u];", suggests=True).suggestions


def test_the_size_at_which_a_dispatch_stops_growing_is_suggested(tmp_path):
    outcome = outcome_of(tmp_path, "if g.x < n { y[g.x] = 1u; }", suggests=True, dispatch="min(cdiv(n, 64), 256)")
    assert outcome.suggestions == ({"n": 16385},)


def test_sizes_whose_product_is_too_large_are_named_and_not_run(tmp_path):
    body = "if g.x < n { y[g.x] = x[min(g.x * all.y * 4u / 7u, n - 1u)]; }"
    outcome = outcome_of(tmp_path, body, suggests=True, shapes="{n: auto, m: auto}", dispatch="[cdiv(n, 64), m]")
    assert outcome.proof["untried"] and all(shape["n"] * shape["m"] < 2**28 for shape in outcome.suggestions)


def test_each_shader_that_the_sizes_choose_is_proved(tmp_path):
    keys = {"defaults": "{last: 64 if n > 100000 else 63}", "defines": "{LAST: last}"}
    outcome = outcome_of(tmp_path / "two", "_ = tile[min(t + 1u, LAST)];", suggests=True, **keys)
    assert outcome.suggestions == ({"n": 100001},)
    many = outcome_of(tmp_path / "many", "_ = tile[min(t, N)];", defines="{N: n}")
    assert open_kinds(many) == {RACE, STRAY}


def test_the_same_kernel_gets_the_same_answer_whatever_came_before(tmp_path):
    body = "y[(g.x * n) % (n + 7u)] = 1u;"
    first = outcome_of(tmp_path, body, suggests=True)
    outcome_of(tmp_path / "between", ROUNDS)
    assert outcome_of(tmp_path, body, suggests=True) == first


@pytest.mark.parametrize("check", builtin_config().checks, ids=lambda check: check.name)
def test_the_built_ins(check):
    assert proof_of(check).proof["gaps"] == ()


@pytest.mark.parametrize("name", FOLDERS)
def test_the_corpus(name):
    """Two read out of range under a `select`, and one indexes by an atomic."""
    expected = {"dot": {STRAY}, "matmul": {STRAY}, "row_sum": {RACE, STRAY}}.get(name, set())
    assert open_kinds(proof_of(only_check(FOLDERS[name] / "gpureport.yml"))) == expected


@pytest.mark.parametrize("title", [title for title, (_, fault) in FAULTS.items() if fault["kind"] in (RACE, STRAY)])
def test_no_fault_of_the_corpus_is_proved_absent(title, tmp_path):
    name, fault = FAULTS[title]
    files = {each: (FOLDERS[name] / each).read_text() for each in ("gpureport.yml", "kernel.wgsl")}
    check = only_check(write_project(tmp_path, with_fault(files, fault["old"], fault["new"])))
    assert any(gap.kind == fault["kind"] and gap.places for gap in proof_of(check).proof["gaps"])
