"""entrypoint.py on lavapipe, with the variables that a runner sets."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from gpureport.github.inputs import variable_of
from gpureport.github.runner import RUNNER_VARIABLES

ENTRYPOINT = Path(__file__).parents[2] / "entrypoint.py"
PROGRAM = shlex.join([sys.executable, str(ENTRYPOINT.parent / "examples/capture/simulate.py")])


@dataclass
class Step:
    code: int
    log: str
    outputs: dict[str, str]
    summary: str

    @property
    def annotations(self):
        return [line for line in self.log.splitlines() if line.startswith("::")]


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parent / "action", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    for name in RUNNER_VARIABLES:
        monkeypatch.delenv(name, raising=False)


def start(*arguments, **inputs):
    files = {"GITHUB_OUTPUT": "outputs.txt", "GITHUB_STEP_SUMMARY": "step.md"}
    for file in files.values():
        Path(file).write_text("")
    variables = {variable_of(name): value for name, value in {"adapter": "software", **inputs}.items()}
    return subprocess.Popen(
        [sys.executable, ENTRYPOINT, *arguments],
        env={**os.environ, **files, **variables},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(process):
    log = process.communicate()[0]
    outputs = dict(line.split("=", 1) for line in Path("outputs.txt").read_text().splitlines())
    return Step(process.returncode, log, outputs, Path("step.md").read_text(encoding="utf-8"))


def run(*arguments, **inputs):
    return finish(start(*arguments, **inputs))


def use_hook(source):
    Path("reference.py").write_text(source)
    return "hook.yml"


def test_a_green_run_publishes_its_reports():
    step = run(config="green.yml", out="my results", seed="7", machine="mine", jobs="1", timeout="50", quick="true")
    assert (step.code, step.outputs["verdict"], step.outputs["passed"], step.annotations) == (0, "passed", "4", [])
    assert all(Path(path).exists() for name, path in step.outputs.items() if name.endswith("-path"))
    assert step.summary == Path("my results/summary.md").read_text(encoding="utf-8")
    report = json.loads(Path(step.outputs["json-path"]).read_bytes())
    assert (report["seed"], report["machine"], report["quick"]) == (7, "mine", True)


@pytest.mark.parametrize(("fail_on_error", "code"), [("", 1), ("false", 0)])
def test_a_red_run_annotates_each_finding_once(fail_on_error, code):
    step = run(config="red.yml", fail_on_error=fail_on_error)
    assert step.code == code, step.log
    assert [step.outputs[name] for name in ("verdict", "passed", "failed", "errors")] == ["failed", "4", "4", "1"]
    assert len(step.annotations) == 2
    assert any(line.startswith("::error file=broken.wgsl,line=7,") for line in step.annotations)


@pytest.mark.parametrize(("strict", "code", "level"), [("", 0, "warning"), ("true", 1, "error")])
def test_a_warning_is_annotated_and_counted_and_red_under_strict(strict, code, level):
    step = run(config="warned.yml", strict=strict)
    assert (step.code, step.outputs["warnings"]) == (code, "2"), step.log
    (annotation,) = step.annotations
    assert annotation.startswith(f"::{level} file=native.wgsl,line=7,")


def test_a_bad_config_fails_even_when_failures_are_tolerated():
    Path("gpureport.yml").write_text("checks:\n  softmax:\n    shapez: {}\n")
    step = run(fail_on_error="false")
    assert (step.code, step.outputs["verdict"]) == (2, "error")
    assert "did you mean 'shapes'" in step.summary
    assert step.annotations[0].startswith("::error file=gpureport.yml,line=3,col=5,")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("seed", "x"),
        ("shard", "3/2"),
        ("jobs", "0"),
        ("timeout", "-1"),
        ("out", "green.yml"),
        ("packages", "./none"),
        ("baseline", "green.yml"),
        ("threshold", "-5"),
        ("duration", "long"),
    ],
)
def test_a_bad_input_is_named_in_the_summary(name, value):
    step = run(config="green.yml", **{name: value})
    assert step.code == 2
    assert f"input '{name}'" in step.summary


def test_shards_merge_and_a_missing_one_is_red():
    for index in (1, 2):
        assert run(config="green.yml", shard=f"{index}/2", out=f"shards/{index}").code == 0
    whole = run(merge="shards/*/report.json", adapter="")
    assert (whole.code, whole.outputs["passed"]) == (0, "4")
    part = run(merge="shards/1/report.json", adapter="")
    assert (part.code, part.outputs["verdict"]) == (1, "failed")


@pytest.mark.parametrize("arguments", [(), ("--config", "hook.yml")])
def test_packages_reach_a_hook(arguments):
    with zipfile.ZipFile("factor-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("factor.py", "TWO = 2\n")
        wheel.writestr("factor-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: factor\nVersion: 1\n")
        wheel.writestr("factor-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("factor-1.dist-info/RECORD", "")
    config = use_hook("import factor\ndef double(x, **_):\n    return {'y': factor.TWO * x}\n")
    assert run(*arguments, config=config).code != 0
    step = run(*arguments, config=config, packages="--no-index factor-1-py3-none-any.whl")
    assert step.code == 0, step.log


def test_arguments_make_it_the_plain_command_line():
    step = run("list", "--config", "green.yml", config="red.yml")
    assert (step.code, step.outputs, step.summary) == (0, {}, "")
    assert "double[n=65]" in step.log


def test_a_cancelled_step_publishes_a_partial_report():
    os.mkfifo("reached")
    config = use_hook("import time\ndef double(**_):\n    open('reached', 'w').close()\n    time.sleep(600)\n")
    process = start(config=config, jobs="1")
    subprocess.run(["cat", "reached"], timeout=120, check=True)
    process.send_signal(signal.SIGINT)
    step = finish(process)
    assert (step.code, step.outputs["verdict"]) == (1, "failed"), step.log
    assert "incomplete" in step.summary


def test_the_budget_reaches_the_run():
    step = run(config="green.yml", budget="2.5", quick="true")
    assert json.loads(Path(step.outputs["json-path"]).read_bytes())["budget"] == 2.5
    assert "input 'budget': '0' is not a finite number above 0" in run(config="green.yml", budget="0").summary.replace(
        "\\", ""
    )


def test_a_command_is_recorded_as_typed_and_then_checked(monkeypatch):
    monkeypatch.setenv("OWN", "a  b")
    Path("my project").mkdir()
    Path("my project/numpy.py").write_text("raise SystemExit('a module of the project was loaded')")
    text = f"cat >seen <<END\n$OWN|${{INPUT_FILTER-unset}}|é '$(basename \"$PWD\")'\nEND\n{PROGRAM} |\n  tr a-z A-Z\n"
    step = run(
        capture=text, capture_directory="my project", capture_args="--max-sizes 1", filter="lavapipe", quick="true"
    )
    assert (step.code, step.outputs["verdict"], step.outputs["total"]) == (0, "passed", "2"), step.log
    assert Path("my project/seen").read_text(encoding="utf-8") == "a  b|unset|é 'my project'\n"
    assert "TOTAL HEAT" in step.log
    assert step.outputs["capture-path"] == "my project/gpureport-capture"


def test_a_capture_alone_touches_no_report_and_never_stands_in_for_a_later_one():
    assert run(config="green.yml", quick="true").code == 0
    step = run(capture=PROGRAM, check="false", capture_out="base", adapter="")
    assert (step.code, step.outputs["verdict"], step.outputs["capture-path"]) == (0, "captured", "base"), step.log
    assert run(capture="false", check="false", adapter="").code == 2
    assert Path("gpureport-results/junit.xml").exists()

    step = run(capture="true", capture_out="base", fail_on_error="false")
    assert (step.code, step.outputs["verdict"]) == (2, "error")
    assert "no compute work" in step.summary
    assert not Path("gpureport-results/junit.xml").exists()


@pytest.mark.parametrize("text", [f"{PROGRAM}\n(exit 3)\ntrue", "(exit 3) | cat"], ids=["line", "pipe"])
def test_a_failing_command_fails_the_step_whatever_is_tolerated(text):
    step = run(capture=text, fail_on_error="false")
    assert (step.code, step.outputs["verdict"], step.outputs.get("capture-path")) == (2, "error", None)
    assert "the program ended with exit code 3" in step.summary
    assert "mesa-vulkan-drivers" not in step.summary


def test_with_no_driver_it_says_how_to_get_one(monkeypatch):
    monkeypatch.setenv("VK_DRIVER_FILES", os.path.abspath("none.json"))
    monkeypatch.setenv("WGPU_BACKEND_TYPE", "Vulkan")
    step = run(capture=PROGRAM)
    assert step.code == 2
    assert "- run: sudo apt-get update && sudo apt-get install --yes mesa-vulkan-drivers" in step.summary


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"capture": "", "capture_args": "-- touch ran"}, "a command goes in the input 'capture'"),
        ({"capture_args": "--page index.html"}, "input 'capture-args': give one of"),
        ({"capture_args": "--help"}, "input 'capture-args': unrecognized"),
        ({"capture_args": "-o there"}, "name the folder with the input 'capture-out'"),
        ({"capture_args": "--max-checks '$(touch ran)'"}, "input 'capture-args': argument --max-checks"),
        ({"capture_out": "green.yml"}, "input 'capture-out': green.yml is not a folder"),
        ({"shard": "3/2"}, "input 'shard'"),
    ],
)
def test_a_bad_input_is_refused_before_the_command_runs(inputs, message):
    step = run(**{"capture": "touch ran", **inputs})
    assert (step.code, Path("ran").exists()) == (2, False)
    assert message in step.summary


def test_a_cancellation_reaches_what_the_shell_has_started():
    os.mkfifo("reached")
    process = start(capture="sh -c 'echo >reached; exec sleep 600' | cat")
    subprocess.run(["cat", "reached"], timeout=120, check=True)
    process.send_signal(signal.SIGTERM)
    step = finish(process)  # the log ends only when `sleep` has
    assert (step.code, step.outputs["verdict"]) == (2, "error")
    assert "cancelled" in step.summary
