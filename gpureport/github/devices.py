"""The options of `docker run` that pass in the runner's GPUs."""

import shutil
from pathlib import Path

from gpureport.github.commands import Annotation
from gpureport.github.runner import Runner

_NVIDIA_TOOLKIT = ("nvidia-container-runtime-hook", "nvidia-ctk")


def gpu_options(runner: Runner, dev: Path = Path("/dev")) -> list[str]:
    return [*_nvidia_options(runner, dev), *_render_node_options(dev)]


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


def _render_node_options(dev: Path) -> list[str]:
    """AMD and Intel. A node's group has another number, or none, inside the image."""
    nodes = sorted(dev.glob("dri/renderD*"))
    groups = sorted({node.stat().st_gid for node in nodes})
    return [*(f"--device={node}" for node in nodes), *(f"--group-add={group}" for group in groups)]
