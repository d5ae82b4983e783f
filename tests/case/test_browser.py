"""The browser probe and `gpureport lint`, on real Dawn."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from sample_checks import TREE_SUM, elementwise, outcomes

import gpureport
from gpureport.cli.main import main
from gpureport.config.loader import load_config
from gpureport.config.model import Hook
from gpureport.engines.tint import refusal_of
from gpureport.plan.kernels import load_source
from gpureport.plan.scope import Scope
from gpureport.plan.sweeps import expand_shapes
from gpureport.wgsl.source import Source

PACKAGE = Path(gpureport.__file__).parent
DOUBLE = elementwise("2.0 * v", "2 * x").with_keys(shapes={"n": 70})
TOO_LARGE = DOUBLE.edited("2.0 * v", "2.0 * max(v, -3.4028235e38)")


def line_of(sample, text):
    return next(number for number, line in enumerate(sample.kernel.split("\n"), 1) if text in line)


@pytest.mark.parametrize(
    ("statement", "explanation"),
    [
        ("let m = max(v, -3.4028235e38);", "cannot be represented as 'f32'"),
        ("let m = i < 9u && i > 0u || i == 3u;", "requires parenthesis"),
        ("let m = bitcast<f32>(0xff800000u);", "-inf"),
        ("workgroupBarrier();", "uniform control flow"),
    ],
)
def test_what_only_wgpu_accepts_is_red_at_its_line(run_sample, statement, explanation):
    sample = DOUBLE.edited("    y[i] =", f"    {statement}\n    y[i] =")
    (case,) = run_sample(sample).cases
    assert (case.status, case.kind, case.finding.probe) == ("failed", "portability", "browser")
    assert explanation in case.message
    assert (case.finding.places[0].line, case.finding.places[0].role) == (line_of(sample, statement), "refused here")
    assert outcomes(run_sample(sample.with_keys(probes=["guard"]))) == {("passed", None)}


def test_right_kernel_is_clean_and_lists_the_probe(run_sample):
    for case in run_sample(TREE_SUM).cases:
        assert (case.status, case.warnings) == ("passed", ())
        assert "browser" in case.probes


@pytest.mark.parametrize(
    ("sample", "excuse"),
    [
        (TOO_LARGE.with_keys(limits="adapter"), "limits: adapter"),
        (DOUBLE.edited("let i = id.x;", "let i = id.x; var k: f64 = 2.0;"), "f64"),
        (DOUBLE.edited("2.0 * v", "f32(2.0lf * f64(v))"), "f64"),
        (DOUBLE.edited("2.0 * v", "f32(u64(i) % 1lu + 2lu) * v"), "64-bit integers"),
        (DOUBLE.edited("let i = id.x;", "let i = id.x + (subgroupAdd(1u) >> 10u);"), "no `enable subgroups;`"),
    ],
)
def test_shader_that_is_not_for_browsers_gets_a_warning(run_sample, sample, excuse):
    report = run_sample(sample)
    ((warning,),) = [case.warnings for case in report.cases]
    assert report.passed
    assert warning.kind == "portability"
    assert excuse in warning.message
    strict = run_sample(sample, strict=True)
    assert outcomes(strict) == {("failed", "portability")}
    assert strict.cases[0].rerun.endswith("--strict")


@pytest.mark.parametrize(
    "extra",
    [
        "// f64, subgroupAdd",
        "struct S { f64: f32 }",
        "fn subgroupSum() {}",
        "const u64 = 1;",
        "fn f(i: u32) -> u32 { let i64 = i * 64u; return i64 + 1u; }",
    ],
)
def test_a_native_word_is_no_excuse(run_sample, extra):
    assert outcomes(run_sample(TOO_LARGE.edited("@compute", f"{extra}\n@compute"))) == {("failed", "portability")}


def test_refusal_in_an_included_file_and_one_variant(project, run_config):
    kernel = '#include "lib.wgsl"\n' + DOUBLE.edited("2.0 * v", "2.0 * max(v, LOW)").kernel
    library = "// é\n#if WIDE\nconst LOW: f32 = -3.4028235e38;\n#else\nconst LOW: f32 = -3.0e38;\n#endif\n"
    config = DOUBLE.with_keys(shapes={"n": 70, "wide": [0, 1]}, defines={"WIDE": "wide"}).config
    narrow, wide = run_config(project(config, kernel, {"lib.wgsl": library})).cases
    assert (narrow.status, wide.kind) == ("passed", "portability")
    assert (Path(wide.finding.places[0].file).name, wide.finding.places[0].line) == ("lib.wgsl", 3)


def test_places_count_characters_and_an_editor_s_lines():
    (place,) = refusal_of(Source.of("// a\u2028const a = 1;\n/* é😀 */ const b = c;", "k.wgsl")).places
    assert (place.line, place.column) == (2, 20)


@pytest.mark.parametrize(("tolerated", "left"), [("portability", "mismatch"), ("mismatch", "portability")])
def test_tolerating_one_fault_does_not_hide_the_other(run_sample, tolerated, left):
    both = TOO_LARGE.with_keys(expect={"y": "3 * x"}, known=[{"kind": tolerated, "reason": "later"}])
    assert outcomes(run_sample(both)) == {("failed", left)}


def test_a_case_that_the_adapter_skips_is_still_compiled(run_sample):
    assert outcomes(run_sample(TOO_LARGE.with_keys(requires=["i64-atomics", "f32-atomics"]))) == {
        ("failed", "portability")
    }


def test_without_dawn_the_probe_is_not_applied_and_lint_refuses(project, tmp_path):
    config = project(TOO_LARGE.config, TOO_LARGE.kernel, {"absent/wgpudawn.py": "raise ImportError('no wheel')"})
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path / "absent"), str(PACKAGE.parent)])}

    def run(*arguments):
        command = [sys.executable, "-m", "gpureport", *arguments]
        return subprocess.run(command, cwd=config.parent, env=environment, capture_output=True, text=True)

    assert run().returncode == 0
    assert "Probe browser not applied to k" in (tmp_path / "gpureport-results/summary.md").read_text()
    assert run("lint", "kernel.wgsl").returncode == 2


OWN_CONFIGS = [None, *PACKAGE.glob("*/*/*.yml"), *(PACKAGE.parent / "examples").glob("*/gpureport.yml")]


@pytest.mark.parametrize("path", OWN_CONFIGS, ids=lambda path: path.parent.name if path else "built-in")
def test_chrome_compiles_every_variant_of_our_own_shaders(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sources = [
        load_source(Scope(check, shape), wgsl)
        for check in load_config(path).checks
        for shape in expand_shapes(check, (*check.sweeps, *(check.bench.sweeps if check.bench else ())))
        for wgsl in ([check.wgsl] if isinstance(check.passes, Hook) else [step.wgsl for step in check.passes])
    ]
    assert sources
    assert [refusal for source in sources if (refusal := refusal_of(source))] == []


@pytest.fixture
def lint(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VK_DRIVER_FILES", str(tmp_path / "none.json"))

    def run(kernel, *arguments):
        Path("k.wgsl").write_text(kernel, encoding="utf-8")
        return main(["lint", "k.wgsl", *arguments]), "".join(capsys.readouterr())

    return run


def test_lint_passes_a_right_shader_and_locates_a_refusal(lint):
    assert lint(DOUBLE.kernel)[0] == 0
    code, output = lint(TOO_LARGE.kernel)
    assert code == 1
    assert f"k.wgsl:{line_of(TOO_LARGE, '3.40')}:" in output


def test_lint_holds_each_variant_to_the_limits_beside_textures(lint):
    Path("lib").mkdir()
    Path("lib/tile.wgsl").write_text("var<workgroup> tile: array<f32, COUNT>;")
    kernel = """#include "tile.wgsl"
        @group(0) @binding(0) var image: texture_2d<f32>;
        @compute @workgroup_size(64) fn main() { tile[0] = textureLoad(image, vec2(0), 0).x; }"""
    assert lint(kernel, "-I", "lib", "-D", "COUNT=4096")[0] == 0
    code, output = lint(kernel, "-I", "lib", "-D", "COUNT=4100")
    assert code == 1
    assert "lib/tile.wgsl:1:" in output
    assert "max_compute_workgroup_storage_size" in output


@pytest.mark.parametrize("value", ["-1", "0.5"])
def test_lint_takes_a_signed_or_fractional_define_as_a_number(lint, value):
    kernel = "{% if X < 1 %}const c = {{ X }};{% endif %} @compute @workgroup_size(1) fn main() { _ = c; }"
    assert lint(kernel, "-D", f"X={value}")[0] == 0


def test_lint_says_what_it_could_not_check(lint):
    code, output = lint("override N: u32; @compute @workgroup_size(N) fn main() {}")
    assert code == 0
    assert "were not checked" in output
    assert "fits" not in output
    assert lint("", "absent.wgsl")[0] == 2


def test_lint_locates_an_error_that_tint_gives_with_no_file(lint):
    code, output = lint("\n@group(0) @binding(0) var image: texture_storage_2d<r32uint, atomic>;")
    assert code == 1
    assert "k.wgsl:2:" in output
