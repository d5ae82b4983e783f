"""The worker's side of `gpureport lint`: Chrome's compiler and WebGPU's default limits, for one shader."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path

from gpureport.engines.tint import NoTintError, refusal_of
from gpureport.errors import UserError
from gpureport.plan import limits
from gpureport.results.cases import Finding
from gpureport.results.lint import Linted
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.loading import read_shader
from gpureport.wgsl.preprocess.expand import preprocess
from gpureport.wgsl.syntax.nodes import Module
from gpureport.wgsl.syntax.parser import parse_module
from gpureport.worker.judging.user_errors import explain_error


def lint_shader(path: Path, defines: Mapping[str, object], folders: Sequence[Path]) -> Linted | str:
    """Or why it could not be done."""
    try:
        source = preprocess(read_shader(path), defines, folders)
        refusal = refusal_of(source)
    except NoTintError as error:
        return error.cause
    except UserError as error:
        return Linted((explain_error(error),))
    if refusal:
        return Linted((Finding(kind="portability", message=str(refusal), places=refusal.places),))
    results = list(_limits(parse_module(source)))
    return Linted(
        tuple(dict.fromkeys(result for result in results if isinstance(result, Finding))),
        tuple(result for result in results if isinstance(result, str)),
    )


def _limits(module: Module) -> Iterator[Finding | str]:
    if not module.entry_points:
        yield "it has no @compute entry point, so no limit was checked"
    for entry in module.entry_points:
        try:
            kernel = Kernel(module, entry, {})
        except UserError as error:
            yield f"the limits of '{entry}' were not checked: {error.cause}"
            continue
        for need in chain(limits.kernel_needs(kernel), limits.declared_size_needs(kernel)):
            if finding := limits.over_limit([need], {}, hold_to_webgpu=True):
                yield finding
