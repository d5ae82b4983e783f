"""Configs as people write them, and the messages for those that are wrong."""

import pytest
from sample_checks import elementwise

from gpureport.config.loader import load_config
from gpureport.errors import ConfigError
from gpureport.plan.cases import plan_cases
from gpureport.plan.digests import Digests
from gpureport.plan.scope import Scope, tolerance_figures

KERNEL = elementwise("v", "x").kernel
CONFIG = """checks:
  copy:
    wgsl: kernel.wgsl
    shapes: {n: [5, 64]}
    inputs: {x: [n]}
    params: {n: n}
    dispatch: [cdiv(n, 64)]
    expect: {y: x}
"""


def plan(path):
    return plan_cases(load_config(path))


def edited(old, new):
    assert old in CONFIG
    return CONFIG.replace(old, new)


def added(line):
    return f"{CONFIG}    {line}\n"


@pytest.mark.parametrize(
    ("config", "position", "words"),
    [
        ("", "1:1", "empty"),
        ("# nothing\n", "1:1", "empty"),
        ("- a\n", "1:1", "must be a mapping"),
        ("checks: {}\n", "1:9", "needs `checks`"),
        (edited("checks", "check"), "1:1", "did you mean 'checks'?"),
        (edited("dispatch", "dispach"), "7:5", "did you mean 'dispatch'?"),
        (edited("    wgsl", "\twgsl"), "3:1", "tab"),
        (added("inputs: {}"), "9:5", "duplicate key 'inputs': it is also on line 5"),
        (edited("{y: x}", "{y: maximum(x, 0)}"), "8:17", "comma"),
        (edited("{y: x}", "{y: sum(x, axis=-1)}"), "8:17", "comma"),
        (edited("{y: x}", "{y: x[0]}"), "8:18", "quotes"),
        (edited("{n: n}", "{n:n}"), "6:14", "space after the colon"),
        (edited("kernel.wgsl", "kernal.wgsl"), "3:11", "did you mean 'kernel.wgsl'?"),
        (edited("{y: x}", "{y: tnah(x)}"), "8:17", "did you mean 'tanh'?"),
        (edited("{y: x}", "{y: xx}"), "8:17", "did you mean 'x'?"),
        (edited("{y: x}", "{yy: x}"), "8:18", "did you mean 'y'?"),
        (edited("{x: [n]}", "{xs: [n]}").replace("y: x", "y: xs"), "5:14", "did you mean 'x'?"),
        (edited("    params: {n: n}\n", ""), "2:3", "the kernel uses 'n'"),
        (edited("{n: n}", "{n: n / 2}"), "6:14", "not whole"),
        (edited("{n: n}", "{n: -n}"), "6:14", "cannot hold -5"),
        (edited("cdiv(n, 64)", "n / 64"), "7:15", "divide with // or cdiv"),
        (edited("cdiv(n, 64)", "1, 1, 1, 1"), "7:15", "one to three"),
        (edited("cdiv(n, 64)", "n // 0"), "7:15", "zero"),
        (edited("[5, 64]", "[1,000]"), "4:20", "starts with a zero"),
        (edited("[5, 64]", "{min: 9, max: 11, multiple_of: 4}"), "4:17", "no size"),
        (edited("{n: [5, 64]}", "{n: 5, x: 1}"), "5:14", "both an input and a shape variable"),
        (edited("{x: [n]}", "{x: {shape: [n], range: [2, 1]}}"), "5:37", "[least, greatest]"),
        (edited("{x: [n]}", "{x: {shape: [n], dtype: f31}}"), "5:37", "did you mean 'f32'?"),
        (added("entry: mian"), "9:12", "did you mean 'main'?"),
        (added("overrides: {WIDTH: 1}"), "9:24", "no override 'WIDTH'"),
        (added("where: n > 100"), "9:12", "no shape meets"),
        (added("probes: [gaurd]"), "9:14", "did you mean 'guard'?"),
        (added("requires: [f61]"), "9:16", "unknown feature"),
        (added("tolerance: 1e-4"), "9:16", "{abs: 1e-4}"),
        (added("tolerance: {abs: -1}"), "9:22", "not negative"),
        (added("known: [{kind: race}]"), "9:13", "needs a `reason`"),
        (added("scratch: {tmp: TODO}"), "9:20", "unfinished"),
        (edited("copy", "softmax").replace("kernel.wgsl", ""), "2:3", "needs `wgsl`"),
        (edited("copy", "softmax").replace("    wgsl: kernel.wgsl\n", ""), "2:3", "needs `wgsl`"),
        (edited("wgsl: ", "wgsl:\xa0"), "4:11", "non-breaking space"),
        ("checks:\n  sofmax:\n", "2:3", "did you mean 'softmax'?"),
        ("timeout: soon\n" + CONFIG, "1:10", "must be a number"),
        ("seed: 2026-13-45\n" + CONFIG, "1:7", "whole number"),
        (CONFIG + "---\n" + CONFIG, "10:1", "second YAML document"),
        ("checks: &a [*a]\n", "1:13", "anchor"),
    ],
)
def test_bad_config_gets_a_located_cause(project, config, position, words):
    with pytest.raises(ConfigError) as raised:
        plan(project(config, KERNEL))
    assert f"gpureport.yml:{position}: " in str(raised.value)
    assert words in raised.value.cause


ALIAS_BOMB = "x-0: &a0 [1, 1]\n" + "".join(f"x-{i}: &a{i} [*a{i - 1}, *a{i - 1}]\n" for i in range(1, 40))
DEEP_ALIASES = "x-0: &a0 [1]\n" + "".join(f"x-{i}: &a{i} [*a{i - 1}]\n" for i in range(1, 2000))


@pytest.mark.parametrize(
    ("config", "words"),
    [
        (CONFIG + "#" * (5 << 20), "4 MiB"),
        ("checks: " + "[" * 3000 + "]" * 3000, "nested deeper|nesting depth"),
        (ALIAS_BOMB + CONFIG, "aliases expanded"),
        (DEEP_ALIASES + CONFIG, "nested deeper"),
        (edited("{y: x}", "{y: " + "x + " * 9000 + "x}"), "20,000 characters"),
        (edited("{y: x}", "{y: " + "-" * 1000 + "x}"), "nested deeper"),
        (edited("{n: n}", "{n: 9**9**9}"), "over the limit"),
        (edited("[5, 64]", "9**9**9"), "over the limit"),
        (edited("{n: n}", "{n: 1 << 10**12}"), "over the limit"),
        (edited("{n: n}", "{n: sum(arange(10**12))}"), "over the limit"),
        (
            edited("{n: [5, 64]}", "{n: 1, " + ", ".join(f"{v}: {list(range(100))}" for v in "abcd") + "}"),
            "100,000 cases",
        ),
        (edited("[5, 64]", "1e12"), "16 GiB"),
    ],
    ids=lambda value: value if len(value) < 30 else "config",
)
def test_runaway_config_is_refused(project, config, words):
    with pytest.raises(ConfigError, match=words) as raised:
        plan(project(config, KERNEL))
    assert raised.value.location


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    ],
)
def test_line_endings_and_byte_order_marks_change_nothing(project, encode):
    path = project(CONFIG, KERNEL)
    clean = Digests(load_config(path), plan(path)).of_config()
    path.write_bytes(encode(CONFIG))
    path.with_name("kernel.wgsl").write_bytes(encode(KERNEL.lstrip("\n")))
    assert Digests(load_config(path), plan(path)).of_config() == clean
    path.with_name("kernel.wgsl").write_text(KERNEL.replace("= v", "= -v"))
    assert Digests(load_config(path), plan(path)).of_config() != clean


def test_hash_covers_included_files(project):
    paths = (project(CONFIG, '#include "body.wgsl"', {"body.wgsl": body}) for body in (KERNEL, KERNEL + "const a = 1;"))
    assert len({Digests(load_config(path), plan(path)).of_config() for path in paths}) == 2


def test_text_that_is_not_utf8_names_its_line(project):
    path = project(CONFIG, KERNEL)
    path.write_bytes(CONFIG.replace("copy", "größe").encode("latin-1"))
    with pytest.raises(ConfigError, match=r":2:1: .*save it as UTF-8"):
        load_config(path)


def test_anchors_and_merge_keys(project):
    config = CONFIG.replace("copy:", "copy: &base") + "  other:\n    <<: *base\n    shapes: {n: 7}\n"
    assert [case.name for case in plan(project(config, KERNEL))] == ["copy[n=5]", "copy[n=64]", "other[n=7]"]


@pytest.mark.parametrize("spelling", ["1e-4", "1E-4", "1.0e-4", "0.0001", ".0001", "'1e-4'", "1 / 10_000"])
def test_every_spelling_of_a_number(project, spelling):
    (check,) = load_config(project(added(f"tolerance: {{abs: {spelling}}}"), KERNEL)).checks
    assert tolerance_figures(Scope(check, {"n": 5}), check.tolerance).abs == 1e-4


@pytest.mark.parametrize(
    "spelling",
    ["[cdiv(n, 2), min(n, 3, 4)]", "cdiv(n, 2), min(n, 3, 4)", "['cdiv(n, 2)', 3]", "\n      - cdiv(n, 2)\n      - 3"],
)
def test_every_spelling_of_a_list(project, spelling):
    (check,) = load_config(project(edited("[cdiv(n, 64)]", spelling), KERNEL)).checks
    assert Scope(check, {"n": 9}).integers(check.passes[0].dispatch) == [5, 3]


def test_shape_values_keep_their_types(project):
    shapes = "{n: 2 * half, half: [1e2, 0x10], on: no, flag: true, type: vec4<f32>, layout: row-major, scale: 0.5}"
    first, second = plan(project(edited("{n: [5, 64]}", shapes), KERNEL))
    assert first.shape == {
        "n": 200,
        "half": 100,
        "on": "no",
        "flag": True,
        "type": "vec4<f32>",
        "layout": "row-major",
        "scale": 0.5,
    }
    assert second.name == "copy[n=32,half=16,on=no,flag=true,type=vec4<f32>,layout=row-major,scale=0.5]"


def test_builtin_takes_the_users_shapes_and_name(project):
    config = "checks:\n  mine: {use: matmul, shapes: [{m: 37, k: 53, n: 29}], tolerance: {abs: 1e-4}}\n"
    (case,) = plan(project(config))
    assert (case.name, case.check.probes) == ("mine[m=37,k=53,n=29]", ())


def test_yaml_extension_is_found(project, monkeypatch):
    path = project(CONFIG, KERNEL)
    path.rename(path.with_suffix(".yaml"))
    monkeypatch.chdir(path.parent)
    assert [check.name for check in load_config().checks] == ["copy"]


@pytest.mark.parametrize("word", ["false", "False", "no", "OFF", "0", "0.0", "n", "none", "'false'", "''", "null"])
def test_word_for_no_turns_advisory_off(project, word):
    assert not load_config(project(added(f"advisory: {word}"), KERNEL)).checks[0].advisory


@pytest.mark.parametrize("reason", ["true", "no fix yet", "1"])
def test_any_other_advisory_is_a_reason(project, reason):
    assert load_config(project(added(f"advisory: {reason}"), KERNEL)).checks[0].advisory == reason


def test_a_family_is_named_in_any_letter_case(project):
    (check,) = load_config(project(added("values: [NonFinite, Masked]"), KERNEL)).checks
    assert set(check.values) == check.named_values == {"nonfinite", "masked"}


def test_layouts_that_differ_only_in_their_operators_are_both_run(project):
    shapes = "{n: 5, l: [{offset: n * 2}, {offset: n + 2}, {offset: n*2}]}"
    config = edited("{n: [5, 64]}", shapes).replace("{x: [n]}", "{x: {shape: [n], layout: l}}")
    cases = plan(project(config, KERNEL))
    assert [case.name for case in cases] == ["copy[n=5,l=offsetn_2]", "copy[n=5,l=offsetn_2_2]"]
    assert [layout.offset.text for layout in cases[0].check.layouts.values()] == ["n*2", "n + 2"]
