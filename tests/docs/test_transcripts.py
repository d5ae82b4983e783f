"""Follows the manual's pages as a reader would, and holds the commands to the output that is shown.

A block marked `file=NAME` is that file, or as a `diff` a change to it. In a `console` block, `...` stands for any text.
"""

import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from markdown_it import MarkdownIt
from slip_samples import slipped

ROOT = Path(__file__).parents[2]
PROGRESS = re.compile(r"^\[ *\d+/\d+\].*\n", re.MULTILINE)  # these lines depend on which worker finishes first


@pytest.fixture(autouse=True)
def on_software_adapters_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))
    monkeypatch.setenv("LIBGL_ALWAYS_SOFTWARE", "1")
    monkeypatch.setenv("VK_DRIVER_FILES", ":".join(map(str, Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json"))))


def blocks(page):
    fences = (token for token in MarkdownIt().parse((ROOT / page).read_text(encoding="utf-8")) if token.type == "fence")
    return [(*fence.info.partition(" file=")[::2], fence.content) for fence in fences]


def patch(file, diff):
    old, new = ("".join(line[1:] for line in diff.splitlines(keepends=True) if line[0] != sign) for sign in "+-")
    assert file.read_text().count(old) == 1
    file.write_text(file.read_text().replace(old, new))


def run_session(session):
    code = 0
    for step in re.split(r"^\$ ", session, flags=re.MULTILINE)[1:]:
        command, _, shown = step.partition("\n")
        # `echo $?` needs the last command's exit code.
        done = subprocess.run(["bash", "-c", f"(exit {code}); {command} 2>&1"], stdout=subprocess.PIPE, text=True)
        code, printed = done.returncode, PROGRESS.sub("", done.stdout)
        assert doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS), f"$ {command}\n{printed}"
        assert code == ("\nFailed: " in shown), f"$ {command}\n{printed}"


def follow(page):
    assert any(language == "console" for language, _, _ in blocks(page))
    for language, name, text in blocks(page):
        if language == "console":
            run_session(text)
        elif language == "diff":
            patch(Path(name), text)
        elif name:
            Path(name).write_text(text)


@pytest.mark.parametrize(
    "page", ["tutorial.md", "how-to/no-formula.md", "how-to/driver-bug.md", "how-to/required-check.md"]
)
def test_a_page_that_starts_in_an_empty_folder(page):
    follow(f"docs/{page}")


def test_capturing_the_example_program():
    shutil.copytree(ROOT / "examples/capture", ".", dirs_exist_ok=True, ignore=shutil.ignore_patterns("captured"))
    follow("docs/how-to/capture.md")


def test_the_readmes_failure_is_a_twin_of_the_corpus():
    gelu = ROOT / "tests/corpus/gelu"
    fault = yaml.safe_load((gelu / "faults.yml").read_text())["unclamped-tanh"]
    shutil.copy(gelu / "gpureport.yml", ".")
    Path("kernel.wgsl").write_text((gelu / "kernel.wgsl").read_text().replace(fault["old"], fault["new"]))
    follow("README.md")


def test_the_page_on_causes_follows_a_slip():
    shutil.copy(ROOT / "tests/slips/scan/gpureport.yml", ".")
    Path("kernel.wgsl").write_text(slipped("scan/short").kernel)
    follow("docs/causes.md")


def test_the_readmes_config_is_the_saxpy_example():
    (config,) = (text for _, _, text in blocks("README.md") if text.startswith("checks:"))
    assert yaml.safe_load(config) == yaml.safe_load((ROOT / "examples/saxpy/gpureport.yml").read_text())


def test_output_that_differs_is_noticed():
    with pytest.raises(AssertionError, match="green"):
        run_session("$ echo green\nred\n")
