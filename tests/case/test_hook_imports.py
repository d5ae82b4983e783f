"""Hooks in one process import what lies beside them."""

import sys

import pytest
from twins import write_project

from gpureport.case.hooks import HookError, call_hook
from gpureport.config.model import Hook
from gpureport.places import Place

ADD_LIB = "import sys, pathlib\nsys.path.append(str(pathlib.Path(__file__).parent / 'lib'))\n"
LAYOUTS = {
    "module": {"hook.py": "import common\ndef f(): return common.N", "common.py": "N = #"},
    "at call time": {"hook.py": "def f():\n import common\n return common.N", "common.py": "N = #"},
    "by name": {
        "hook.py": "import importlib\ndef f(): return importlib.import_module('common').N",
        "common.py": "N = #",
    },
    "package": {
        "hook.py": "import kit\ndef f():\n from kit.inner import N\n return N",
        "kit/__init__.py": "",
        "kit/inner.py": "from .deep import N",
        "kit/deep.py": "N = #",
    },
    "bare folder": {"hook.py": "def f():\n import kit.inner\n return kit.inner.N", "kit/inner.py": "N = #"},
    "added path": {"hook.py": ADD_LIB + "def f():\n import common\n return common.N", "lib/common.py": "N = #"},
    "taken name": {"hook.py": "def f():\n import random\n return random.N", "random.py": "N = #"},
    "taken package": {
        "hook.py": "from common import f",
        "common.py": "import json.decoder\ndef f(): return json.decoder.N",
        "json/__init__.py": "",
        "json/decoder.py": "N = #",
    },
}


def call(path):
    return call_hook(Hook(path, "f", Place("test")), {})


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_each_folder_has_its_own_modules(tmp_path, layout):
    for number in "12":
        write_project(tmp_path / number, {name: text.replace("#", number) for name, text in layout.items()})
    path, taken = sys.path[:], [sys.modules[name] for name in ("random", "json")]
    assert [call(tmp_path / number / "hook.py") for number in "1212"] == [1, 2, 1, 2]
    assert (sys.path, [sys.modules[name] for name in ("random", "json")]) == (path, taken)


def test_hooks_of_one_folder_share_a_module(tmp_path):
    hook = "def f():\n import common\n common.calls += 1\n return common.calls"
    write_project(tmp_path, {"a.py": hook, "b.py": hook, "common.py": "calls = 0"})
    assert [call(tmp_path / name) for name in ("a.py", "b.py", "a.py")] == [1, 2, 3]


def test_another_folders_module_is_not_found(tmp_path):
    hook = "import lonely\ndef f(): return 1"
    write_project(tmp_path, {"a/hook.py": hook, "a/lonely.py": "", "b/hook.py": hook})
    assert call(tmp_path / "a/hook.py") == 1
    with pytest.raises(HookError, match="No module named 'lonely'"):
        call(tmp_path / "b/hook.py")


def test_libraries_and_the_neighbour_itself_keep_the_module_they_know(tmp_path, monkeypatch):
    hook = "import random, some_library\ndef f(): return some_library.random is random.Random"
    write_project(tmp_path, {"own/random.py": hook.replace("library.random", "library.Random")})
    write_project(tmp_path, {"installed/some_library.py": "from random import Random"})
    monkeypatch.syspath_prepend(tmp_path / "installed")
    assert call(tmp_path / "own/random.py")
