"""What a workflow gives the action: its inputs, as the command line that they stand for, and where it is from.

The command line itself checks most values.
"""

import glob
import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from gpureport.errors import ConfigError
from gpureport.results.report import DEFAULT_OUT

_BENCH_VALUES = ("baseline", "threshold", "duration")
_PATHS = ("config", "against", "reuse")
_VALUES = (*_PATHS, "filter", "shard", "seed", "timeout", "budget", "jobs", "machine", *_BENCH_VALUES)
_LISTS = ("adapter", "require", "accepted")
_SWITCHES = ("quick", "bench", "strict")
_FLAGS = {name: "-k" if name == "filter" else f"--{name}" for name in ("out", *_VALUES, *_LISTS, *_SWITCHES)}
CAPTURE_INPUTS = ("capture", "capture-args", "capture-directory", "capture-out", "check")
INPUT_NAMES = (*_FLAGS, *CAPTURE_INPUTS, "merge", "packages", "fail-on-error", "image", "registry", "container")
# As `gpureport capture` names them, whose modules cannot be loaded with nothing installed.
_CAPTURE_FOLDER, _CONFIG_NAME = "gpureport-capture", "gpureport.yml"
_GITHUB = "https://github.com"
_REPOSITORY = re.compile(r"[\w.-]+/[\w.-]+", re.ASCII)
_DOWNLOADED = re.compile(r".*?/_actions/([^/]+/[^/]+)/(.+)")


def variable_of(name: str) -> str:
    return f"INPUT_{name.upper().replace('-', '_')}"


def bad_input(name: str, cause: str, detail: str = "") -> ConfigError:
    return ConfigError(f"input '{name}': {cause}", detail=detail)


@dataclass(frozen=True)
class Inputs:
    values: Mapping[str, str]  # only those that are set

    @classmethod
    def from_environment(cls, environment: Mapping[str, str]) -> "Inputs":
        def read(name: str) -> str:
            # A runner keeps a name's hyphens, but some shells drop such variables.
            spellings = (f"INPUT_{name.upper()}", variable_of(name))
            value = next(filter(str.strip, (environment.get(spelling, "") for spelling in spellings)), "")
            return value if name == "capture" else value.strip()

        return cls({name: value for name in INPUT_NAMES if (value := read(name))})

    @property
    def out(self) -> Path:
        return Path(self.values.get("out", DEFAULT_OUT))

    @property
    def captures(self) -> bool:
        return "capture" in self.values or "capture-args" in self.values

    @property
    def checks(self) -> bool:
        return self.switch("check", default=True)

    @property
    def capture_directory(self) -> Path:
        return Path(self.values.get("capture-directory", "."))

    @property
    def capture_out(self) -> Path:
        return Path(self.values.get("capture-out", self.capture_directory / _CAPTURE_FOLDER))

    def of_check(self) -> "Inputs":
        """Those of a step that checks what this one captures."""
        values = {name: value for name, value in self.values.items() if name not in CAPTURE_INPUTS}
        return Inputs(values | {"config": str(self.capture_out / _CONFIG_NAME)}) if self.captures else self

    def switch(self, name: str, default: bool = False) -> bool:
        value = self.values.get(name, str(default))
        if value.lower() not in ("true", "false"):
            raise bad_input(name, f"expected true or false, not '{value}'")
        return value.lower() == "true"

    def items(self, name: str) -> list[str]:
        """A list, by lines or commas. Spaces stay, since paths and adapter names have them."""
        return [item.strip() for item in re.split(r"[,\n]", self.values.get(name, "")) if item.strip()]

    def words(self, name: str) -> list[str]:
        """Split as on a command line, with nothing expanded."""
        lexer = shlex.shlex(self.values.get(name, ""), posix=True)
        lexer.whitespace_split = True
        lexer.escape = lexer.commenters = ""  # Windows paths have backslashes, and URLs have fragments
        try:
            return list(lexer)
        except ValueError:
            raise bad_input(name, "a quote is not closed") from None

    def paths(self, *names: str) -> list[tuple[str, str]]:
        """Those of these inputs that are set, each with its name."""
        given = (name for name in names if name in self.values)
        lists = {name: self.items(name) if name in ("merge", *_LISTS) else [self.values[name]] for name in given}
        return [(name, path) for name, paths in lists.items() for path in paths]

    def to_merge(self) -> list[Path]:
        return [Path(path) for pattern in self.items("merge") for path in _matches(pattern)]

    def arguments(self) -> list[str]:
        """Of the check. Inputs that make no sense together are refused."""
        self.validate_capture()
        if "merge" in self.values:
            return self._merge_arguments()
        for name, path in self.paths("config", "baseline", "accepted", "against"):
            if not os.path.exists(path):
                raise bad_input(name, f"there is no file '{path}'; has an earlier step checked it out?")
        return self.of_check()._run_arguments()

    def validate_capture(self) -> None:
        if not self.captures:
            for name in ("capture-directory", "capture-out", *(() if self.checks else ("check",))):
                if name in self.values:
                    raise bad_input(name, "it goes with 'capture', which is empty")
            return
        if "config" in self.values:
            raise bad_input("config", "a capture writes the config that is checked; name its folder with 'capture-out'")
        if "merge" in self.values:
            raise bad_input("merge", "it runs nothing, so it cannot capture; give each a step of its own")
        for name in () if self.checks else (*_FLAGS, "packages"):
            if self._is_set(name) and name != "out":
                raise bad_input(name, "it has no effect with 'check: false'; remove one of the two")
        if not self.capture_directory.is_dir():
            cause = f"there is no folder '{self.capture_directory}'; has an earlier step checked it out?"
            raise bad_input("capture-directory", cause)
        for name, path in self.paths("against", "reuse", "accepted", "out") if self.checks else ():
            if Path(os.path.realpath(path)).is_relative_to(os.path.realpath(self.capture_out)):
                cause = f"'{path}' is in the folder that this step captures into; name another with 'capture-out'"
                raise bad_input(name, cause)

    def reword(self, error: ConfigError) -> ConfigError:
        """Name the input where the command line's message names its flag."""
        for name, flag in _FLAGS.items():
            if error.location is None and name in self.values and re.search(rf"(?<![\w-]){flag}\b", error.cause):
                return bad_input(name, re.sub(r"^argument \S+: | \(see `.*--help`\)$", "", error.cause), error.detail)
        return error

    def _is_set(self, name: str) -> bool:
        return self.switch(name) if name in _SWITCHES else name in self.values

    def _run_arguments(self) -> list[str]:
        # Joined by "=", a value that starts with a hyphen cannot pass for a flag.
        return [
            "run",
            f"--out={self.out}",
            *(f"{_FLAGS[name]}={self.values[name]}" for name in _VALUES if name in self.values),
            *(f"{_FLAGS[name]}={item}" for name in _LISTS for item in self.items(name)),
            *(_FLAGS[name] for name in _SWITCHES if self.switch(name)),
        ]

    def _merge_arguments(self) -> list[str]:
        for name in _FLAGS:
            if self._is_set(name) and name not in ("out", "strict"):
                raise bad_input(name, "it has no effect with 'merge', which runs nothing; remove one of the two")
        reports: list[str] = []
        for pattern in self.items("merge") or [self.values["merge"]]:
            if not (found := _matches(pattern)):
                raise bad_input("merge", f"no file matches '{pattern}'")
            reports += map(os.path.normpath, found)
        strict = ["--strict"] if self.switch("strict") else []
        return ["merge", f"--out={self.out}", *strict, "--", *dict.fromkeys(reports)]


def _matches(pattern: str) -> list[str]:
    return [pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern, recursive=True))


@dataclass(frozen=True)
class Origin:
    """The repository and the ref that a workflow took the action from."""

    repository: str
    ref: str
    is_on_github: bool  # on another server, the same name at github.com and ghcr.io may be a stranger's

    @property
    def manual(self) -> str:
        """The address of its docs folder, where that is sure."""
        return f"{_GITHUB}/{self.repository}/blob/{quote(self.ref)}/docs" if self.is_on_github else ""


def origin_of(environment: Mapping[str, str], workspace: Path) -> Origin | None:
    """None for `uses: ./`.

    GitHub's runner says it by where it puts the action. Its variables are empty in a composite action, or name an
    action around this one; they serve on other runners.
    """
    folder = Path(environment.get("GITHUB_ACTION_PATH") or workspace)
    if folder.resolve().is_relative_to(workspace.resolve()):
        return None
    repository, ref = (environment.get(f"GITHUB_ACTION_{name}", "") for name in ("REPOSITORY", "REF"))
    if downloaded := _DOWNLOADED.fullmatch(folder.as_posix()):
        repository, ref = downloaded.groups()
    if not (ref and _REPOSITORY.fullmatch(repository)):
        return None
    return Origin(repository, ref, environment.get("GITHUB_SERVER_URL") == _GITHUB)
