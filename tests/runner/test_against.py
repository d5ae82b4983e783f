"""--against and --reuse, for configs and for captures."""

import itertools
import json
import struct
from pathlib import Path

import numpy as np
import pytest
from sample_checks import TREE_SUM, elementwise, serial
from sanitized_checks import kernel

from gpureport.cli.main import main
from gpureport.config.loader import load_base, load_config
from gpureport.plan.accepted import with_accepted
from gpureport.plan.cases import plan_cases
from gpureport.plan.digests import Digests
from gpureport.report import changes, files, junit, markdown, page, sarif
from gpureport.results.identity import label_of
from gpureport.results.merge import MergeInput, merge
from gpureport.runner.against import pairing
from gpureport.runner.options import Options
from gpureport.runner.suite import Suite


def with_no_formula(sample, shape="n"):
    return sample.with_keys(expect=None, outputs={"y": [shape]}, values=["uniform"])


TWICE = with_no_formula(elementwise("2.0 * v", ""))
THRICE = TWICE.edited("2.0", "3.0")
SQUARE = with_no_formula(elementwise("v * v", ""))
SUM = with_no_formula(TREE_SUM, 1)
RACY = kernel("y[g.x] = y[(g.x + 1u) % n] * 2u;", None, n=128, inputs={"x": ["n"], "y": ["n"]}, outputs=["y"])


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folders = (Path(f"side{number}") for number in itertools.count())

    def write(**samples):
        (folder := next(folders)).mkdir()
        for name, sample in samples.items():
            (folder / f"{name}.wgsl").write_text(sample.kernel)
        checks = {name: {"wgsl": f"{name}.wgsl", **sample.keys} for name, sample in samples.items()}
        (folder / "gpureport.yml").write_text(json.dumps({"checks": checks}))
        return folder

    return write


@pytest.fixture
def run(pool_elsewhere):
    def run(head, base=None, **options):
        earlier, out = files.earlier_reports(None, base, None), head / "gpureport-results"
        options = Options(use=["lavapipe"], against=base and load_base(base), earlier=earlier, out=out, **options)
        report = Suite(with_accepted(load_config(head / "gpureport.yml")), options, pool_elsewhere).run()
        files.write_reports(report, out)
        return files.read_report(out / "report.json")

    return run


def said(report):
    lines = {}
    for label, text in changes.lines(report):
        lines.setdefault(label, []).append(label_of(text))
    return lines


def kinds(report):
    return {(label_of(case.kernel or case.check), case.kind) for case in report.cases if case.is_red}


def test_a_changed_result_is_red_at_the_edited_line_and_every_report_leads_with_it(write, run):
    base = write(a=TWICE, b=SQUARE, gone=SUM)
    report = run(write(a=THRICE, b=SQUARE, fresh=with_no_formula(serial("y[0] = x[0];", ""), 1)), base)
    assert kinds(report) == {("a", "changed")}
    assert [each.text.strip() for each in report.cases[0].finding.places] == ["y[i] = 3.0 * v;"]
    assert f"--against {base}/gpureport.yml" in report.cases[0].rerun
    assert (said(report)["No counterpart"], said(report)["Removed"]) == (["fresh"], ["gone"])
    for render in (markdown.render, page.render, junit.render, sarif.render):
        assert b"0 new, 1 changed, 0 fixed" in render(report)
    summary = markdown.render(report)
    assert summary.index(b"Changed: a") < summary.index(b"| Check")


def test_a_rewrite_with_another_order_of_sums_and_another_launch_is_the_same(write, run):
    loop = "var sum = 0.0;\nfor (var i = 0u; i < n; i++) { sum += x[i]; }\ny[0] = sum;"
    wide = TWICE.edited("(64)", "(128)").edited("2.0 * v", "v + v").with_keys(dispatch="cdiv(n, 128)")
    report = run(write(sum=SUM, a=wide), write(sum=with_no_formula(serial(loop, "", sizes=(3, 200)), 1), a=TWICE))
    assert report.passed and all(case.is_compared and not case.warnings for case in report.cases)


def test_params_are_data_and_a_dispatch_is_not(write, run):
    top = "@group(0) @binding(3) var<uniform> a: f32;"
    scaled = with_no_formula(elementwise("a * v", "", extra=top)).with_keys(params={"n": "n", "a": 2})
    assert run(write(k=scaled.edited("a * v", "v * a").with_keys(params={"n": "n", "a": 3})), write(k=scaled)).passed
    in_place = TWICE.with_keys(inputs={"x": ["n"], "y": ["n"]})
    assert kinds(run(write(k=in_place.with_keys(dispatch=1)), write(k=in_place))) == {("k", "changed")}


def test_a_shape_that_the_base_was_not_meant_for_is_not_compared(write, run):
    whole = TWICE.edited("2.0 * v", "select(0.0, 2.0 * v, n % 4u == 0u)")
    report = run(write(k=TWICE), write(k=whole.with_keys(shapes={"n": {"multiple_of": 4, "max": 200}})))
    assert report.passed and said(report)["Edited"] == ["k: compared in 1 of 2 cases, with the same result"]


def test_a_renamed_check_has_its_counterpart(write, run):
    assert kinds(run(write(new=THRICE, sum=SUM), write(sum=SUM, old=TWICE))) == {("new", "changed")}


def test_a_fix_is_told_as_fixed_and_a_new_fault_before_an_old_one(write, run):
    right, unsafe = elementwise("2.0 * v", "2 * x"), SUM.edited("workgroupBarrier(); // loaded", "")
    base = write(old=RACY, wrong=right.edited("2.0", "3.0"), unsafe=unsafe, new=SUM)
    report = run(write(old=RACY, wrong=right, unsafe=SUM, new=unsafe), base)
    assert kinds(report) == {("old", "race"), ("new", "race")}
    assert [each.partition(" on ")[0] for each in said(report)["Fixed"]] == ["wrong: mismatch", "unsafe: race"]
    assert [each.partition(" at ")[0] for each in said(report)["New"]] == ["new: race on 'terms'"]
    summary = markdown.render(report).decode()
    assert summary.index("new: race (") < summary.index("old: race (1 case on lavapipe, as in the base)")


def test_an_accepted_race_neither_causes_a_change_nor_hides_one(write, run):
    base = write(k=RACY.edited("* 2u;", "* 2u; // gpureport: accept race (meant)"))
    same, other = (RACY.edited("* 2u;", f"{text}; // gpureport: accept race (meant)") for text in ("<< 1u", "* 3u"))
    assert run(write(k=same), base).passed
    assert kinds(run(write(k=other), base)) == {("k", "changed")}


def test_an_accepted_change_covers_no_later_one(write, run):
    base, head = write(k=TWICE), write(k=THRICE)
    run(head, base)
    assert main(["accept", "--reason", "three it is"]) == 0
    assert run(head, base, strict=True).passed
    assert not run(write(k=THRICE.edited("i >= n", "n <= i").edited("x[i]", "x[0]")), base).passed
    assert (run(head).stale, len(run(head, head).stale)) == ((), 1)


def test_what_passed_and_is_unchanged_is_reused_and_nothing_else(write, run):
    sides = {"same": TWICE, "moved": SQUARE, "racy": RACY, "edited": SUM, "more": TWICE.edited("2.0", "5.0")}
    run(base := write(**sides))
    sides |= {"moved": SQUARE.edited("let v", "\n// why\nlet v"), "edited": SUM.edited("/= 2u", ">>= 1u")}
    head = write(**sides | {"more": sides["more"].with_keys(values=["uniform", "huge"])})
    report = run(head, base)
    assert {case.check for case in report.cases if case.is_reused} == {"same", "moved"}
    assert kinds(report) == {("racy", "race")} and "4 of 9 cases were not checked again" in report.notes[0]
    assert not any(case.is_reused for case in run(head, base, seed=1).cases)


def test_a_reused_warning_is_told_at_our_file_and_by_our_acceptances(write, run):
    line = "y[g.x] = select(0u, x[g.x + 1u], g.x + 1u < n);"
    padded = kernel(line, None, n=128, outputs={"y": ["n"]}, values=["uniform"])
    run(base := write(k=padded), strict=True)
    (case,) = run(head := write(k=padded), base).cases
    assert (case.is_reused, case.status, case.warnings[0].places[0].file) == (True, "passed", f"{head}/k.wgsl")
    assert not run(head, base, strict=True).passed
    main(["accept", "--reason", "meant"])
    assert run(head, base, strict=True).cases[0].accepted
    (moved,) = run(write(k=padded.edited(line, f"\n{line}")), base).cases
    assert not moved.is_reused and moved.accepted[0].places[0].line == case.warnings[0].places[0].line + 1


def test_one_entry_point_of_a_module_is_checked_again_alone_and_dead_code_counts_for_all(write, run):
    module = kernel("y[g.x] = x[g.x];", "x", "ENTRY other { y[g.x] = x[g.x] + 0u * n; }", n=128, values=["uniform"])

    def side(sample):
        return write(a=sample.with_keys(entry="main"), b=sample.with_keys(entry="other"))

    run(base := side(module))
    assert [case.is_reused for case in run(side(module.edited("0u * n", "n - n")), base).cases] == [True, False]
    dead = module.edited(
        "@compute @workgroup_size(64) fn other", "fn f() { oops(); }\n@compute @workgroup_size(64) fn other"
    )
    assert not run(side(dead), base).passed


def test_shards_merge_into_the_same_comparison(write, run):
    base, head = write(a=TWICE, b=RACY), write(a=THRICE, b=RACY.edited("(g.x + 1u) % n", "g.x"))
    shards = [MergeInput(str(index), run(head, base, shard=(index, 2))) for index in (1, 2)]
    assert changes.headline(merge(shards)) == changes.headline(run(head, base))
    assert "1 fixed" in changes.headline(merge(shards))


def in_passes(folder, *names, **keys):
    for name, sign in (("add", "+"), ("mul", "*")):
        (folder / f"{name}.wgsl").write_text(kernel(f"y[g.x] = y[g.x] {sign} (x[g.x] + 0u * n);", None).kernel)
    check = {"inputs": {"x": [64], "y": [64]}, "params": {"n": 64}, "outputs": ["y"], "values": ["uniform"], **keys}
    check["passes"] = [{"wgsl": f"{name}.wgsl", "dispatch": 1} for name in names]
    (folder / "gpureport.yml").write_text(json.dumps({"checks": {"k": check}}))
    return folder


def test_the_order_of_passes_is_code(write, run):
    assert run(base := in_passes(write(), "add", "mul", "add")).passed
    for names in (["add", "mul", "mul"], ["mul", "add", "add"]):
        assert kinds(run(in_passes(write(), *names), base)) == {("k", "changed")}


def test_a_reused_case_reads_the_comments_of_its_shader_afresh(write, run):
    def side(comment):
        line = f"y[g.x] = select(0u, x[g.x + 1u], g.x + 1u < n); // gpureport: accept {comment}"
        return write(k=kernel(line, None, n=128, outputs={"y": ["n"]}, values=["uniform"]))

    run(base := side("out-of-bounds (meant)"), strict=True)
    report = run(side("out-of-bounds (meant)"), base, strict=True)
    assert report.passed and report.cases[0].is_reused
    assert kinds(run(side("out-of-bounds"), base)) == {("k", "compile")}


def test_a_racy_variable_under_another_name_is_not_a_fix(write, run):
    def side(name, factor):
        body = f"{name} = g.x; // gpureport: accept race (meant)\ny[g.x] = {factor} * x[g.x] + 0u * n;"
        return write(k=kernel(body, None, f"var<workgroup> {name}: u32;", n=128, outputs={"y": ["n"]}))

    report = run(side("last", "3u"), side("any_one", "2u"), quick=True)
    assert kinds(report) == {("k", "changed")} and "Fixed" not in said(report)


def test_merged_shards_tell_their_reuse_once(write, run):
    run(base := write(a=TWICE, b=SQUARE), quick=True)
    shards = [run(write(a=TWICE, b=SQUARE), base, shard=(index, 2), quick=True) for index in (1, 2)]
    (note,) = merge([MergeInput(each.shard, each) for each in shards]).notes
    assert note.startswith("4 of 4 cases were not checked again")


def test_a_folder_to_reuse_that_has_no_report_is_named(write):
    assert main(["-c", f"{write(k=TWICE)}/gpureport.yml", "--quick", "--jobs", "1", "--reuse", "nowhere"]) == 0
    assert "nowhere has no report.json" in files.read_report(Path("gpureport-results/report.json")).notes[0]


def test_many_renamed_and_edited_kernels_are_paired_without_weighing_every_pair(write):
    def subjects(prefix, term, numbers):
        samples = {f"{prefix}{at}": TWICE.edited("2.0 * v", f"{at}.5 * v + {term}") for at in numbers}
        config = load_config(write(**samples) / "gpureport.yml")
        return pairing.subjects_of(cases := plan_cases(config), Digests(config, cases))

    ours, theirs = subjects("new", "1.0", range(60)), subjects("old", "2.0", reversed(range(60)))
    assert [one.name[3:] == other.name[3:] for one, other in pairing.counterparts(ours, theirs).items()] == [True] * 60
    assert len(set(pairing._likely_pairs(ours, theirs))) < 60 * 25


def test_an_accepted_change_holds_for_one_launch_and_one_base(write, run):
    twice, thrice = (each.with_keys(inputs={"x": ["n"], "y": ["n"]}) for each in (TWICE, THRICE))
    run(head := write(k=thrice), base := write(k=twice), quick=True)
    main(["accept", "--reason", "three it is"])
    assert run(head, base, quick=True).passed
    assert not run(write(k=thrice.with_keys(dispatch=1)), base, quick=True).passed
    assert not run(head, write(k=twice.edited("2.0", "4.0")), quick=True).passed


def test_an_accepted_change_to_a_shader_from_a_hook_covers_no_later_one(write, run):
    def side(factor):
        folder = write(k=TWICE.with_keys(wgsl={"python": "hook.py:shader"}))
        (folder / "hook.py").write_text(f"def shader():\n    return {TWICE.edited('2.0', factor).kernel!r}")
        return folder

    run(side("3.0"), base := side("2.0"), quick=True)
    main(["accept", "--reason", "three it is"])
    assert [run(side(factor), base, quick=True).passed for factor in ("3.0", "4.0")] == [True, False]


def test_an_input_that_is_now_written_is_a_change_and_one_accept_is_enough(write, run):
    base = TWICE.edited("var<storage, read> x", "var<storage, read_write> x")
    base, head = write(k=base), write(k=base.edited("2.0 * v;", "2.0 * v; x[i] = 0.0;"))
    assert {each.kind for each in run(head, base, quick=True).cases[0].findings} == {"input-changed", "changed"}
    main(["accept", "--reason", "it clears x"])
    assert run(head, base, quick=True, strict=True).passed


def test_an_edited_kernel_with_no_shape_in_common_is_unjudged(write, run):
    head, base = write(k=THRICE.with_keys(shapes={"n": [256]})), write(k=TWICE.with_keys(shapes={"n": [128]}))
    assert kinds(run(head, base, quick=True, strict=True)) == {("k", "unjudged")}


def test_a_check_whose_output_was_renamed_is_compared(write, run):
    def side(sample):
        return write(k=sample.edited(" y:", " out:").edited("y[i]", "out[i]").with_keys(outputs={"out": ["n"]}))

    assert run(side(TWICE), base := write(k=TWICE), quick=True, strict=True).passed
    assert kinds(run(side(THRICE), base, quick=True)) == {("k", "changed")}


STEP = """
struct P { gain: f32, time: f32 }
@group(0) @binding(0) var<storage> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@group(0) @binding(2) var<uniform> p: P;
@compute @workgroup_size(16) fn main(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= arrayLength(&y)) { return; }
    y[id.x] = x[id.x] * p.gain + p.time;
}"""


@pytest.fixture
def captured(tmp_path, monkeypatch):
    """From a recording that has each dispatch's data, so that no program has to run."""
    monkeypatch.chdir(tmp_path)
    folders = (Path(f"capture{number}") for number in itertools.count())

    def captured(*codes, n=64, seed=0, per_group=16, order=(0, 1, 2), params=None, labels=()):
        parts = [{"record": "start", "format": 1}]
        for number, code in enumerate(codes):
            x = np.random.default_rng(seed).random(n, "f4").tobytes()
            contents, bindings = bytes(16), []
            buffers = [x, bytes(len(x)), params or struct.pack("4f", 2, seed, 0, 0)]
            for index, held in enumerate(buffers[at] for at in order):
                where = {"group": 0, "binding": index, "kind": "buffer", "buffer": index}
                bindings.append(where | {"at": len(contents), "size": len(held)})
                contents += held
            parts += [{"record": "shader", "id": number, "bytes": len(code)}, code.encode()]
            groups = [n // per_group, 1, 1]
            parts += [{"record": "dispatch", "id": number, "shader": number, "groups": groups, "bindings": bindings}]
            parts[-1]["labels"] = labels[number : number + 1]
            parts += [{"record": "contents", "id": number, "bytes": len(contents)}, contents]
        Path("saved").write_bytes(b"".join(p if isinstance(p, bytes) else f"{json.dumps(p)}\n".encode() for p in parts))
        folder = next(folders)
        assert main(["capture", "-o", str(folder), "--from", "saved"]) == 0
        return folder

    return captured


VECTORS = STEP.replace("array<f32>", "array<vec4f>")
REWRITES = {
    "other words": (STEP.replace("x[id.x] * p.gain + p.time", "fma(p.gain, x[id.x], p.time)"), 16),
    "other names": (
        STEP.replace("x:", "source:")
        .replace(" x[", " source[")
        .replace("y[", "out[")
        .replace("y:", "out:")
        .replace("&y", "&out"),
        16,
    ),
    "wider workgroups": (STEP.replace("(16)", "(32)"), 32),
    "vectors": (VECTORS, 64),
    "one more param": (STEP.replace("time: f32", "time: f32, bias: f32").replace("p.time;", "p.time + p.bias;"), 16),
}


@pytest.mark.parametrize("name", REWRITES)
@pytest.mark.parametrize("seed", [0, 1])
def test_a_captured_rewrite_is_compared_on_the_new_data(captured, run, name, seed):
    base, (code, per_group) = captured(STEP), REWRITES[name]
    (case,) = run(captured(code, seed=seed, per_group=per_group), base, quick=True).cases
    assert (case.status, case.is_compared, case.warnings) == ("passed", True, ())
    wrong = code.replace("p.gain", "(p.gain * 1.01)")
    assert kinds(run(captured(wrong, seed=seed, per_group=per_group), base, quick=True)) == {("main", "changed")}


def test_a_capture_at_another_size_is_compared_unless_the_size_is_in_the_text(captured, run):
    assert not run(captured(STEP.replace("+ p.time", "- p.time"), n=128, seed=1), captured(STEP), quick=True).passed
    small, large = (captured(STEP.replace("arrayLength(&y)", f"{n}u"), n=n) for n in (64, 128))
    report = run(large, small, quick=True)
    assert report.passed and [each.kind for each in report.cases[0].warnings] == ["changed"]


def test_too_few_workgroups_for_the_same_text_and_data_are_a_change(captured, run):
    assert kinds(run(captured(STEP, per_group=32), captured(STEP), quick=True)) == {("main", "changed")}


def test_kernels_with_no_label_find_their_own_counterparts_in_any_order(captured, run):
    variants = [STEP.replace("x[id.x] *", f"{name}(x[id.x]) *") for name in ("sin", "cos", "exp")]
    edited = [each.replace("if (id.x >= arrayLength(&y))", "if (arrayLength(&y) <= id.x)") for each in variants]
    report = run(captured(*reversed(edited)), captured(*variants), quick=True)
    assert report.passed and all(case.is_compared for case in report.cases)


def edited(code, *pairs):
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        assert old in code
        code = code.replace(old, new)
    return code


BOTH = STEP.replace("var<storage> x", "var<storage, read_write> x")
CLEARS = edited(BOTH, "p.time;", "p.time; x[id.x] = 0.0;")
SWAPPED = edited(BOTH, "(0) var", "(9) var", "(1) var", "(0) var", "(9) var", "(1) var")
TURNED = edited(STEP, "gain: f32, time: f32", "time: f32, gain: f32")
COUNTED = edited(STEP, "time: f32", "time: u32", "p.time", "f32(p.time)")
PAIRS = edited(
    STEP,
    "array<f32>",
    "array<Q>",
    "struct P",
    "struct Q { u: f32, v: f32 } struct P",
    "id.x] ",
    "id.x].u ",
    "p.time;",
    "x[id.x].v;",
)
RENAMED_PAIRS = edited(PAIRS, "u:", "s:", ".u", ".s", "v:", "t:", ".v", ".t")
TURNED_PAIRS = edited(PAIRS, "u: f32, v: f32", "v: f32, u: f32")
EDITS = {  # the base's code, ours, how ours is captured, and what comes of it under --strict
    "a write is gone": (CLEARS, BOTH, {}, "changed"),
    "a write is new": (BOTH, CLEARS, {"seed": 1}, "changed"),
    "bindings move, and the program does not": (BOTH, SWAPPED, {}, "changed"),
    "bindings move with the program": (BOTH, SWAPPED, {"order": (1, 0, 2)}, None),
    "buffers are renamed and rebound": (
        BOTH,
        edited(SWAPPED, " x:", " a:", " x[", " a[", "y:", "b:", "y[", "b[", "&y", "&b"),
        {"order": (1, 0, 2), "seed": 1},
        None,
    ),
    "params move, and the program does not": (STEP, TURNED, {}, "changed"),
    "params move with the program": (STEP, TURNED, {"params": struct.pack("4f", 0.5, 2, 0, 0)}, None),
    "params move, and all are new": (STEP, TURNED, {"params": struct.pack("4f", 5, 7, 0, 0)}, "unjudged"),
    "params of two types move": (
        COUNTED,
        edited(COUNTED, "gain: f32, time: u32", "time: u32, gain: f32"),
        {},
        "changed",
    ),
    "one param is renamed": (STEP, edited(STEP, "time", "now"), {"seed": 1}, None),
    "fields are renamed": (PAIRS, RENAMED_PAIRS, {"seed": 1}, None),
    "fields are renamed, with a slip": (PAIRS, edited(RENAMED_PAIRS, "+ x", "- x"), {"seed": 1}, "changed"),
    "fields move, on other data": (PAIRS, TURNED_PAIRS, {"seed": 1}, "unjudged"),
    "too few workgroups on other data": (STEP, STEP, {"seed": 1, "per_group": 32}, "changed"),
    "too few workgroups with an edit": (STEP, REWRITES["other words"][0], {"seed": 1, "per_group": 32}, "changed"),
    "fewer workgroups with another count": (
        COUNTED,
        COUNTED,
        {"params": struct.pack("f3I", 2, 5, 0, 0), "per_group": 32},
        "unjudged",
    ),
}


@pytest.mark.parametrize("name", EDITS)
def test_a_captured_edit_is_changed_the_same_or_unjudged(captured, run, name):
    before, after, how, kind = EDITS[name]
    (case,) = run(captured(after, **how), captured(before), quick=True, strict=True).cases
    assert (case.kind, case.is_compared) == (kind, kind != "unjudged"), case.message


def test_an_output_that_only_one_side_binds_is_not_passed_over(captured, run):
    fills = edited(BOTH, "x[id.x] * ", "")
    clears = edited(fills, "p.time;", "p.time; x[id.x] = 0.0;")
    for head, base in itertools.permutations([captured(fills), captured(clears)]):
        (warning,) = (report := run(head, base, quick=True)).cases[0].warnings
        assert warning.message.endswith("has the output 'x'") and "same result" not in said(report)["Edited"][0]


def test_a_label_comes_before_the_text(captured, run):
    add, sub, labels = STEP, edited(STEP, "+ p.time", "- p.time"), ["add", "sub"]
    base = captured(add, sub, labels=labels, seed=1)
    assert kinds(run(captured(sub, add, labels=labels, seed=1), base, quick=True)) == {(x, "changed") for x in labels}
    assert kinds(run(captured(add, add, labels=labels, seed=1), base, quick=True)) == {("sub", "changed")}


def test_kernels_that_share_their_code_keep_their_own_names(captured):
    sides = captured(STEP, STEP, labels=["encode", "decode"]), captured(STEP, labels=["decode"])
    both, alone = ([each.name for each in load_base(side).checks] for side in sides)
    assert list(map(label_of, both)) == ["encode", "decode"] and both[1:] == alone
