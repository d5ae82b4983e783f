"""The valid WGSL that wgpu-native 29 refuses, or crashes on.

It is rewritten where that is cheap, and the rest is left to the simulator. One of the rewrites unpacks f16 values, so
the workaround for Mesa 22.3's `unpack2x16float` is here too.
"""

import re
from collections import defaultdict
from collections.abc import Iterator

from gpureport.engines.interface import CompilerCrashError
from gpureport.wgsl import types
from gpureport.wgsl.analysis.f16 import holds_f16
from gpureport.wgsl.analysis.loops import can_reach_end
from gpureport.wgsl.analysis.references import arguments_to_parts
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.rewrite import LINEAR_BUILTINS, Edit, Rewrite, erase, ids_from_index, on_one_line
from gpureport.wgsl.semantics import tree
from gpureport.wgsl.source import Span
from gpureport.wgsl.syntax.nodes import AttributeSyntax, Module, NameSyntax
from gpureport.wgsl.syntax.tokens import blank_comments

_LANE_READERS = ("subgroupBroadcast", "subgroupShuffle", "quadBroadcast")
# wgpu-native 29 lacks this built-in function.
_ELECT = "fn subgroupElect() -> bool { return subgroupExclusiveAdd(1u) == 0u; }\n"
_UNPACK_CALL = re.compile(r"\bunpack2x16float(?=\s*\()")
_UNPACK = """
fn gpureport_unpack(word: u32) -> vec2<f32> {
    return vec2<f32>(unpack2x16float(word).x, unpack2x16float(word >> 16u).x);
}
"""
_F16_CASTS = """
fn gpureport_halves2(word: u32) -> vec2<f16> { return vec2<f16>(gpureport_unpack(word)); }
fn gpureport_halves4(words: vec2<u32>) -> vec4<f16> {
    return vec4<f16>(gpureport_halves2(words.x), gpureport_halves2(words.y));
}
"""


def avoid_refusals(kernel: Kernel) -> Rewrite:
    module = kernel.module
    functions = [each for each in kernel.program.declarations if isinstance(each, tree.Function)]
    called = {term.name for each in functions for term in tree.terms_in(each.body) if isinstance(term, tree.Operation)}
    edits = [*_directives(module), *_attributes(module), *_whole_variable_parameters(kernel)]
    edits += [edit for each in functions for edit in (*_unsigned_lanes(each), *_last_return(module, each))]
    # What is not reached is not rewritten, so it has to go. Otherwise it stays, and its mistakes are reported.
    if any(map(_has_gap, functions)) or any(map(_is_linear_builtin, module.attributes)):
        reached = set(kernel.functions)
        edits += [_erased(module, each) for each in functions if each not in reached]
    casts = Rewrite(_unpacking(kernel)) + _f16_casts(kernel)
    declarations = _ELECT if "subgroupElect" in called else ""
    if casts.edits:
        declarations += _UNPACK
    return Rewrite(tuple(edits), declarations) + casts + _builtin_values(kernel)


def _directives(module: Module) -> Iterator[Edit]:
    """wgpu-native 29 has the subgroup built-ins, but rejects the directive that the spec demands for them."""
    for directive in module.directives:
        if directive.keyword == "requires":
            yield erase(module.source, directive)
        elif directive.keyword == "enable" and "subgroups" in directive.names:
            kept = ", ".join(name for name in directive.names if name != "subgroups")
            yield Edit.replace(directive, f"enable {kept};" if kept else "")


def _is_linear_builtin(attribute: AttributeSyntax) -> bool:
    names = [each.name for each in attribute.arguments if isinstance(each, NameSyntax)]
    return attribute.name == "builtin" and any(name in LINEAR_BUILTINS for name in names)


def _attributes(module: Module) -> Iterator[Edit]:
    """wgpu-native 29 takes neither `@diagnostic` nor the built-in values that are linear indexes."""
    for attribute in module.attributes:
        if attribute.name == "diagnostic" or _is_linear_builtin(attribute):
            yield erase(module.source, attribute)


def _erased(module: Module, function: tree.Function) -> Edit:
    start = min([function.syntax.start, *(attribute.start for attribute in function.syntax.attributes.values())])
    return erase(module.source, Span(start, function.syntax.end))


def _has_gap(function: tree.Function) -> bool:
    is_refused = any(map(_is_refused_parameter, function.parameters)) or any(_fatal_terms(function))
    return is_refused or any(map(_regroups_bits, tree.terms_in(function.body)))


def _unsigned_lanes(function: tree.Function) -> Iterator[Edit]:
    """wgpu-native 29 takes a lane's number only as a u32, which even a plain `0` is not."""
    for term in tree.terms_in(function.body):
        reads_lane = isinstance(term, tree.Operation) and term.name in _LANE_READERS
        if reads_lane and (lane := term.operands[1]).type == types.I32:
            yield from (Edit.insert(lane.start, "u32("), Edit.insert(lane.end, ")"))


def _last_return(module: Module, function: tree.Function) -> Iterator[Edit]:
    """wgpu-native 29 wants a `return` after a loop that is only ever left by one."""
    result, body = function.syntax.result, function.body
    has_loop = any(isinstance(statement, tree.Loop) for statement in tree.statements_in(body))
    if result and has_loop and not isinstance(body[-1], tree.Jump) and not can_reach_end(body):
        yield Edit.insert(function.syntax.body.end - 1, f" return {on_one_line(module.source, result)}(); ")


def _regroups_bits(term: tree.Term) -> bool:
    is_bitcast = isinstance(term, tree.Operation) and term.name == "bitcast"
    return is_bitcast and holds_f16(term.type) != holds_f16(term.operands[0].type)


def _is_refused_parameter(parameter: tree.Named) -> bool:
    if isinstance(parameter.type, types.MemoryView):
        return parameter.type.space not in ("function", "private")
    return isinstance(parameter.type, types.HandleType) and bool(parameter.type.access)


def _whole_variable_parameters(kernel: Kernel) -> Iterator[Edit]:
    """wgpu-native 29 refuses parameters that are storage textures, or pointers to shared memory.

    One that is always the same whole variable is no longer passed.
    """
    calls: dict[tree.Function, list[tree.Call]] = defaultdict(list)
    for call in (term for term in kernel.terms if isinstance(term, tree.Call)):
        calls[call.function].append(call)
    for function in kernel.functions:
        for position, parameter in enumerate(function.parameters):
            variable = kernel.analysis.only_target(parameter) if _is_refused_parameter(parameter) else None
            if variable and (edits := _named_in(function, parameter, variable)) is not None:
                yield from (Edit.replace(parameter.syntax, f"gpureport_unused{position}: u32"), *edits)
                yield from (Edit.replace(call.operands[position], "0u") for call in calls[function])


def _named_in(function: tree.Function, parameter: tree.Named, variable: tree.Variable) -> list[Edit] | None:
    """None where another name hides the variable, or a pointer leads to only a part of it."""
    if any(each.name == variable.name for each in function.parameters if each is not parameter):
        return None
    if isinstance(parameter.type, types.MemoryView):
        declaration = Edit.insert(function.syntax.body.start + 1, f" let {parameter.name} = &{variable.name};")
        return [declaration] if variable.type == parameter.type.store else None
    declared = (each.target for each in tree.statements_in(function.body) if isinstance(each, tree.Declare))
    if any(each.name == variable.name for each in declared):
        return None
    operations = (term for term in tree.terms_in(function.body) if isinstance(term, tree.Operation))
    uses = (each for term in operations for each in term.operands if isinstance(each, tree.Use))
    return [Edit.replace(each, variable.name) for each in uses if each.target is parameter]


def _unpacking(kernel: Kernel) -> tuple[Edit, ...]:
    """Where Mesa 22.3 knows the word as it compiles, the upper half that it unpacks is zero.

    It knows more than WGSL's constants, so every call is replaced. One within a constant has no node of its own.
    """
    module = kernel.module
    if "unpack2x16float" not in module.source.text or "unpack2x16float" in module.declarations:
        return ()
    text = blank_comments(module.source).text
    terms = (term for statement in kernel.statements for term in tree.terms_of(statement))
    calls = (call for term in terms for call in _UNPACK_CALL.finditer(text, term.start, term.end))
    return tuple(Edit(*call.span(), "gpureport_unpack") for call in calls)


def _f16_casts(kernel: Kernel) -> Rewrite:
    """wgpu-native 29 has no `bitcast` between words and f16.

    This is for words to f16 only. On their way through f32, the bits of a NaN may change, and the way back would show.
    """
    casts = list(filter(_regroups_bits, kernel.terms))
    edits = []
    for cast in casts:
        if not isinstance(cast.type, types.VectorType) or cast.type.element != types.F16:
            return Rewrite()
        words = "u32" if cast.type.count == 2 else "vec2<u32>"
        opening = kernel.module.source.text[cast.start : cast.operands[0].start]
        # The type in the call has no parentheses of its own, so the first is the call's.
        call = f"gpureport_halves{cast.type.count}(bitcast<{words}>"
        edits += [Edit(cast.start, cast.start + opening.index("("), call), Edit.insert(cast.end, ")")]
    return Rewrite(tuple(edits), _F16_CASTS if edits else "")


def _builtin_values(kernel: Kernel) -> Rewrite:
    """wgpu-native 29 refuses subgroup ids in a workgroup of two or three axes, so that one is run as a single row."""
    has_ids = bool(kernel.builtins.keys() & {"subgroup_id", "subgroup_invocation_id"})
    if has_ids and kernel.workgroup_size[0] != kernel.invocations:
        return Rewrite(before=ids_from_index(kernel), invocations=kernel.invocations)
    if kernel.builtins.keys() & set(LINEAR_BUILTINS):
        return Rewrite(before="\n")  # any wrapper works these out
    return Rewrite()


# What makes wgpu-native 29 end the whole process, as it translates to SPIR-V.


def refuse_what_crashes(kernel: Kernel) -> None:
    for function in kernel.functions:
        for term, cause in _fatal_terms(function):
            raise CompilerCrashError(f"it would crash on {cause}", kernel.module.source.place(term.start).location)


def _fatal_terms(function: tree.Function) -> Iterator[tuple[tree.Term, str]]:
    for argument in arguments_to_parts(function):
        if isinstance(argument.type, types.MemoryView) and argument.type.space in ("function", "private"):
            yield argument, "an argument that is a pointer to a member or an element"
    for load in filter(_loads_mixed_uniform, tree.terms_in(function.body)):
        yield load, "a load of a whole uniform struct that has a matrix of two rows"


def _loads_mixed_uniform(term: tree.Term) -> bool:
    view = term.operands[0].type if isinstance(term, tree.Load) else None
    if not (isinstance(view, types.MemoryView) and view.space == "uniform"):
        return False
    type_ = types.without_arrays(view.store)
    members = [member.type for member in type_.members] if isinstance(type_, types.StructType) else []
    return any(map(_has_two_rows, members)) and not all(map(_holds_two_rows, members))


def _has_two_rows(type_: types.Type) -> bool:
    return isinstance(type_, types.MatrixType) and type_.element.count == 2


def _holds_two_rows(type_: types.Type) -> bool:
    if isinstance(type_, types.StructType):
        return any(_holds_two_rows(member.type) for member in type_.members)
    return _holds_two_rows(type_.element) if isinstance(type_, types.ArrayType) else _has_two_rows(type_)
