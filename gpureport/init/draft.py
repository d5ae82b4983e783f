"""Drafts a whole config: one check for each entry point of each shader, read with stand-ins for what it lacks."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from gpureport.config.reading import UNFINISHED
from gpureport.errors import ConfigError, ShaderError, UserError, display_path
from gpureport.init.check import CheckDraft
from gpureport.init.lines import Entry, quoted, render
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.loading import every_shader, read_shader, short_name
from gpureport.wgsl.preprocess.budget import RunawayError
from gpureport.wgsl.preprocess.expand import preprocess
from gpureport.wgsl.preprocess.missing import MissingError
from gpureport.wgsl.semantics.expressions import UndeclaredError
from gpureport.wgsl.semantics.program import Program
from gpureport.wgsl.semantics.tree import Function
from gpureport.wgsl.source import DEFINED_MACRO, Source, as_wgsl
from gpureport.wgsl.syntax.nodes import Module
from gpureport.wgsl.syntax.parser import parse_module
from gpureport.wgsl.syntax.tokens import blank_comments

_HEADER = "# Drafted by `gpureport init`. Fill in anything that is marked, review the guesses, then run `gpureport`."
_STAND_INS = (64, 32)  # two, to tell whether the workgroup size depends on them
_UNKNOWN = "gpureport_unknown"  # begins the stand-in for a placeholder: a name that nothing declares
_OTHER_STAND_INS: tuple[object, ...] = (4, "", [])
_MAX_ATTEMPTS = 100
_CONDITION = re.compile(r"^[ \t]*#[ \t]*(?:else[ \t]+|el)?if(?:n?def)?\b(.*)", re.MULTILINE)
_WESL_CONDITION = re.compile(r"@\s*(?:el)?if\s*\(((?:[^()]|\((?:[^()]|\([^()]*\))*\))*)\)")
_COMPARED = re.compile(r'\b(\w++)\s*+(?:[=!<>]=|[<>])\s*(?:"[^"]*"|\w+)')
_NAME = re.compile(r"\b(?!(?:defined|true|false)\b)[^\W\d]\w*")
_MAX_ROUNDS = 32  # a declaration shows one missing name at a time


class Draft(Struct, frozen=True):
    text: str
    obstacles: list[str]  # one for each shader that could not be read, and has only a stub

    @property
    def is_unfinished(self) -> bool:
        return bool(re.search(rf"\b{UNFINISHED}\b", self.text))


class _Variant:
    """A shader, read with stand-ins and folders for whatever it turns out to lack."""

    def __init__(self, include: Sequence[Path]) -> None:
        self.include = list(include)
        self.module: Module | None = None  # None where no stand-ins made the shader readable
        self.obstacle = ""  # why not
        self.assumes_numbers = False  # a placeholder had to stand for a number, so sizes in the module may be made up
        self.switches: list[str] = []  # that `#ifdef` tests, and that may stay off
        self.unset: list[str] = []  # defines that need a value
        self._stand_ins: dict[str, str] = {}  # the placeholder that each stands for
        self._attempts = 0
        self._ran_away = False

    def in_own_words(self, text: str) -> str:
        """With each placeholder's name in place of its stand-in."""
        return re.sub(rf"{_UNKNOWN}\d+_", lambda match: self._stand_ins[match[0]], text)

    def read(self, path: Path, given: Mapping[str, object]) -> None:
        """Raises ShaderError for a shader that no define could mend."""
        self._source = read_shader(path)
        try:
            self.module = self._attempt(dict(given))
        except ShaderError as error:
            switches, compared = _conditions([self._source])
            may_be_mended = self.unset or switches or compared or isinstance(error, MissingError)
            if isinstance(error, RunawayError) or not may_be_mended:
                raise
            self.obstacle = self.in_own_words(str(error))
            for switch in (name for name in switches if name not in given and not self._has_given_up):
                with contextlib.suppress(ShaderError):
                    self.module = self._attempt({**given, switch: True})
                    self.unset.append(switch)
                    break
        files = {origin.file for origin in self.module.source.origins} if self.module else set()
        included = [Source.read(Path(file)) for file in sorted(files - {self._source.origins[0].file})]
        switches, compared = _conditions([self._source, *included])
        self.unset = [name for name in dict.fromkeys([*self.unset, *compared]) if name not in given]
        self.switches = [name for name in switches if name not in (*given, *self.unset)]

    @property
    def _has_given_up(self) -> bool:
        return self._ran_away or self._attempts > _MAX_ATTEMPTS

    def _attempt(self, defines: dict[str, object]) -> Module:
        self._attempts += 1
        try:
            module = parse_module(preprocess(self._source, defines, self.include))
            self.assumes_numbers = any(type(defines.get(name)) is int for name in self.unset)
            return module
        except RunawayError:
            self._ran_away = True
            raise
        except MissingError as missing:
            failure: ShaderError = missing
            for supplied in self._supplying(missing, defines):
                if self._has_given_up:
                    break
                try:
                    return self._attempt(supplied)
                except ShaderError as error:
                    failure = error if failure is missing else failure
            raise failure from None

    def _supplying(self, missing: MissingError, defines: dict[str, object]) -> Iterator[dict[str, object]]:
        if missing.key == "defines" and missing.name not in defines:
            self.unset.append(missing.name)
            name = f"{_UNKNOWN}{self._attempts}_"  # one of its own, since one may be a type and the next a number
            self._stand_ins[name] = missing.name
            yield from (defines | {missing.name: stand_in} for stand_in in (name, *_OTHER_STAND_INS))
        elif missing.key == "include" and (folder := self._folder_with(missing.name)):
            self.include.append(folder)
            yield defines

    def _folder_with(self, name: str) -> Path | None:
        """Looks below the shader's folder, and a little way into its neighbours."""
        own = Path(self._source.origins[0].file).absolute().parent
        tops = [own, own.parent, *own.glob("*/"), *own.glob("*/*/"), *own.parent.glob("*/")]
        relative = name.replace("::", "/")
        declared = re.compile(rf"#define_import_path\s+({re.escape(name)}|{re.escape(name.rpartition('::')[0])})\s")
        for folder in (top for top in tops if top not in self.include):
            with contextlib.suppress(OSError):
                if any((folder / (relative + suffix)).is_file() for suffix in ("", ".wgsl")):
                    return folder
                if folder != own and any(declared.search(f.read_text(errors="replace")) for f in folder.glob("*.wgsl")):
                    return folder
        return None


def draft_config(
    shaders: Sequence[Path], folder: Path, defines: Mapping[str, object], include: Sequence[Path]
) -> Draft:
    """Paths are written relative to `folder`. An entry point that cannot be checked is named in a comment."""
    checks: dict[str, Entry] = {}
    left_out: list[str] = []
    obstacles: list[str] = []
    for path in {os.path.abspath(shader): shader for shader in every_shader(shaders)}.values():
        variant = _Variant(include)
        try:
            variant.read(path, defines)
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
    path: Path, folder: Path, defines: Mapping[str, object], variant: _Variant, left_out: list[str]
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
    return Kernel(_with_stand_ins(module, stand_in), entry, unset).runnable()


def _defines(variant: _Variant, given: Mapping[str, object]) -> list[Entry]:
    bare = [name for name in _bare_defines(variant.module) if name not in variant.unset] if variant.module else []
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


def _conditions(sources: Sequence[Source]) -> tuple[list[str], list[str]]:
    """The names that `#if` and `@if` test, and those that they compare. Any that the shader defines is left out."""
    text = "\n".join(blank_comments(source).text for source in sources)
    own = set(DEFINED_MACRO.findall(text))
    conditions = " ; ".join(_CONDITION.findall(text) + _WESL_CONDITION.findall(text))
    compared = _NAME.findall(" ".join(_COMPARED.findall(conditions)))
    switches = _NAME.findall(_COMPARED.sub("", conditions))
    return [n for n in dict.fromkeys(switches) if n not in own], [n for n in dict.fromkeys(compared) if n not in own]


def _bare_defines(module: Module) -> list[str]:
    """Names that a shader uses and leaves to its host to define, such as BLOCK_SIZE."""
    added = _with_stand_ins(module, 64).declarations.keys() - module.declarations.keys()
    in_order = dict.fromkeys([*(name for names in module.mentions.values() for name in names), *sorted(added)])
    return [name for name in in_order if name in added and _UNKNOWN not in name]


def _with_stand_ins(module: Module, number: int) -> Module:
    """The module with each such name declared, as f32 or as `number`."""
    for _ in range(_MAX_ROUNDS):
        if not (names := _undeclared(Program(module, {}))):
            break
        added = [f"alias {name} = f32;" if is_type else f"const {name} = {number};" for name, is_type in names.items()]
        lines = [*module.source.lines(), *((line, module.source.origins[-1]) for line in added)]
        module = parse_module(Source.from_lines(lines))
    return module


def _undeclared(program: Program) -> dict[str, bool]:
    """Each with whether it stands for a type. In a body, a name in lower case is more likely a slip."""
    in_bodies = {error for each in program.declarations if isinstance(each, Function) for error in each.errors}
    errors = [error for error in program.errors() if isinstance(error, UndeclaredError)]
    errors.sort(key=lambda error: error.is_type)  # a type's name may also be called
    return {e.name: e.is_type for e in errors if e not in in_bodies or e.name[0].isupper() or _UNKNOWN in e.name}
