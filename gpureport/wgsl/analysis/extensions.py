"""What a shader uses beyond the WGSL that every browser ships."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

from msgspec import Struct

from gpureport.wgsl.analysis.references import arguments_to_parts
from gpureport.wgsl.rewrite import LINEAR_BUILTINS
from gpureport.wgsl.semantics import matrices, tree
from gpureport.wgsl.semantics.program import Program
from gpureport.wgsl.source import Span
from gpureport.wgsl.syntax import nodes
from gpureport.wgsl.types import ArrayType, DataType, HandleType, MemoryView, StructType, round_up

_EXPERIMENTAL_PREFIXES = ("chromium_", "wgpu_")
_EXPERIMENTAL = ("atomic_vec2u_min_max",)
_POINTERS = "unrestricted_pointer_parameters"


class ExtensionUse(Struct, frozen=True):
    extension: str
    what: str
    span: Span


def experimental_extensions(module: nodes.Module) -> list[str]:
    """Those that nothing here can run."""
    enabled = (name for name in module.enabled if name not in matrices.EXTENSIONS)
    return [name for name in enabled if name.startswith(_EXPERIMENTAL_PREFIXES) or name in _EXPERIMENTAL]


def matrix_extensions(module: nodes.Module) -> list[str]:
    """Only the simulator runs those."""
    return [name for name in matrices.EXTENSIONS if name in module.enabled]


@lru_cache(256)
def native_extensions(program: Program) -> list[str]:
    """In words, the signs that the shader is written for native wgpu, and was never meant for a browser."""
    module, scalars = program.module, program.scalars
    functions = (each for each in program.declarations if isinstance(each, tree.Function))
    handles = (each for each in program.declarations if isinstance(each, tree.Handle))
    terms = (term for function in functions for term in tree.terms_in(function.body))
    called = {term.name for term in terms if isinstance(term, tree.Operation)}
    arguments = (each for attribute in module.attributes if attribute.name == "builtin" for each in attribute.arguments)
    inputs = [each.name for each in arguments if isinstance(each, nodes.NameSyntax)]
    has_subgroups = any("subgroup" in name or name.startswith("quad") for name in (*called, *inputs))
    signs = {
        "f64": any(scalar.name == "f64" for scalar in scalars),
        "64-bit integers": any(scalar.name in ("i64", "u64") for scalar in scalars),
        "float atomics": any(scalar.atomic and scalar.name == "f32" for scalar in scalars),
        "texture atomics": any(name.startswith("textureAtomic") for name in called),
        "r64uint": any(handle.kind.format == "r64uint" for handle in handles),
        "subgroupBarrier": "subgroupBarrier" in called,
        "cooperative matrices": matrices.WGPU_EXTENSION in module.enabled,
        "subgroups and no `enable subgroups;`": has_subgroups
        and not ("subgroups" in module.enabled or matrix_extensions(module)),
    }
    return [words for words, is_used in signs.items() if is_used]


@lru_cache(256)
def language_extensions(program: Program) -> dict[str, list[ExtensionUse]]:
    """Those that it `requires`, and those that it uses and not every browser has.

    A browser compiles the whole module, so a use counts even where no entry point reaches it.
    """
    module = program.module
    every = list(nodes.nodes_in(module))
    targets = {node.start: node.target for node in every if isinstance(node, nodes.AssignSyntax)}
    uses = [use for node in every if isinstance(node, nodes.DeclarationSyntax) for use in _in_declaration(node, module)]
    for each, syntax in zip(program.declarations, module.declarations.values(), strict=True):
        if isinstance(each, tree.Function):
            uses += _in_function(each, targets)
        elif isinstance(each, tree.Variable) and each.space == "immediate":
            uses += [ExtensionUse("immediate_address_space", "`var<immediate>`", each)]
        elif isinstance(each, tree.Variable) and each.space == "uniform":
            packed = _closely_packed(each.type)
            if packed and not _has_buffer_type(syntax, module):
                uses.append(ExtensionUse("uniform_buffer_standard_layout", f"{packed} in a uniform", each))
    for directive in (each for each in module.directives if each.keyword == "requires"):
        uses += [ExtensionUse(name, "the `requires` directive", directive) for name in directive.names]
    by_name = defaultdict(list)
    for use in uses:
        by_name[use.extension].append(use)
    return dict(by_name)


def _in_declaration(node: nodes.DeclarationSyntax, module: nodes.Module) -> Iterator[ExtensionUse]:
    if node.builtin in LINEAR_BUILTINS:
        yield ExtensionUse("linear_indexing", f"`{node.builtin}`", node)
    if _has_buffer_type(node, module):
        yield ExtensionUse("buffer_view", "the type `buffer`", node)


def _has_buffer_type(node: Span, module: nodes.Module) -> bool:
    """Once it is typed, a buffer is an array."""
    type_ = node.type if isinstance(node, nodes.DeclarationSyntax) else None
    named = type_.template[1] if type_ and type_.name == "ptr" and type_.template[1:] else type_
    return isinstance(named, nodes.NameSyntax) and named.name == "buffer" and "buffer" not in module.declarations


def _in_function(function: tree.Function, targets: dict[int, nodes.ExpressionSyntax | None]) -> Iterator[ExtensionUse]:
    for parameter in function.parameters:
        if isinstance(parameter.type, MemoryView) and parameter.type.space not in ("function", "private"):
            yield ExtensionUse(_POINTERS, f"a {parameter.type.space} pointer as a parameter", parameter)
    for argument in arguments_to_parts(function):
        yield ExtensionUse(_POINTERS, "an argument that points to a part of a variable", argument)
    for statement in tree.statements_in(function.body):
        if isinstance(statement, tree.Assign) and _is_swizzled(statement.target, targets.get(statement.start)):
            yield ExtensionUse("swizzle_assignment", "an assignment to a swizzle", statement)
        elif isinstance(statement, tree.Declare) and isinstance(statement.target.type, HandleType):
            yield ExtensionUse("texture_and_sampler_let", "a texture or a sampler in a `let`", statement)


def _is_swizzled(target: tree.Term, written: nodes.ExpressionSyntax | None) -> bool:
    """`v.zy.x` is typed as `v[2]`, whose operand then ends before the one that is written."""
    if isinstance(target, tree.Index) and isinstance(written, nodes.IndexSyntax | nodes.MemberSyntax):
        return isinstance(written.base, nodes.MemberSyntax) and target.operands[0].end < written.base.end
    return isinstance(target, tree.Swizzle)


@lru_cache(4096)
def _closely_packed(type_: DataType) -> str | None:
    """In words, what breaks the rule that arrays, their elements and inner structs keep to steps of 16 bytes."""
    if isinstance(type_, ArrayType):
        return (
            f"an array with a stride of {type_.stride} bytes" if type_.stride % 16 else _closely_packed(type_.element)
        )
    if not isinstance(type_, StructType):
        return None
    free_from = 0
    for member in type_.members:
        if member.offset < free_from or (isinstance(member.type, ArrayType | StructType) and member.offset % 16):
            return f"'{type_}.{member.name}' at byte {member.offset}"
        if inner := _closely_packed(member.type):
            return inner
        free_from = member.offset + round_up(member.type.size, 16) if isinstance(member.type, StructType) else 0
    return None
