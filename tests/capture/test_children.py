"""Children whose environment or flags would shut the recorders out."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from records import record

pytestmark = pytest.mark.usefixtures("here")
PYTHON = sys.executable
WORK = "import sys; sys.path.insert(0, '.')\nfrom steps import *\nrun(pipeline('good'), buffer([7]))\n"
SHOW = "import sys\nprint(sys.argv, sys.path, sys.flags, sys.warnoptions, __name__, globals().get('__file__'))\n1 / 0"


@pytest.fixture(autouse=True)
def programs(here):
    Path("work.py").write_text(WORK)
    Path("show.py").write_text(SHOW)


def outcome(*command):
    """How many dispatches were recorded, and the messages for the processes that were not."""
    code, recordings = record(*command)
    assert code == 0
    named = [each["message"] for records in recordings for each in records.of("unrecorded")]
    return sum(len(records.of("dispatch")) for records in recordings), named


@pytest.mark.parametrize(
    "start",
    [
        "subprocess.run(work, env=own, check=True)",
        "os.environ['PYTHONPATH'] = '.'; subprocess.run(work, check=True)",
        "os.execvpe(work[0], work, own)",
        "os.environ['PYTHONPATH'] = '.'; os.execl(work[0], *work)",
        "os.waitpid(os.posix_spawn(work[0], work, own), 0)",
        "subprocess.run([work[0], '-uI', 'work.py'], check=True)",
        "os.environ['PYTHONPATH'] = '.'\n"
        "multiprocessing.get_context('spawn').Process(target=__import__, args=['work']).start()",
    ],
)
def test_a_child_of_python_is_recorded_all_the_same(start):
    opening = (
        "import multiprocessing, os, subprocess, sys\nwork, own = [sys.executable, 'work.py'], {'PYTHONPATH': '.'}"
    )
    assert outcome(PYTHON, "-c", f"{opening}\n{start}") == (1, [])


def test_the_command_itself_may_be_isolated():
    _, (records,) = record(PYTHON, "-I", "work.py")
    calls = records.named(records.of("dispatch")[0]["site"])["calls"]
    assert [Path(call["file"]).name for call in calls] == ["steps.py", "work.py"]


@pytest.mark.parametrize(
    "words",
    [
        ["-I", "show.py", "-E"],
        ["-W", "error", "-Sc", SHOW, "a"],
        ["-E", "-Xutf8", "-mshow", "b"],
        ["-E", "-V"],
        ["-I", "missing.py"],
    ],
)
def test_python_with_such_flags_behaves_as_it_would_have(words, capfd, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    alone = subprocess.run([PYTHON, *words], capture_output=True, text=True)
    assert (record(PYTHON, *words)[0], *capfd.readouterr()) == (alone.returncode, alone.stdout, alone.stderr)


def test_a_child_keeps_its_own_variables_and_its_command(capfd):
    show = "import os; print(os.environ['A'], os.environ['NODE_OPTIONS'].split()[-1])"
    command = [PYTHON, "-E", "-c", show]
    env = {"A": "b", "NODE_OPTIONS": "--no-warnings"}
    outcome(PYTHON, "-c", f"import subprocess; assert subprocess.run({command}, env={env}).args == {command}")
    assert capfd.readouterr().out == "b --no-warnings\n"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux says what a process has loaded")
@pytest.mark.parametrize("words", ["PYTHONPATH=. {} work.py", "{} -I work.py", "env -i {} work.py"])
def test_a_child_of_a_shell_that_shuts_the_recorder_out_is_named(words):
    dispatches, (message,) = outcome("sh", "-c", f"LD_AUDIT= {words.format(PYTHON)}; {PYTHON} work.py")
    assert dispatches == 1
    assert "work.py` used WebGPU" in message
    assert "PYTHONPATH=$PYTHONPATH:src" in message


def test_right_programs_are_not_named():
    Path("forks.py").write_text(
        "import os, subprocess, time, steps\n"
        "if not os.fork(): time.sleep(0.3); os._exit(0)\n"
        "subprocess.run(['sleep', '0.2'], preexec_fn=lambda: time.sleep(0.2)); os.wait()"
    )
    only_imports = f"PYTHONPATH=. {PYTHON} -c 'import time, wgpu.backends.wgpu_native; time.sleep(0.3)'"
    kept = f"PYTHONPATH=$PYTHONPATH{os.pathsep}. {PYTHON} forks.py"
    assert outcome("sh", "-c", f"{only_imports} && {kept}") == (0, [])
