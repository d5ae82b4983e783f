"""The command that starts the entry point in the image."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

from gpureport.errors import ConfigError
from gpureport.github.children import run_setup
from gpureport.github.commands import log_group
from gpureport.github.devices import gpu_options
from gpureport.github.inputs import Inputs, bad_input, variable_of
from gpureport.github.runner import RUNNER_VARIABLES, Runner
from gpureport.version import VERSION

_PROXY_VARIABLES = ("http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
_PIP_VARIABLES = ("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", *_PROXY_VARIABLES)


def container_command(runner: Runner, inputs: Inputs, action: Path, scratch: Path) -> list[str]:
    if sys.platform != "linux" or not shutil.which("docker"):
        raise bad_input("container", "the image needs Linux and Docker; set 'container: false' to run on the host")
    mounts = _mounts(runner, inputs)
    variables = [*RUNNER_VARIABLES, *map(variable_of, inputs.values)]
    variables += _PIP_VARIABLES if "packages" in inputs.values else ()
    return [
        *("docker", "run", "--rm", "--init", f"--user={_calling_user()}"),
        f"--hostname={platform.node()[:64]}",  # reports name the machine by it
        f"--workdir={runner.workspace}",
        *(f"--volume={path}:{path}" for path in mounts),
        "--env=HOME=/tmp",
        *(f"--env={name}" for name in variables if name in os.environ),
        *gpu_options(runner),
        "--",
        inputs.values.get("image") or _build_image(action, scratch),
    ]


def _mounts(runner: Runner, inputs: Inputs) -> list[Path]:
    """Each is mounted at its own path, so that a path means the same inside and outside."""
    folders = [path for path in (runner.workspace, runner.temp) if path]
    for name, path in inputs.paths():
        if not any(Path(os.path.abspath(runner.workspace / path)).is_relative_to(folder) for folder in folders):
            raise bad_input(name, f"the container sees only the workspace and RUNNER_TEMP, and '{path}' is in neither")
    files = [path for path in (runner.output_file, runner.summary_file) if path]
    for file in files:
        file.touch()  # or Docker would create a folder there
    return list(dict.fromkeys(folders + files))


def _calling_user() -> str:
    """A rootless engine maps its root to the calling user, and any other id to one that cannot write the workspace."""
    info = subprocess.run(["docker", "info"], capture_output=True, text=True, errors="replace", check=False)
    if info.returncode:
        raise ConfigError("Docker does not answer; start it, or set 'container: false'", detail=info.stderr.strip())
    rootless = {"rootless", "rootless: true"} & {line.strip() for line in info.stdout.splitlines()}
    return "0:0" if rootless else f"{os.getuid()}:{os.getgid()}"


def _build_image(action: Path, scratch: Path) -> str:
    """Returns the image's id, since another job on this machine may move the tag."""
    id_file = scratch / "image-id"
    with log_group("Build the gpureport image"):
        build = ["docker", "build", f"--tag=gpureport-action:{VERSION}", f"--iidfile={id_file}", str(action)]
        run_setup(build, "the image did not build")
    return id_file.read_text().strip()
