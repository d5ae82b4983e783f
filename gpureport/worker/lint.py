"""The worker's side of `gpureport lint`: what browsers refuse or lack in one shader."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path

from gpureport.case import messages
from gpureport.engines.tint import NoTintError, Refusal, pipeline_refusal_of, refusal_of
from gpureport.errors import UserError
from gpureport.plan import limits
from gpureport.plan.browsers import extension_lacks, storage_uses, texture_lacks
from gpureport.records import replace
from gpureport.results.cases import CaseWarning, Finding, Linted
from gpureport.wgsl.analysis.extensions import matrix_extensions
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.loading import read_shader
from gpureport.wgsl.preprocess.expand import preprocess
from gpureport.wgsl.preprocess.missing import MissingError
from gpureport.wgsl.semantics.program import Program
from gpureport.wgsl.source import Source
from gpureport.wgsl.syntax.nodes import Module
from gpureport.wgsl.syntax.parser import parse_module
from gpureport.wgsl.syntax.tokens import blank_comments

_Result = Finding | CaseWarning | str  # a string says what could not be checked
_MACRO = re.compile(r"\b([A-Z][A-Z0-9_]+)\b\s*")
_DECLARED = re.compile(r"\b(?:(?:alias|const|fn|let|override|struct|var)\s+|var\s*<[\w\s,]*>\s*)(\w+)|\b(\w+)\s*:")


def lint_shader(path: Path, defines: Mapping[str, object], folders: Sequence[Path]) -> Linted | str:
    """Or why it could not be done."""
    try:
        source = preprocess(read_shader(path), defines, folders)
        refusal = refusal_of(source)
    except NoTintError as error:
        return error.cause
    except UserError as error:
        finding = messages.finding_of(error)
        if isinstance(error, MissingError) and error.key == "defines":
            finding = replace(finding, message=_undefined(error.name))
        return Linted((finding,))
    if refusal:
        return Linted((_missing_macro(refusal, source) or _refused(refusal),))
    results = dict.fromkeys(_of_module(parse_module(source)))
    return Linted(
        tuple(result for result in results if isinstance(result, Finding)),
        tuple(result for result in results if isinstance(result, str)),
        tuple(result for result in results if isinstance(result, CaseWarning)),
    )


def _undefined(name: str) -> str:
    return f"'{name}' is not declared; if your program defines it, pass -D {name}=VALUE"


def _missing_macro(refusal: Refusal, source: Source) -> Finding | None:
    """One that stands for more than a name breaks the syntax, at itself or at the next token."""
    code = blank_comments(source).text
    declared = {keyworded or typed for keyworded, typed in _DECLARED.findall(code)}
    for found in () if refusal.undeclared_name else _MACRO.finditer(code):
        if refusal.offset in found.span() and found[1] not in declared:
            message = f"{_undefined(found[1])} (as it stands: {refusal.message})"
            return Finding(
                kind="compile", message=message, places=(source.place(found.start()).with_role("used here"),)
            )
    return None


def _refused(refusal: Refusal) -> Finding:
    if name := refusal.undeclared_name:
        return Finding(kind="compile", message=_undefined(name), places=(refusal.places[0].with_role("used here"),))
    return Finding(kind="portability", message=str(refusal), places=refusal.places)


def _of_module(module: Module) -> Iterator[_Result]:
    program = Program(module, {})
    yield from _over_limits(limits.module_needs(program))
    yield from map(messages.warning_of, extension_lacks(program))
    for name in matrix_extensions(module):
        yield f"no browser ships {name}, and which shapes of matrix a GPU has was not checked"
    if not module.entry_points:
        yield "it has no @compute entry point, so the limits of a kernel were not checked"
    for entry in module.entry_points:
        yield from _of_entry(module, entry)


def _of_entry(module: Module, entry: str) -> Iterator[_Result]:
    # Its bindings are the same whatever the overrides, so any value serves to ask about those.
    stand_ins = {name: 1 for name, each in module.declared("override").items() if each.initializer is None}
    try:
        kernel = Kernel(module, entry, {})
        yield from _over_limits(chain(limits.kernel_needs(kernel), limits.declared_size_needs(kernel)))
        has_values = not kernel.unset_overrides
    except UserError as error:
        yield f"the limits of '{entry}' were not checked: {error.cause}"
        has_values = False
    if not has_values:
        try:
            kernel = Kernel(module, entry, stand_ins)
        except UserError:
            return
    refusal = pipeline_refusal_of(kernel)
    if refusal and (refusal.is_of_binding or not stand_ins or has_values):
        yield _refused(refusal)
    else:
        yield from map(messages.warning_of, texture_lacks(storage_uses(kernel)))


def _over_limits(needs: Iterable[limits.Need]) -> Iterator[Finding]:
    return map(messages.finding_of, filter(None, (limits.over_browsers([need], {}) for need in needs)))
