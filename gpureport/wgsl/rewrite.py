"""Rewrites a kernel's text. Every rewrite keeps the original lines where they are and adds its own at the end."""

import re
from collections.abc import Iterable, Iterator

from msgspec import Struct
from msgspec.structs import astuple

from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics.expressions import is_predeclared
from gpureport.wgsl.source import Source, Span
from gpureport.wgsl.syntax.nodes import DeclarationSyntax
from gpureport.wgsl.syntax.parser import parse_module
from gpureport.wgsl.syntax.tokens import Token, blank_comments

_CORE_BUILTINS = {
    "local_invocation_index": "u32",
    **dict.fromkeys(("local_invocation_id", "global_invocation_id", "workgroup_id", "num_workgroups"), "vec3<u32>"),
}
LINEAR_BUILTINS = ("global_invocation_index", "workgroup_index")  # a wrapper works these out from the core ones


class Edit(Struct, frozen=True):
    start: int
    end: int
    text: str

    @classmethod
    def replace(cls, span: Span | Token, text: str) -> "Edit":
        return cls(span.start, span.end, text)

    @classmethod
    def insert(cls, offset: int, text: str) -> "Edit":
        return cls(offset, offset, text)


class Rewrite(Struct, frozen=True):
    """`before` and `after` run around the original entry point, with each built-in value in a `var gpureport_NAME`."""

    edits: tuple[Edit, ...] = ()
    declarations: str = ""
    before: str = ""
    after: str = ""
    builtins: tuple[str, ...] = ()  # further u32 built-in values that `before` reads
    invocations: int = 0  # in one row, in place of the kernel's own workgroup size

    def __add__(self, other: "Rewrite") -> "Rewrite":
        return Rewrite(*(mine + theirs for mine, theirs in zip(astuple(self), astuple(other), strict=True)))


def apply_edits(text: str, edits: Iterable[Edit]) -> str:
    """Line breaks stay. An edit within text that another replaces goes with that text."""
    pieces, position = [], 0
    for edit in sorted(edits, key=lambda edit: (edit.start, edit.start < edit.end, -edit.end)):
        if edit.start >= position:
            lost_breaks = text.count("\n", edit.start, edit.end) - edit.text.count("\n")
            pieces += [text[position : edit.start], edit.text, "\n" * lost_breaks]
            position = edit.end
    return "".join([*pieces, text[position:]])


def edited(source: Source, edits: Iterable[Edit]) -> Source:
    return Source(apply_edits(source.text, edits), source.origins)


def erase(source: Source, span: Span) -> Edit:
    return Edit.replace(span, re.sub(r"[^\n]", " ", source.text_of(span)))


def on_one_line(source: Source, span: Span | None) -> str:
    return " ".join(blank_comments(Source.of(source.text_of(span), "")).text.split()) if span else ""


def render(kernel: Kernel, rewrite: Rewrite) -> Source:
    """What is added counts as lying at the entry point."""
    source, edits, added = kernel.module.source, list(rewrite.edits), rewrite.declarations
    if rewrite.before or rewrite.after or rewrite.invocations:
        inner = next(name for n in range(9) if (name := f"gpureport_entry{n}") not in kernel.module.declarations)
        edits += _demote_entry_point(kernel, inner)
        added += _wrapper(kernel, inner, rewrite)
    origins = (source.place(kernel.entry.syntax.name.start),) * (added.count("\n") + 1)
    return Source(f"{apply_edits(source.text, edits)}\n{added}", source.origins + origins)


def rewritten(kernel: Kernel, rewrite: Rewrite) -> Kernel:
    if rewrite == Rewrite():
        return kernel
    return Kernel(parse_module(render(kernel, rewrite)), kernel.entry.name, kernel.overrides)


def unshadowed(kernel: Kernel) -> Kernel:
    """With other names for what hides one of WGSL's own, such as `alias vec3`, so that added code can use that.

    Entry points, variables and overrides keep theirs, since the host knows them by name.
    """
    module, edits = kernel.module, []
    for name, declaration in module.declarations.items():
        is_bound = isinstance(declaration, DeclarationSyntax) and declaration.keyword in ("var", "override")
        if is_predeclared(name) and not is_bound and name not in module.entry_points:
            starts = {declaration.name.start, *kernel.program.references_to(name)}
            edits += [Edit.insert(start, "gpureport_own_") for start in starts]
    return rewritten(kernel, Rewrite(tuple(edits)))


def added_buffer(kernel: Kernel, name: str, access: str, type_: str) -> str:
    """The declaration of a storage buffer, at a binding that the kernel leaves unused."""
    taken = {variable.binding for variable in (*kernel.buffers, *kernel.handles) if variable.group == 0}
    # Never a uniform, of which a kernel may have fewer.
    return f"@group(0) @binding({min(set(range(len(taken) + 1)) - taken)}) var<storage, {access}> {name}: {type_};\n"


def ids_from_index(kernel: Kernel) -> str:
    """Statements that set the local and global ids from the local index and the workgroup's id."""
    (x, y, z), lane = kernel.workgroup_size, "gpureport_local_invocation_index"
    return f"""gpureport_local_invocation_id = vec3<u32>({lane} % {x}u, {lane} / {x}u % {y}u, {lane} / {x * y}u);
    gpureport_global_invocation_id = gpureport_workgroup_id * vec3<u32>({x}u, {y}u, {z}u);
    gpureport_global_invocation_id += gpureport_local_invocation_id;"""


def _demote_entry_point(kernel: Kernel, inner: str) -> Iterator[Edit]:
    entry = kernel.entry.syntax
    yield Edit.replace(entry.name, inner)
    for attributes in (entry.attributes, *(parameter.attributes for parameter in entry.parameters)):
        yield from (erase(kernel.module.source, attribute) for attribute in attributes.values())


def _wrapper(kernel: Kernel, inner: str, rewrite: Rewrite) -> str:
    source, attributes = kernel.module.source, kernel.entry.syntax.attributes
    received = [name for name in (*kernel.builtins, *rewrite.builtins) if name not in LINEAR_BUILTINS]
    builtins = dict.fromkeys(received, "u32") | _CORE_BUILTINS
    parameters = ", ".join(f"@builtin({name}) gpureport_real_{name}: {type_}" for name, type_ in builtins.items())
    copies = " ".join(f"var gpureport_{name} = gpureport_real_{name};" for name in builtins)
    arguments = []
    for parameter in kernel.entry.parameters:
        values = ", ".join(_builtin_value(kernel, each.builtin) for each in kernel.builtin_inputs(parameter))
        arguments.append(
            values if parameter.syntax.builtin else f"{on_one_line(source, parameter.syntax.type)}({values})"
        )
    size = on_one_line(source, attributes["workgroup_size"])
    return f"""
@compute {f"@workgroup_size({rewrite.invocations})" if rewrite.invocations else size}
{on_one_line(source, attributes.get("subgroup_size"))}
fn {kernel.entry.name}({parameters}) {{
    {copies}
    {rewrite.before}
    {inner}({", ".join(arguments)});
    {rewrite.after}
}}
"""


def _builtin_value(kernel: Kernel, name: str | None) -> str:
    if name not in LINEAR_BUILTINS:
        return f"gpureport_{name}"
    id_ = f"gpureport_{name.replace('index', 'id')}"
    x, y, _ = (1, 1, 1) if "workgroup" in name else kernel.workgroup_size
    return f"{id_}.x + gpureport_num_workgroups.x * {x}u * ({id_}.y + gpureport_num_workgroups.y * {y}u * {id_}.z)"
