"""The command that starts the entry point in the image: which image, what it sees, and which GPUs it gets."""

import contextlib
import os
import platform
import re
import secrets
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from gpureport.errors import ConfigError
from gpureport.github.children import ask, run_setup
from gpureport.github.inputs import Inputs, Origin, bad_input, variable_of
from gpureport.github.runner import RUNNER_VARIABLES, Annotation, Runner, log_group
from gpureport.github.source import SOURCE_IN_IMAGE, source_tag
from gpureport.report.docker import hides_image, project_of
from gpureport.version import VERSION

_PROXY_VARIABLES = ("http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
_PIP_VARIABLES = ("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", *_PROXY_VARIABLES)
_GITHUB_REGISTRY = "ghcr.io"
# Docker takes a first part with no dot or port for an account on Docker Hub.
_REGISTRY = re.compile(r"(?=localhost(/|$)|[^/]*[.:])[a-z0-9][a-z0-9.-]*(:\d+)?(/[a-z0-9][a-z0-9._-]*)*")
_SHARED_TAG = f"gpureport-action:{VERSION}"  # keeps the layers for later builds
# Run in the container: it adds a line to each file that it is given, and prints each folder's identity.
_ANSWER = (
    'for path; do if [ -f "$path" ]; then echo >>"$path"; elif [ -d "$path" ]; then stat -c %d:%i "$path"; fi; done'
)
_REMEDY = (
    "Docker looks for a mounted path on its engine's machine, so a job with 'container:' or a remote engine gets"
    " an empty folder. Set the action's input 'container: false', or run the job directly on the runner."
)
_NVIDIA_TOOLKIT = ("nvidia-container-runtime-hook", "nvidia-ctk")

_Question = tuple[Path, Callable[[list[str]], bool]]  # a path for _ANSWER, and the test of what it printed and did


def validate_container(runner: Runner, inputs: Inputs) -> None:
    if sys.platform != "linux" or not shutil.which("docker"):
        raise bad_input("container", "the image needs Linux and Docker; set 'container: false' to run on the host")
    for name, path in inputs.paths("out", "baseline", "merge"):
        if not _is_shared(runner, Path(os.path.abspath(runner.workspace / path))):
            raise bad_input(name, f"the container sees only the workspace and RUNNER_TEMP, and '{path}' is in neither")


@contextlib.contextmanager
def container_command(
    runner: Runner, inputs: Inputs, action: Path, origin: Origin | None
) -> Iterator[tuple[list[str], str]]:
    """With how the image was got, in words."""
    mounts = _mounts(runner)
    run = ["docker", "run", "--rm", "--init", f"--user={_calling_user()}", "--env=HOME=/tmp"]
    run += [f"--volume={path}:{path}" for path in mounts]
    run += [f"--volume={path}:{path}:ro" for path in _read_only_mounts(runner, inputs)]
    variables = [*RUNNER_VARIABLES, *map(variable_of, inputs.values)]
    variables += _PIP_VARIABLES if "packages" in inputs.values else ()
    with _provided_image(inputs, action, origin) as (image, way):
        with log_group("Check that the container sees the workspace"):
            shell = [*run, "--entrypoint=/bin/sh", "--", image]
            prove_shared(mounts, lambda arguments: run_setup([*shell, *arguments], "Docker could not start the image"))
        command = [
            *run,
            f"--hostname={platform.node()[:64]}",  # reports name the machine by it
            f"--workdir={runner.workspace}",
            *(f"--env={name}" for name in variables if name in os.environ),
            *gpu_options(runner),
            "--",
            image,
        ]
        yield command, way


def _mounts(runner: Runner) -> list[Path]:
    """Each is mounted at its own path, so that a path means the same inside and outside."""
    folders = [path for path in (runner.workspace, runner.temp) if path]
    files = [path for path in (runner.output_file, runner.summary_file) if path]
    for file in files:
        file.touch()  # or Docker would create a folder there
    return list(dict.fromkeys(folders + files))


def _is_shared(runner: Runner, path: Path) -> bool:
    return any(path.is_relative_to(folder) for folder in (runner.workspace, runner.temp) if folder)


def _read_only_mounts(runner: Runner, inputs: Inputs) -> list[Path]:
    """What the check only reads may lie anywhere, as a base that is checked out beside the workspace does."""
    mounts = []
    for name, given in inputs.paths("config", "against", "reuse", "accepted"):
        named = Path(os.path.abspath(runner.workspace / given))
        is_linked_out = _is_shared(runner, named) and not named.resolve().is_relative_to(runner.workspace.resolve())
        path = named.resolve() if is_linked_out else named
        if _is_shared(runner, path) or not path.exists():
            continue
        mount = project_of(path, runner.workspace) if name in ("config", "against") else path
        if hides_image(mount):
            raise bad_input(name, f"the container has a {mount} of its own; put '{given}' in another folder")
        mounts.append(mount)
    return list(dict.fromkeys(mounts))


def _calling_user() -> str:
    """A rootless engine maps its root to the calling user, and any other id to one that cannot write the workspace."""
    info = ask(["docker", "info"])
    if info.returncode:
        raise ConfigError("Docker does not answer; start it, or set 'container: false'", detail=info.stderr.strip())
    rootless = {"rootless", "rootless: true"} & {line.strip() for line in info.stdout.splitlines()}
    return "0:0" if rootless else f"{os.getuid()}:{os.getgid()}"


class _NotPulledError(Exception):
    """Why the image has to be built."""


@contextlib.contextmanager
def _provided_image(inputs: Inputs, action: Path, origin: Origin | None) -> Iterator[tuple[str, str]]:
    """The one that the step names, one that was published from this very source, or a new one; and which, in words.

    It has a tag for this step alone, since another job may move a shared one. An id would do as well, but some
    builders write one to --iidfile that the engine does not know, or none.
    """
    if given := inputs.values.get("image"):
        yield given, f"used the image {given}"
        return
    own = f"{_SHARED_TAG}-{secrets.token_hex(8)}"
    try:
        try:
            way = f"pulled {_pull(_repository(inputs, origin), source_tag(action), own)}"
        except _NotPulledError as reason:
            _build(action, own)
            way = f"built the image, since {reason}"
        yield own, way
    finally:
        ask(["docker", "rmi", own])


def _repository(inputs: Inputs, origin: Origin | None) -> str:
    registry = inputs.values.get("registry", "").lower().rstrip("/")
    if registry == "none":
        raise _NotPulledError("'registry' is none")
    if registry and not _REGISTRY.fullmatch(registry):
        raise bad_input("registry", f"expected a host such as ghcr.io, or none, not '{inputs.values['registry']}'")
    if origin is None:
        raise _NotPulledError("the action is a local one")
    if not (registry or origin.is_on_github):
        raise _NotPulledError("the workflow is not on github.com, and names no 'registry'")
    return f"{registry or _GITHUB_REGISTRY}/{origin.repository.lower()}"


def _pull(repository: str, tag: str, own: str) -> str:
    """A tag can be put on any image, so the files in it are hashed again."""
    name = f"{repository}:{tag}"
    with log_group("Pull the gpureport image, if one was published from this source"):
        try:
            run_setup(["docker", "pull", "--quiet", name], "no image")
            run_setup(["docker", "tag", name, own], "no image")
        except ConfigError:
            raise _NotPulledError(f"{name} could not be pulled") from None
    program = ["--entrypoint=/opt/venv/bin/python", own, "-I", "-m", "gpureport.github.source", SOURCE_IN_IMAGE]
    if ask(["docker", "run", "--rm", *program]).stdout.strip() != tag:
        ask(["docker", "rmi", own])
        raise _NotPulledError(f"{name} holds other source, or does not run here")
    return name


def _build(action: Path, own: str) -> None:
    # Some buildx builders keep the image to themselves without --load, which the classic builder refuses.
    load = ["--load"] if "--load" in ask(["docker", "build", "--help"]).stdout else []
    with log_group("Build the gpureport image"):
        tags = [f"--tag={_SHARED_TAG}", f"--tag={own}"]
        run_setup(["docker", "build", *load, *tags, str(action)], "the image did not build")


def prove_shared(mounts: Sequence[Path], run_shell: Callable[[list[str]], list[str]]) -> None:
    """Proves that the container sees the step's own folders and files.

    Docker looks for a mount's source on the engine's machine, and mounts an empty folder where it finds none. From
    inside a job container, the built-in checks would then pass in place of the user's. `run_shell` gives its arguments
    to `sh` in the container, and returns the last lines of the output.
    """
    with contextlib.ExitStack() as stack:
        try:
            questions = {mount: stack.enter_context(_question_about(mount)) for mount in mounts}
        except OSError as error:
            raise ConfigError(f"cannot use {error.filename}: {error.strerror}") from None
        lines = run_shell(["-c", f"{_ANSWER}; true", "sh", *(str(path) for path, _ in questions.values())])
        for mount, (_, is_answered) in questions.items():
            if not is_answered(lines):
                raise ConfigError(f"the container does not see this job's {mount}, or cannot write to it. {_REMEDY}")


@contextlib.contextmanager
def _question_about(mount: Path) -> Iterator[_Question]:
    """A file must grow by the container's line. A folder gets a new file for that, unless it is read-only."""
    if not mount.is_dir():
        size = mount.stat().st_size
        try:
            yield mount, lambda _: mount.stat().st_size > size
        finally:
            os.truncate(mount, size)
    elif os.access(mount, os.W_OK):
        with tempfile.NamedTemporaryFile(prefix=".gpureport-", dir=mount) as mark:
            yield Path(mark.name), lambda _: os.path.getsize(mark.name) > 0
    else:
        status = mount.stat()
        yield mount, lambda lines: f"{status.st_dev}:{status.st_ino}" in lines


def gpu_options(runner: Runner, dev: Path = Path("/dev")) -> list[str]:
    """The options of `docker run` that pass in the runner's GPUs."""
    nodes = sorted(dev.glob("dri/renderD*"))  # AMD's and Intel's
    groups = sorted({node.stat().st_gid for node in nodes})  # each has another number, or none, inside the image
    passed_in = [*(f"--device={node}" for node in nodes), *(f"--group-add={group}" for group in groups)]
    return _nvidia_options(runner, dev) + passed_in


def _nvidia_options(runner: Runner, dev: Path) -> list[str]:
    # /dev/dxg is WSL's GPU, of any vendor.
    if not ((dev / "nvidiactl").exists() or ((dev / "dxg").exists() and shutil.which("nvidia-smi"))):
        return []
    if any(map(shutil.which, _NVIDIA_TOOLKIT)):
        return ["--gpus=all"]
    # Docker would refuse to start with --gpus.
    advice = "Install the NVIDIA Container Toolkit on this runner, or set 'container: false'."
    runner.annotate(Annotation("The NVIDIA GPU cannot be passed into the container", advice, level="warning"))
    return []
