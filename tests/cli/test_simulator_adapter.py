"""When the simulator runs and when it does not, through the command."""

import json
import shlex
from pathlib import Path

import pytest
import yaml
from sample_checks import BEYOND_WGPU, elementwise
from twins import write_project

from gpureport.cli.main import main
from gpureport.engines.simulator import ADAPTER
from gpureport.runner.adapters import choose

COPY = elementwise("v", "x").with_keys(shapes={"n": 70})
WRONG = {"expect": {"y": "x + 1"}}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def drivers(tmp_path, monkeypatch):
    """Has Vulkan see lavapipe so many times, and no other driver."""

    def show(count):
        manifest = next(Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json"))
        files = [tmp_path / f"driver{number}.json" for number in range(count)]
        for file in files:
            file.write_bytes(manifest.read_bytes())
        for variable in ("VK_DRIVER_FILES", "VK_ICD_FILENAMES"):
            monkeypatch.setenv(variable, ":".join(map(str, files or [tmp_path / "none.json"])))

    return show


def write(**samples):
    checks = {name: {"wgsl": f"{name}.wgsl", **sample.keys} for name, sample in samples.items()}
    shaders = {f"{name}.wgsl": sample.kernel for name, sample in samples.items()}
    write_project(Path(), {"gpureport.yml": yaml.safe_dump({"checks": checks}), **shaders})


def cases_in(folder="gpureport-results"):
    return {case["id"]: case for case in json.loads(Path(folder, "report.json").read_text(encoding="utf-8"))["cases"]}


def statuses(folder="gpureport-results"):
    return {name: case["status"] for name, case in cases_in(folder).items()}


@pytest.mark.parametrize("use", [[], ["all"], ["software"], ["hardware"], ["selected"], ["sim"], ["gpureport"], [""]])
def test_no_other_selector_picks_it(use):
    assert choose([ADAPTER], use) == []
    assert choose([ADAPTER], [*use, "Simulator"]) == [ADAPTER]


@pytest.mark.parametrize(("keys", "code", "status"), [({}, 0, "passed"), (WRONG, 1, "failed")])
def test_it_needs_no_driver(drivers, keys, code, status):
    drivers(0)
    write(k=COPY.with_keys(**keys))
    assert main(["--adapter", "simulator"]) == code
    assert statuses() == {"simulator/k[n=70]": status}


@pytest.mark.parametrize("flags", [[], ["--adapter", "software"], ["--require", "lavapipe"]])
def test_it_does_not_stand_in_for_a_missing_driver(drivers, flags):
    drivers(0)
    write(k=COPY, gap=BEYOND_WGPU)
    assert main(flags) == 1
    assert [(case["status"], "no adapter" in case["message"]) for case in cases_in().values()] == [("error", True)]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--adapter simulator,metal", "no adapter matches"),
        ("--adapter simulator --require software", "the required adapter 'software'"),
        ("--adapter simulator --require hardware", "the required adapter 'hardware' was not found"),
        ("--require hardware", "the required adapter 'hardware' was not found"),
    ],
)
def test_it_does_not_stand_in_for_an_adapter_that_was_asked_for(drivers, flags, message):
    drivers(1)
    write(gap=BEYOND_WGPU)
    assert main([*flags.split(), "--quick"]) == 1
    assert [message in case["message"] for case in cases_in().values() if case["status"] == "error"] == [True]


def test_a_case_that_several_adapters_skip_is_judged_once(drivers):
    drivers(2)
    write(gap=BEYOND_WGPU)
    assert main(["--quick"]) == 0
    cases = json.loads(Path("gpureport-results/report.json").read_text(encoding="utf-8"))["cases"]
    assert [(case["adapter"] == "simulator", case["status"]) for case in cases] == [
        *[(False, "skipped")] * 2,
        (True, "passed"),
    ]


@pytest.mark.parametrize(("keys", "code", "status"), [({}, 0, "passed"), (WRONG, 1, "failed")])
def test_shards_merge_though_only_one_used_it(drivers, keys, code, status):
    drivers(1)
    write(gap=BEYOND_WGPU.with_keys(**keys), k=COPY)
    assert sorted(main(["--quick", "--shard", f"{shard}/2", "-o", shard]) for shard in "12") == [0, code]
    assert sorted(len(statuses(shard)) for shard in "12") == [1, 2]
    assert main(["merge", "1/report.json", "2/report.json", "-o", "all"]) == code
    assert statuses("all") == {
        "lavapipe/gap[n=70]": "skipped",
        "simulator/gap[n=70]": status,
        "lavapipe/k[n=70]": "passed",
    }


def test_the_rerun_command_repeats_its_finding(drivers):
    drivers(1)
    write(gap=BEYOND_WGPU.with_keys(**WRONG), k=COPY)
    assert main(["--quick", "--seed", "3"]) == 1
    first = cases_in()["simulator/gap[n=70]"]
    assert main(shlex.split(first["rerun"])[1:]) == 1
    assert [(case["id"], case["message"]) for case in cases_in().values()] == [(first["id"], first["message"])]


@pytest.mark.parametrize("command", [["bench"], ["--bench"]])
def test_it_runs_no_benchmarks(command, capsys):
    write(k=COPY.with_keys(bench={"shapes": {"n": 64}}))
    assert main([*command, "--adapter", "simulator"]) == 2
    assert "runs no benchmarks" in capsys.readouterr().err
