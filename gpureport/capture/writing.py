"""From recordings to a folder with a config, its shaders and its data."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from gpureport.capture.check import check_keys
from gpureport.capture.folder import fill, free_folder, replacing
from gpureport.capture.folding import Captured, fold
from gpureport.capture.limits import Limits
from gpureport.capture.omissions import Omission, left_out_lines, omissions_of
from gpureport.capture.recording import Recordings
from gpureport.capture.values import npy_bytes
from gpureport.config.loader import load_config
from gpureport.config.locating import DEFAULT_NAMES
from gpureport.errors import ConfigError, display_path
from gpureport.init.lines import Entry, render
from gpureport.numerics.dtypes import Array
from gpureport.plan.cases import plan_case
from gpureport.plan.kernels import forget_shaders
from gpureport.report.text import counted

_OPENING = """\
# Written by `gpureport capture`. Each check replays one dispatch, on what its buffers and textures held just before.
# No values are compared with a reference until a check is given an `expect`.
"""
_NO_WORK = (
    "the program did no compute work that could be seen. It must submit a dispatch through wgpu-py or Node's `webgpu`"
    " package, and keep the PYTHONPATH or NODE_OPTIONS that it is given. Bun ignores NODE_OPTIONS, so it must keep"
    " BUN_OPTIONS, and use that package too. Deno needs --allow-env, --allow-read and --allow-write; without those,"
    " and in a page, import the recorder (`gpureport capture --recorder`)"
)
_MAX_SAID = 20


@dataclass(frozen=True)
class Outcome:
    config: Path | None  # None if the program did no work
    lines: list[str]  # for the user
    error: str = ""


def write_capture(recordings: Recordings, wanted: Path, limits: Limits) -> Outcome:
    """Even with no check there is a config, if work was left out: an earlier capture must not pass in its place."""
    kernels = fold(recordings.dispatches, limits)
    if not (kernels or omissions_of(kernels, recordings)):
        return Outcome(None, [], _NO_WORK)
    folder = free_folder(wanted)
    with replacing(folder) as draft:
        while True:
            omissions, kept = omissions_of(kernels, recordings), [kernel for kernel in kernels if kernel.kept]
            fill(draft, _files(kept, omissions, folder))
            if not _leave_out_refused(draft / DEFAULT_NAMES[0], kept):
                break
    config, checks = folder / DEFAULT_NAMES[0], sum(len(kernel.kept) for kernel in kept)
    dispatches = f"{recordings.submitted:,} dispatch{'es' * (recordings.submitted != 1)}"
    totals = f"{counted(len(kept), 'kernel')} from {dispatches}, as {counted(checks, 'check')}"
    lines = [f"Captured {totals} in {display_path(config)}.", *(each.message for each in omissions[:_MAX_SAID])]
    if len(omissions) > _MAX_SAID:
        lines.append(f"Left out: {len(omissions) - _MAX_SAID:,} more, listed at the top of the config")
    if any(omission.level == "error" for omission in omissions):
        lines.append("Some of the program's work is unchecked, so the check of this capture is red.")
    if folder != wanted:
        moved = f"{display_path(wanted)} changed while the program ran, so the capture is in {display_path(folder)}"
        return Outcome(config, lines, moved)
    return Outcome(config, lines, "" if kept else "all of the program's compute work was left out")


def _leave_out_refused(path: Path, kernels: list[Captured]) -> bool:
    """One check that a config cannot hold would cost all the others their run. True if there was one."""
    works = [(kernel, work) for kernel in kernels for work in kernel.kept]
    forget_shaders()
    for check, (kernel, work) in zip(load_config(path).checks, works, strict=True):
        try:
            plan_case(check, {})
        except ConfigError as error:
            kernel.kept.remove(work)
            kernel.leave_out([work], f"a config cannot describe it ({error.cause})")
    return len(works) > sum(len(kernel.kept) for kernel in kernels)


def _files(kernels: list[Captured], omissions: list[Omission], folder: Path) -> Iterator[tuple[str, bytes]]:
    """One check's data at a time. A shader or an array that several checks use is stored once."""
    shaders: dict[str, str] = {}
    saved: dict[bytes, str] = {}
    pending: dict[str, bytes] = {}
    lines = [*left_out_lines(omissions, folder), "checks:" if kernels else ""]

    def save(check: str, name: str, array: Array) -> str:
        data = npy_bytes(array)
        if (digest := hashlib.sha256(data).digest()) not in saved:
            file = f"data/{check}/{name[:48]}"
            while f"{file}.npy".casefold() in map(str.casefold, pending):
                file += "_"
            saved[digest], pending[f"{file}.npy"] = f"{file}.npy", data
        return saved[digest]

    for kernel in kernels:
        if kernel.code not in shaders:
            shaders[kernel.code] = f"shaders/{kernel.name}.wgsl"
            yield shaders[kernel.code], kernel.code.encode()
        for number, work in enumerate(kernel.kept, 1):
            name = f"{kernel.name}.{number}" if len(kernel.kept) > 1 else kernel.name
            keys = list(check_keys(work, shaders[kernel.code], partial(save, name), folder))
            lines += [*render([Entry(name, keys)], depth=1), ""]
            yield from pending.items()
            pending.clear()
    yield DEFAULT_NAMES[0], (_OPENING + "\n".join(lines)).encode()
