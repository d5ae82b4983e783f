"""The installed command, as CI runs it: exit codes, files, and what happens when things go wrong."""

import json
import os
import shlex
import signal
import subprocess
import sys
import xml.etree.ElementTree as ET

import pytest
from sample_checks import elementwise
from sample_reports import every_status

from gpureport.report.files import write_reports

COMMAND = [sys.executable, "-m", "gpureport"]
REPORTS = {"junit.xml", "gpureport.sarif", "summary.md", "report.json", "report.html"}
COPY = elementwise("v", "x")
HOOKS = """
import os, signal, time

def passes(n):
    if n == 2: os.abort()
    if n == 3: os.kill(os.getpid(), signal.SIGKILL)
    if n == 4: print("waiting"); time.sleep(600)
    return [{"dispatch": 1}]
"""
MISBEHAVING = COPY.with_keys(dispatch=None, passes={"python": "hooks.py:passes"})


@pytest.fixture
def gpureport(tmp_path):
    def run(*arguments, **environment):
        done = subprocess.run(
            [*COMMAND, *arguments],
            cwd=tmp_path,
            env=os.environ | environment,
            capture_output=True,
            encoding="utf-8",
            timeout=200,
        )
        assert "Traceback" not in done.stderr
        return done

    return run


def report_in(folder):
    return json.loads((folder / "gpureport-results/report.json").read_text(encoding="utf-8"))


def junit_errors(folder):
    return [error.get("message") for error in ET.parse(folder / "gpureport-results/junit.xml").iter("error")]


def test_green_run_writes_every_report(gpureport, project, tmp_path):
    project(COPY.config, COPY.kernel)
    assert gpureport().returncode == 0
    assert {path.name for path in (tmp_path / "gpureport-results").iterdir()} == REPORTS | {"lcov.info"}
    assert [case["id"] for case in report_in(tmp_path)["cases"]] == ["lavapipe/k[n=5]", "lavapipe/k[n=200]"]


def test_rerun_command_reproduces_that_case_alone(gpureport, project, tmp_path):
    config = COPY.config.replace("k:", "größe ✓:").replace("kernel.wgsl", "my shaders/é.wgsl")
    project(
        None, files={"a folder/checks.yaml": config, "a folder/my shaders/é.wgsl": COPY.edited("= v", "= -v").kernel}
    )
    assert gpureport("-c", "a folder/checks.yaml", "--seed", "3").returncode == 1
    failure = report_in(tmp_path)["cases"][1]
    assert gpureport(*shlex.split(failure["rerun"])[1:]).returncode == 1
    assert [(case["id"], case["message"]) for case in report_in(tmp_path)["cases"]] == [
        (failure["id"], failure["message"])
    ]


def test_results_do_not_depend_on_the_number_of_workers(gpureport, project, tmp_path):
    project(COPY.with_keys(shapes={"n": list(range(40, 90))}).config, COPY.edited("= v", "= v + f32(i / 64u)").kernel)
    outcomes = []
    for jobs in "13":
        gpureport("--jobs", jobs)
        outcomes.append([case | {"seconds": 0} for case in report_in(tmp_path)["cases"]])
    assert outcomes[0] == outcomes[1]
    assert len(list((tmp_path / "gpureport-results/failures").iterdir())) == 20


@pytest.mark.parametrize(
    "arguments", [["-c", "missing.yml"], ["--shard", "3/2"], ["--jobs", "0"], ["--no-such-flag"], ["-c", "bad.yml"]]
)
def test_bad_usage_leaves_no_old_report(gpureport, project, tmp_path, arguments):
    write_reports(every_status(), tmp_path / "gpureport-results")
    project(COPY.config, COPY.kernel, {"bad.yml": "checks: [", "gpureport-results/notes.txt": "mine"})
    done = gpureport(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert [path.name for path in (tmp_path / "gpureport-results").iterdir()] == ["notes.txt"]


def test_unwritable_folder_is_refused_before_anything_runs(gpureport, project):
    project(COPY.config, COPY.kernel)
    done = gpureport("-o", "kernel.wgsl/out")
    assert (done.returncode, done.stdout) == (2, "")
    assert "kernel.wgsl/out" in done.stderr


def test_abort_kill_and_hang_each_cost_one_case(gpureport, project, tmp_path):
    project(MISBEHAVING.with_keys(shapes={"n": [1, 2, 3, 4, 5]}).config, COPY.kernel, {"hooks.py": HOOKS})
    assert gpureport("--timeout", "5", "--jobs", "1", "--quick").returncode == 1
    cases = report_in(tmp_path)["cases"]
    assert [case["kind"] for case in cases] == [None, "crash", "crash", "timeout", None]
    assert "memory" in cases[2]["message"]


def test_kernel_that_never_ends_costs_one_case(gpureport, project, tmp_path):
    endless = COPY.edited("y[i] = v;", "y[i] = v; while (n == 7u && x[0] < 9.0) { y[i] += 1.0; }")
    project(endless.with_keys(shapes={"n": [7, 8]}).config, endless.kernel)
    gpureport("--timeout", "5", "--jobs", "1", "--quick")
    report = report_in(tmp_path)
    is_capped = "Mesa 22." in report["adapters"][0]["driver"]
    assert [case["kind"] for case in report["cases"]] == (
        ["driver", None, "deadlock"] if is_capped else ["timeout", None]
    )


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_signal_writes_what_has_finished(project, tmp_path, number):
    sample = MISBEHAVING.with_keys(shapes={"n": [1, 65, 4, 5]})
    project(sample.config, COPY.kernel, {"hooks.py": HOOKS})
    with subprocess.Popen([*COMMAND, "--jobs", "1"], cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        next(line for line in process.stdout if "n=65" in line)
        process.send_signal(number)
        process.communicate(timeout=60)
    report = report_in(tmp_path)
    assert (process.returncode, report["complete"]) == (1, False)
    assert [case["status"] for case in report["cases"]] == ["passed", "failed", "error"]
    assert "2 of 4 cases finished" in junit_errors(tmp_path)[0]


@pytest.mark.parametrize(
    ("manifest", "environment", "cause"),
    [
        (None, {}, "no Vulkan driver manifest"),
        ("{", {}, "is malformed"),
        ('{"file_format_version": "1.0.0", "ICD": {"library_path": "libgone.so"}}', {}, "fails to load"),
        (None, {"NVIDIA_DRIVER_CAPABILITIES": "compute,utility"}, "`graphics` capability"),
    ],
)
def test_no_adapter_is_red_and_names_the_cause(gpureport, project, tmp_path, manifest, environment, cause):
    project(COPY.config, COPY.kernel, {"icd.json": manifest})
    assert gpureport(VK_DRIVER_FILES=str(tmp_path / "icd.json"), **environment).returncode == 1
    (message,) = junit_errors(tmp_path)
    assert "no adapter" in message
    assert cause in message


def test_missing_required_adapter_is_red_although_the_rest_passes(gpureport, project, tmp_path):
    project("adapters: {use: software, require: Imagination}\n" + COPY.config, COPY.kernel)
    assert gpureport().returncode == 1
    assert [case["status"] for case in report_in(tmp_path)["cases"]] == ["error", "passed", "passed"]


def test_filter_that_matches_nothing_is_red_and_an_empty_shard_is_not(gpureport, project, tmp_path):
    project(COPY.config, COPY.kernel)
    assert gpureport("-k", "typo").returncode == 1
    assert "no case's id contains 'typo'" in junit_errors(tmp_path)[0]
    assert gpureport("--shard", "3/3").returncode == 0


def test_list_needs_no_adapter(gpureport, project):
    project(COPY.config, COPY.kernel)
    done = gpureport("list", VK_DRIVER_FILES="/nowhere")
    assert (done.returncode, done.stdout.split()) == (0, ["k[n=5]", "k[n=200]"])


def test_list_picks_a_captured_check_without_its_digest_as_a_run_does(gpureport, project):
    project(COPY.config.replace("k:", "k-6112e3:", 1), COPY.kernel)
    assert gpureport("list", "-k", "k[n=5]").stdout.split() == ["k-6112e3[n=5]"]


def test_info_check(gpureport):
    done = gpureport("info", "--check", "--json")
    info = json.loads(done.stdout)
    assert done.returncode == 0
    assert [(check["name"], check["tolerance"], check["passed"]) for check in info["checks"]] == [
        ("matmul 37x53 @ 53x29", 1e-4, True),
        ("softmax 7x1031", 1e-6, True),
        ("rms_norm 5x777", 1e-4, True),
    ]
    assert all(0 < check["max_abs_err"] < check["tolerance"] for check in info["checks"])
    assert sum(adapter["selected"] for adapter in info["adapters"]) == 1


def test_info_check_fails_with_no_adapter(gpureport):
    done = gpureport("info", "--check", VK_DRIVER_FILES="/nowhere", __EGL_VENDOR_LIBRARY_FILENAMES="/nowhere")
    assert done.returncode == 1
    assert "no adapter" in done.stderr


def test_runs_without_a_cache_folder_and_never_loads_a_driver_in_the_parent(project, tmp_path):
    project(COPY.config, COPY.kernel)
    script = "import sys; from gpureport.cli.main import main; sys.exit(main([]) or 'wgpu' in sys.modules)"
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "kernel.wgsl")}
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=False).returncode == 0


def test_the_worker_of_info_does_not_wait_for_slow_imports():
    script = "import sys, gpureport.cli.main, gpureport.cli.info; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "gpureport.runner.pool" in loaded
    assert not {"numpy", "yaml"} & set(loaded)
