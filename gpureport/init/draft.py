"""Drafts a whole config: one check for each entry point of each shader."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from gpureport.config.reading import UNFINISHED
from gpureport.errors import ConfigError, ShaderError, UserError, display_path
from gpureport.init.check import CheckDraft
from gpureport.init.lines import Entry, quoted, render
from gpureport.init.variant import Variant, bare_defines, read_variant, with_stand_ins
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.loading import every_shader, short_name
from gpureport.wgsl.source import as_wgsl
from gpureport.wgsl.syntax.nodes import Module

_HEADER = "# Drafted by `gpureport init`. Fill in anything that is marked, review the guesses, then run `gpureport`."
_STAND_INS = (64, 32)  # two, to tell whether the workgroup size depends on them


class Draft(Struct, frozen=True):
    text: str
    obstacles: list[str]  # one for each shader that could not be read, and has only a stub

    @property
    def is_unfinished(self) -> bool:
        return bool(re.search(rf"\b{UNFINISHED}\b", self.text))


def draft_config(
    shaders: Sequence[Path], folder: Path, defines: Mapping[str, object], include: Sequence[Path]
) -> Draft:
    """Paths are written relative to `folder`. An entry point that cannot be checked is named in a comment."""
    checks: dict[str, Entry] = {}
    left_out: list[str] = []
    obstacles: list[str] = []
    for path in {os.path.abspath(shader): shader for shader in every_shader(shaders)}.values():
        variant = Variant([])
        try:
            variant = read_variant(path, defines, include)
            if variant.module is None:
                obstacles.append(variant.obstacle)
            for drafted in _checks_of(path, folder, defines, variant, left_out):
                check = drafted.reworded(variant.in_own_words)
                names = (check.key if count == 1 else f"{check.key}_{count}" for count in range(1, len(checks) + 2))
                name = next(name for name in names if name not in checks)
                checks[name] = Entry(name, check.value, check.comment)
        except ShaderError as error:
            raise ConfigError(variant.in_own_words(error.cause), error.location) from None
    if not checks:
        raise ConfigError(f"there is nothing to check: {left_out[0]}")
    notes = [f"# Left out: {' '.join(reason.split())}" for reason in left_out]
    return Draft("\n".join([_HEADER, *notes, *render([Entry("checks", list(checks.values()))]), ""]), obstacles)


def _checks_of(
    path: Path, folder: Path, defines: Mapping[str, object], variant: Variant, left_out: list[str]
) -> Iterator[Entry]:
    stem = re.sub(r"\W+", "_", short_name(path)).strip("_") or "kernel"
    shader = Entry("wgsl", _relative(path, folder))
    folders = ", ".join(_relative(each, folder) for each in variant.include)
    preprocessing = [Entry("include", folders and f"[{folders}]"), Entry("defines", _defines(variant, defines))]
    if variant.module is None:
        rest = [Entry(key, UNFINISHED) for key in ("inputs", "dispatch", "outputs")]
        yield Entry(stem, [shader, *preprocessing, *rest], f"for more, run init with -D or -I: {variant.obstacle}")
        return
    if not (entries := variant.module.entry_points):
        left_out.append(f"{display_path(path)} has no @compute entry point")
    for entry in entries:
        try:
            kernel, other = (_kernel(variant.module, entry, number) for number in _STAND_INS)
        except ShaderError:
            raise
        except UserError as error:
            left_out.append(variant.in_own_words(f"entry point '{entry}': {error}"))
            continue
        knows_size = kernel.workgroup_size == other.workgroup_size and not variant.assumes_numbers
        driving = CheckDraft(kernel, knows_size).entries()
        if len(entries) == 1:
            yield Entry(stem, [shader, *preprocessing, *driving])
        else:
            comment = "entry points that run in turn can be one check, with `passes`" if entry == entries[0] else ""
            name = stem if entry == "main" else entry
            yield Entry(name, [shader, Entry("entry", quoted(entry)), *preprocessing, *driving], comment)


def _kernel(module: Module, entry: str, stand_in: int) -> Kernel:
    unset = {name: stand_in for name, override in module.declared("override").items() if not override.initializer}
    return Kernel(with_stand_ins(module, stand_in), entry, unset).runnable()


def _defines(variant: Variant, given: Mapping[str, object]) -> list[Entry]:
    bare = [name for name in bare_defines(variant.module) if name not in variant.unset] if variant.module else []
    return [
        *(Entry(name, quoted(as_wgsl(value))) for name, value in given.items()),
        *(Entry(name, UNFINISHED) for name in variant.unset),
        *(Entry(name, UNFINISHED, "used and not declared in this variant") for name in bare),
        *(Entry(name, "false", "tested by the shader") for name in variant.switches if name not in bare),
    ]


def _relative(path: Path, folder: Path) -> str:
    try:
        return quoted(Path(os.path.relpath(path.parent.resolve() / path.name, folder.resolve())).as_posix())
    except ValueError:  # on another Windows drive
        return quoted(path.resolve().as_posix())
