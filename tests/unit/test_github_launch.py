"""The launcher, against a `docker` that only records its arguments. The real engine is in .ci/action."""

import os
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from gpureport.github.devices import gpu_options
from gpureport.github.inputs import DEFAULT_OUT, INPUT_NAMES, variable_of
from gpureport.github.runner import Runner

ROOT = Path(__file__).parents[2]


def write_program(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


@pytest.fixture
def launch(tmp_path):
    def start(on_run="", on_info="", on_build="", **inputs):
        script = f'case $1 in info) {on_info};; build) {on_build};; run) printf "%s\\n" "$@"; {on_run};; esac'
        write_program(tmp_path / "docker", script.replace("; ;;", ";;"))
        environment = {
            "PATH": f"{tmp_path}:{os.defpath}",
            "GITHUB_WORKSPACE": str(tmp_path),
            "GITHUB_STEP_SUMMARY": str(tmp_path / "step.md"),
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
    assert {f"--user={os.getuid()}:{os.getgid()}", f"--volume={tmp_path}:{tmp_path}"} < set(arguments)
    assert "--env=INPUT_FILTER" in arguments
    assert arguments[-1] == "given:1"
    assert not any("whoami" in argument or "TOKEN" in argument for argument in arguments)


@pytest.mark.parametrize(
    ("situation", "reason"),
    [
        ({"on_info": "echo no daemon >&2; exit 1"}, "no daemon"),
        ({"on_build": "echo disk full; exit 1", "image": ""}, "the image did not build\ndisk full"),
        ({"on_run": "exit 125"}, "Docker could not start the image"),
        ({"out": "../elsewhere"}, "input 'out': the container sees only the workspace"),
        ({"container": "maybe"}, "input 'container'"),
    ],
)
def test_the_summary_says_why_nothing_started(launch, tmp_path, situation, reason):
    launcher = launch(**situation)
    launcher.communicate()
    assert launcher.returncode == 2
    assert reason in (tmp_path / "step.md").read_text()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_cancellation_is_passed_on_and_waited_for(launch, number):
    loop = "for i in $(seq 600); do sleep 0.1; done"
    launcher = launch(on_run=f"trap 'echo partial report; exit 1' INT TERM; echo started; {loop}")
    assert "started\n" in iter(launcher.stdout.readline, "")
    launcher.send_signal(number)
    assert (launcher.communicate()[0], launcher.returncode) == ("partial report\n", 1)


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
