"""Reruns in the image, and what a container must be given to read a config that lies outside the working folder."""

import contextlib
import shlex
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path

from gpureport.report.findings import Group

_RUN = 'docker run --rm --user "$(id -u):$(id -g)" -v "$PWD:/work"'
_OF_IMAGE = (
    "/opt/venv",
    "/opt/source",
    "/tmp/cache",
    "/usr/bin",
    "/usr/lib",
    "/usr/share/vulkan",
    "/etc/passwd",
    "/work",
)


def prefix(groups: Iterable[Group]) -> str:
    """What takes the place of `gpureport` in each of their reruns. Empty if none is a command."""
    commands = _commands(groups)
    mounts = dict.fromkeys(mount for command in commands for mount in _mounts(command))
    volumes = [f"-v {shlex.quote(f'{mount}:{mount}:ro')}" for mount in mounts]
    return " ".join([_RUN, *volumes, "-w /work IMAGE"]) if commands else ""


def first_command(groups: list[Group]) -> str:
    return next((prefix(groups) + command.removeprefix("gpureport") for command in _commands(groups)), "")


def _commands(groups: Iterable[Group]) -> list[str]:
    return [group.lead.rerun for group in groups if group.lead.rerun.startswith("gpureport ")]


def _mounts(command: str) -> Iterator[Path]:
    """A rerun gives a path in full only where it lies outside the working folder."""
    with contextlib.suppress(ValueError, OSError):  # a report that is merged may hold anything
        for flag, word in pairwise(shlex.split(command)):
            if flag in ("-c", "--against", "--accepted") and word.startswith("/"):
                project = project_of(Path(word), Path.cwd())
                yield Path(word) if flag == "--accepted" or hides_image(project) else project


def project_of(config: Path, working_folder: Path) -> Path:
    """The folder that holds the files which it names too: its checkout, or else the folder beside the working one."""
    own = config if config.is_dir() else config.parent
    apart = [folder for folder in (own, *own.parents) if not working_folder.is_relative_to(folder)]
    checkouts = [folder for folder in apart if (folder / ".git").exists()]
    beside = [folder for folder in apart if folder.parent == working_folder.parent and not hides_image(folder)]
    return (checkouts or beside or [own])[0]


def hides_image(mount: Path) -> bool:
    return any(Path(needed).is_relative_to(mount) for needed in _OF_IMAGE)
