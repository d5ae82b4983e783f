"""The launcher, against a `docker` that records its arguments and starts no image. The real engine is in .ci/action."""

import os
import shutil
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from gpureport.errors import ConfigError
from gpureport.github.container import gpu_options, prove_shared
from gpureport.github.host import fit_python
from gpureport.github.inputs import DEFAULT_OUT, INPUT_NAMES, Origin, origin_of, variable_of
from gpureport.github.runner import Runner
from gpureport.github.source import source_tag

ROOT = Path(__file__).parents[2]
SHARES_EVERYTHING = 'sh "$@"'
RELEASED = {"GITHUB_ACTION_PATH": "/runner/_actions/Owner/gpureport/v1", "GITHUB_SERVER_URL": "https://github.com"}
ENTERPRISE = RELEASED | {"GITHUB_SERVER_URL": "https://git.test"}


def hiding(name):
    """An engine on whose machine the paths with this name are elsewhere."""
    return f'for word; do shift; set -- "$@" "$(echo "$word" | sed "s|/{name}|/absent|")"; done; sh "$@"'


def write_program(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


@pytest.fixture
def launch(tmp_path):
    def start(
        on_run="",
        on_info="",
        on_build="",
        on_shell=SHARES_EVERYTHING,
        on_pull="",
        holds="",
        help_text="",
        github=(),
        **inputs,
    ):
        script = f"""
            echo "$*" >>{tmp_path}/calls
            case $* in
                *--help) echo {help_text};;
                info) {on_info};;
                build*) {on_build};;
                pull*) {on_pull};;
                run*github.source*) echo {holds};;
                run*--entrypoint*) while [ "$1" != -c ]; do shift; done; {on_shell};;
                run*) printf "%s\\n" "$@"; {on_run};;
            esac"""
        write_program(tmp_path / "docker", script)
        for folder in ("workspace", "temp"):
            (tmp_path / folder).mkdir(exist_ok=True)
        environment = {
            "PATH": f"{tmp_path}:{os.defpath}",
            "GITHUB_WORKSPACE": str(tmp_path / "workspace"),
            "RUNNER_TEMP": str(tmp_path / "temp"),
            "GITHUB_OUTPUT": str(tmp_path / "outputs"),
            "GITHUB_STEP_SUMMARY": str(tmp_path / "step.md"),
            **dict(github),
            "GITHUB_TOKEN": "not for the container",
            **{variable_of(name): value for name, value in {"image": "given:1", **inputs}.items()},
        }
        # -S: on a runner, none of the dependencies is installed.
        command = [sys.executable, "-S", "-m", "gpureport.github.launch"]
        return subprocess.Popen(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True)

    return start


def test_the_image_runs_as_the_caller_and_gets_inputs_by_name(launch, tmp_path):
    launcher = launch(on_run="exit 1", filter="$(whoami)")
    arguments = launcher.communicate()[0].splitlines()
    assert launcher.returncode == 1
    workspace = tmp_path / "workspace"
    assert {f"--user={os.getuid()}:{os.getgid()}", f"--volume={workspace}:{workspace}"} < set(arguments)
    assert "--env=INPUT_FILTER" in arguments
    assert arguments[-1] == "given:1"
    assert not any("whoami" in argument or "TOKEN" in argument for argument in arguments)


@pytest.mark.parametrize(
    ("situation", "reason"),
    [
        ({"on_info": "echo no daemon >&2; exit 1"}, "no daemon"),
        ({"on_build": "echo disk full; exit 1", "image": ""}, "the image did not build\ndisk full"),
        ({"on_run": "exit 125"}, "Docker could not start the image"),
        ({"on_shell": "echo no such image; exit 125"}, "Docker could not start the image\nno such image"),
        ({"out": "../elsewhere"}, "input 'out': the container sees only the workspace"),
        ({"registry": "mirror", "image": ""}, "input 'registry': expected a host"),
        ({"against": "/tmp"}, "input 'against': the container has a /tmp of its own"),
        ({"capture": "true", "config": "a.yml"}, "input 'config': a capture writes"),
        ({"container": "maybe"}, "input 'container'"),
    ],
)
def test_the_summary_says_why_nothing_started(launch, tmp_path, situation, reason):
    launcher = launch(**situation)
    launcher.communicate()
    assert launcher.returncode == 2
    assert reason in (tmp_path / "step.md").read_text()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_cancellation_is_passed_on_and_waited_for(launch, number):
    loop = "for i in $(seq 600); do sleep 0.1; done"
    launcher = launch(on_run=f"trap 'echo partial report; exit 1' INT TERM HUP; echo started; {loop}")
    assert "started\n" in iter(launcher.stdout.readline, "")
    launcher.send_signal(number)
    assert (launcher.communicate()[0], launcher.returncode) == ("partial report\n", 1)


@pytest.mark.parametrize("hidden", ["workspace", "temp", "outputs", "step.md"])
def test_nothing_runs_in_a_container_that_does_not_see_the_job(launch, tmp_path, hidden):
    launcher = launch(on_shell=hiding(hidden), on_run="echo 282 passed", fail_on_error="false")
    assert "282 passed" not in launcher.communicate()[0]
    assert launcher.returncode == 2
    summary = (tmp_path / "step.md").read_text()
    assert f"does not see this job's {tmp_path / hidden}" in summary
    assert "container: false" in summary
    assert (tmp_path / "outputs").read_text().startswith("verdict=error\n")
    assert not any((tmp_path / "workspace").iterdir())


def test_what_is_only_read_may_lie_outside_the_workspace(launch, tmp_path):
    configs = {"beside": "beside/tests/gpureport.yml", "far/checkout": "far/checkout/tests/gpureport.yml"}
    for name in (*configs.values(), "far/checkout/.git", "accepted.yml", "cache/report.json"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()

    def read_only(**inputs):
        words = launch(**inputs).communicate()[0].splitlines()
        return {str(Path(word.split(":")[1]).relative_to(tmp_path)) for word in words if word.endswith(":ro")}

    for folder, config in configs.items():
        assert read_only(against=f"../{config}", reuse="../missed") == {folder}
    assert read_only(accepted="../accepted.yml", reuse="../cache") == {"accepted.yml", "cache"}
    (tmp_path / "workspace/base").symlink_to(tmp_path / "beside")
    assert read_only(against="base/tests/gpureport.yml") == {"beside"}


def test_the_host_takes_another_python_where_the_projects_is_too_old(tmp_path, monkeypatch):
    write_program(tmp_path / "python3", "exit 1")
    write_program(tmp_path / "python3.12", f'exec {sys.executable} "$@"')
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python3"))
    monkeypatch.setenv("PATH", str(tmp_path))
    assert fit_python() == str(tmp_path / "python3.12")


def test_the_proof_leaves_nothing_behind(launch, tmp_path):
    (tmp_path / "step.md").write_text("earlier")
    launcher = launch(strict="true")
    launcher.communicate()
    assert launcher.returncode == 0
    assert [*(tmp_path / "workspace").iterdir(), *(tmp_path / "temp").iterdir()] == []
    assert (tmp_path / "step.md").read_text().startswith("earlier\n<sub>Set-up took ")
    assert (tmp_path / "outputs").read_text() == ""


def test_a_cancelled_proof_leaves_nothing_behind(launch, tmp_path):
    launcher = launch(on_shell="echo started; exec sleep 60")
    assert "started\n" in iter(launcher.stdout.readline, "")
    launcher.send_signal(signal.SIGHUP)
    launcher.communicate()
    assert (launcher.returncode, list((tmp_path / "workspace").iterdir())) == (2, [])


def test_a_read_only_folder_is_told_by_its_identity(tmp_path, monkeypatch):
    def shell(arguments):
        return subprocess.check_output(["sh", *arguments], text=True).splitlines()

    monkeypatch.setattr(os, "access", lambda *_: False)  # root may write anywhere
    prove_shared([tmp_path], shell)
    with pytest.raises(ConfigError, match="does not see"):
        prove_shared([tmp_path], lambda arguments: shell([*arguments[:-1], str(tmp_path.parent)]))


@pytest.mark.parametrize("help_text", ["--load", "--tag"])
def test_a_built_image_runs_under_a_tag_of_its_own(launch, tmp_path, help_text):
    launcher = launch(image="", help_text=help_text)
    image = launcher.communicate()[0].splitlines()[-1]
    assert launcher.returncode == 0
    calls = [call.split() for call in (tmp_path / "calls").read_text().splitlines()]
    (build,) = (call for call in calls if f"--tag={image}" in call)
    assert ("--load" in build) == (help_text == "--load")
    assert calls[-1] == ["rmi", image]
    assert launch(image="").communicate()[0].splitlines()[-1] != image


@pytest.mark.parametrize(
    ("situation", "pulls", "way"),
    [
        ({}, "ghcr.io", "pulled ghcr.io/owner/gpureport:"),
        ({"registry": "mirror.test:5000/ghcr/", "github": ENTERPRISE}, "mirror.test:5000/ghcr", "pulled mirror.test"),
        ({"on_pull": "exit 1"}, "ghcr.io", "could not be pulled"),
        ({"holds": "0.1.0-stale"}, "ghcr.io", "holds other source"),
        ({"holds": "; exit 126"}, "ghcr.io", "does not run here"),
        ({"registry": "none"}, None, "'registry' is none"),
        ({"github": ENTERPRISE}, None, "not on github.com"),
        ({"github": {"GITHUB_ACTION_REPOSITORY": "a/b", "GITHUB_ACTION_REF": "v1"}}, None, "a local one"),
    ],
)
def test_it_builds_unless_an_image_of_this_source_can_be_pulled(launch, tmp_path, situation, pulls, way):
    tag = source_tag(ROOT)
    log = launch(**{"image": "", "github": RELEASED, "holds": tag, **situation}).communicate()[0]
    calls = (tmp_path / "calls").read_text().splitlines()
    pulled = [call for call in calls if call.startswith("pull")]
    assert pulled == [f"pull --quiet {pulls}/owner/gpureport:{tag}"] * bool(pulls)
    assert any(call.startswith("build --tag") for call in calls) != way.startswith("pulled")
    assert calls[-1] == f"rmi {log.splitlines()[-1]}"
    for text in (log, (tmp_path / "step.md").read_text()):
        assert way in text.partition("Set-up took ")[2]


def test_the_tag_changes_with_every_file_that_the_image_is_made_from(tmp_path):
    names = [".dockerignore", "Dockerfile", "README.md", "entrypoint.py", "pyproject.toml", "requirements.txt"]
    for name in names:
        shutil.copy(ROOT / name, tmp_path)
    tags = [source_tag(tmp_path)]
    for name in [*names, "gpureport/a.py", "gpureport/catalog/k.wgsl", "docs/a.md", "gpureport/__pycache__/a.pyc"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        with (tmp_path / name).open("a") as file:
            file.write("\n")
        tags.append(source_tag(tmp_path))
    assert len(set(tags[:-2])) == len(tags) - 2
    assert len(set(tags[-3:])) == 1
    (tmp_path / "gpureport/a.py").rename(tmp_path / "gpureport/b.py")
    assert source_tag(tmp_path) not in tags


@pytest.mark.parametrize(
    ("folder", "origin"),
    [
        ("/work/_actions/Owner/gpureport/fix/a#b", Origin("Owner/gpureport", "fix/a#b", True)),
        ("/act/actions/outer-action@v2", Origin("outer/action", "v2", True)),
        ("/work/project/./vendor/_actions/a/b/c", None),
    ],
)
def test_the_folder_says_where_the_action_is_from_before_the_variables_do(folder, origin):
    variables = {"GITHUB_ACTION_PATH": folder, "GITHUB_ACTION_REPOSITORY": "outer/action", "GITHUB_ACTION_REF": "v2"}
    assert origin_of(RELEASED | variables, Path("/work/project")) == origin


def test_the_manual_is_linked_only_on_github():
    assert Origin("a/b", "fix/a#(b)", True).manual == "https://github.com/a/b/blob/fix/a%23%28b%29/docs"
    assert Origin("a/b", "v1", False).manual == ""


def test_gpus_are_passed_in_only_where_docker_can(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PATH", str(tmp_path))
    runner = Runner(workspace=tmp_path, reads_commands=True)
    (tmp_path / "dri").mkdir()
    (tmp_path / "dri/card0").touch()
    assert gpu_options(runner, tmp_path) == []

    (tmp_path / "nvidiactl").touch()
    assert gpu_options(runner, tmp_path) == []
    assert "NVIDIA Container Toolkit" in capsys.readouterr().out

    write_program(tmp_path / "nvidia-ctk", "")
    node = tmp_path / "dri/renderD128"
    node.touch()
    assert gpu_options(runner, tmp_path) == ["--gpus=all", f"--device={node}", f"--group-add={node.stat().st_gid}"]


def test_the_action_passes_every_input_as_a_variable_and_none_as_script():
    action = yaml.safe_load((ROOT / "action.yml").read_text())
    (step,) = action["runs"]["steps"]
    assert set(action["inputs"]) == set(INPUT_NAMES)
    assert step["env"].items() >= {variable_of(name): f"${{{{ inputs.{name} }}}}" for name in INPUT_NAMES}.items()
    assert "${{" not in step["run"]
    assert action["inputs"]["out"]["default"] == DEFAULT_OUT


def test_the_pins_cover_the_dependencies():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = (ROOT / "requirements.txt").read_text().splitlines()
    pins = [Requirement(line) for line in lines if not line.startswith("#")]
    for needed in map(Requirement, project["dependencies"] + project["optional-dependencies"]["opencl"]):
        name = canonicalize_name(needed.name)
        versions = [str(pin.specifier).removeprefix("==") for pin in pins if pin.name == name]
        assert versions, f"{name} has no pin: run the command at the top of requirements.txt"
        assert all(version in needed.specifier for version in versions), name
