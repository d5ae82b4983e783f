"""What a workflow gives the action: its inputs, as the command line that they stand for, and where it is from.

The command line itself checks most values.
"""

import glob
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from gpureport.errors import ConfigError
from gpureport.results.report import DEFAULT_OUT

_BENCH_VALUES = ("baseline", "threshold", "duration")
_VALUES = ("config", "filter", "shard", "seed", "timeout", "budget", "jobs", "machine", *_BENCH_VALUES)
_LISTS = ("adapter", "require")
_SWITCHES = ("quick", "bench", "strict")
_FLAGS = {name: "-k" if name == "filter" else f"--{name}" for name in ("out", *_VALUES, *_LISTS, *_SWITCHES)}
INPUT_NAMES = (*_FLAGS, "merge", "packages", "fail-on-error", "image", "registry", "container")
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
            return next(filter(None, (environment.get(spelling, "").strip() for spelling in spellings)), "")

        return cls({name: value for name in INPUT_NAMES if (value := read(name))})

    @property
    def out(self) -> Path:
        return Path(self.values.get("out", DEFAULT_OUT))

    def switch(self, name: str, default: bool = False) -> bool:
        value = self.values.get(name, str(default))
        if value.lower() not in ("true", "false"):
            raise bad_input(name, f"expected true or false, not '{value}'")
        return value.lower() == "true"

    def items(self, name: str) -> list[str]:
        """A list, by lines or commas. Spaces stay, since paths and adapter names have them."""
        return [item.strip() for item in re.split(r"[,\n]", self.values.get(name, "")) if item.strip()]

    def paths(self) -> list[tuple[str, str]]:
        """Each input that names a file or folder, with that name."""
        single = [(name, self.values[name]) for name in ("config", "out", "baseline") if name in self.values]
        return single + [("merge", pattern) for pattern in self.items("merge")]

    def to_merge(self) -> list[Path]:
        return [Path(path) for pattern in self.items("merge") for path in _matches(pattern)]

    def arguments(self) -> list[str]:
        return self._merge_arguments() if "merge" in self.values else self._run_arguments()

    def reword(self, error: ConfigError) -> ConfigError:
        """Name the input where the command line's message names its flag."""
        for name, flag in _FLAGS.items():
            if error.location is None and name in self.values and re.search(rf"(?<![\w-]){flag}\b", error.cause):
                return bad_input(name, re.sub(r"^argument \S+: | \(see `.*--help`\)$", "", error.cause), error.detail)
        return error

    def _run_arguments(self) -> list[str]:
        for name in ("config", "baseline"):
            if name in self.values and not os.path.exists(self.values[name]):
                raise bad_input(name, f"there is no file '{self.values[name]}'; has an earlier step checked it out?")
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
            is_set = self.switch(name) if name in _SWITCHES else name in self.values
            if is_set and name not in ("out", "strict"):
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
