"""Has an instrumented kernel also tell what a replay wants to know of each dispatch, at the end of the same buffer:

| its workgroup counts | its integer params | a bit for each branch taken, and each sort of non-finite store |
"""

import re
from collections.abc import Iterator
from enum import IntFlag
from functools import lru_cache
from itertools import islice

import numpy as np
from msgspec import Struct

from gpureport.case.sanitizer.instrumenting import BUFFER, Instrumented, instrumented
from gpureport.errors import ShaderError
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.rewrite import Edit, Rewrite, on_one_line, rewritten
from gpureport.wgsl.semantics import tree
from gpureport.wgsl.syntax.tokens import blank_comments
from gpureport.wgsl.types import ArrayType, MemoryView, ScalarType, StructType, Type, VectorType, runtime_array
from gpureport.wgsl.values import arrays_of

LOOPS_CUT = 0  # a bit
COUNTS = 3  # words
_MOST_PARAMS, _MOST_LEAVES = 32, 32
_NONFINITE_BITS = (0x7F800000, 0xFF800000, 0x7FC00000, 0x7C00, 0xFC00)
_SORT = """
var<private> gpureport_has_loaded: u32;
fn gpureport_sort(value: vec4<f32>) -> u32 {
    let bits = bitcast<vec4<u32>>(value);
    let is_nan = any((bits & vec4<u32>(0x7fffffffu)) > vec4<u32>(0x7f800000u));
    let is_above = any(bits == vec4<u32>(0x7f800000u));
    return u32(is_nan) | (u32(is_above) << 1u) | (u32(any(bits == vec4<u32>(0xff800000u))) << 2u);
}
fn gpureport_stored(sort: u32) -> u32 { return select(sort, sort << 4u, gpureport_has_loaded != 0u); }
fn gpureport_mark(word: u32, bits: u32) {
    if bits != 0u {
        if (atomicLoad(&gpureport_watch[word]) & bits) != bits { atomicOr(&gpureport_watch[word], bits); }
    }
}"""


class Sort(IntFlag):
    """A store has four bits for an invocation that had loaded only finite numbers, and four for any other."""

    NAN = 1
    INFINITY = 2
    MINUS_INFINITY = 4


class Store(Struct, frozen=True):
    start: int  # in the instrumented kernel's text
    variable: str  # empty if it may be one of several
    bit: int


class Marked(Struct, frozen=True, eq=False):
    kernel: Kernel
    base: Instrumented
    params: int
    branches: int  # their bits follow that of LOOPS_CUT
    stores: list[Store]
    words: int  # in all


@lru_cache(1024)
def marked(kernel: Kernel, caps_loops: bool) -> Marked:
    """Raises ShaderError for a kernel that cannot be followed."""
    base = instrumented(kernel)
    marker = _Marker(base.kernel)
    result = rewritten(base.kernel, marker.rewrite(caps_loops and bool(kernel.loops)))
    for error in result.errors:
        raise ShaderError(error.cause, error.location)
    return Marked(result, base, len(marker.params), marker.branches, marker.stores, marker.words)


@lru_cache(1024)
def means_nonfinite(kernel: Kernel) -> bool:
    """Whether its text has an infinity or a NaN, or the bits of one to cast."""
    terms = (*kernel.terms, *tree.terms_within(*filter(None, (each.initializer for each in kernel.variables))))
    arrays = [array for term in terms if isinstance(term, tree.Constant) for array in arrays_of(term.value)]
    if any(each.dtype.kind == "f" and not np.isfinite(each).all() for each in arrays):
        return True
    integers = (each.astype(np.int64) & 0xFFFFFFFF for each in arrays if each.dtype.kind in "iu")
    return bool(kernel.calls("bitcast", "unpack2x16float")) and any(np.isin(e, _NONFINITE_BITS).any() for e in integers)


def _leaves(type_: Type, path: str, names: tuple[str, ...]) -> Iterator[tuple[str, ScalarType | VectorType]]:
    """Its scalars and vectors of these types."""
    if isinstance(type_, ScalarType | VectorType):
        scalar = type_.element if isinstance(type_, VectorType) else type_
        if scalar.name in names and not scalar.atomic:
            yield path, type_
    elif isinstance(type_, StructType):
        for member in type_.members:
            yield from _leaves(member.type, f"{path}.{member.name}", names)
    elif element := getattr(type_, "element", None):
        for index in range(min(getattr(type_, "count", None) or 0, _MOST_LEAVES)):
            yield from _leaves(element, f"{path}[{index}]", names)


def _sort_of(type_: Type, name: str) -> str:
    """Empty if it has no floats."""
    tests = []
    for path, leaf in islice(_leaves(type_, name, ("f32", "f16")), _MOST_LEAVES):
        lanes = "" if isinstance(leaf, ScalarType) else "." + "xyzw"[: leaf.count].ljust(4, "x")
        tests.append(
            f"gpureport_sort(vec4<f32>({path}{lanes}))" if lanes else f"gpureport_sort(vec4<f32>(f32({path})))"
        )
    return " | ".join(tests)


class _Marker:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel, self._source = kernel, kernel.module.source
        self._edits: list[tuple[int, Edit]] = []  # each with the length of what it wraps
        self._functions: list[str] = []
        self.stores: list[Store] = []
        self.params = list(islice(self._integer_params(), _MOST_PARAMS))
        self.branches = 0
        own = [each for each in kernel.functions[1:] if not re.match("gpureport_(?!entry|own_)", each.name)]
        text = blank_comments(self._source).text
        for statement in (each for function in own for each in tree.statements_in(function.body)):
            blocks = [statement.body] if isinstance(statement, tree.Loop) else tree.blocks_of(statement)
            for block in filter(None, blocks):
                self._mark_branch(text, block[0].start)
        self._bits = -(-(1 + self.branches) // 8) * 8
        self._mark_stores(own)
        if self.stores:
            self._mark_loads()
        self.words = COUNTS + len(self.params) + -(-self._bits // 32)

    def _integer_params(self) -> Iterator[str]:
        for variable in self._kernel.buffers:
            is_data = runtime_array(variable.type) or isinstance(variable.type, ArrayType)
            if not (variable.writable or (variable.space == "storage" and is_data)):
                for path, leaf in _leaves(variable.type, variable.name, ("u32", "i32")):
                    lanes = [""] if isinstance(leaf, ScalarType) else [f"[{at}]" for at in range(leaf.count)]
                    yield from (f"u32({path}{lane})" for lane in lanes)

    def _mark_branch(self, text: str, start: int) -> None:
        opening = text.rfind("{", 0, start) + 1
        if not re.search("[;}]", text[opening:start]):  # otherwise the block has no braces of its own
            self.branches += 1
            self._edits.append((len(text), Edit.insert(opening, f" {_set(self.branches, '1u')} ")))

    def _wrap(self, term: tree.Term, body: str, opening: str = "", extra: tuple[str, str] = ("", "")) -> None:
        """Its value passes through a function. `extra` is a further parameter of that, and the argument."""
        name, type_ = f"gpureport_mark{len(self._functions)}", term.type
        self._functions.append(f"fn {name}(value: {type_}{extra[0]}) -> {type_} {{ {body} return value; }}")
        length = term.end - term.start + (not opening and not body.startswith("gpureport_has_loaded"))
        self._edits += [(length, Edit.insert(term.start, f"{name}({opening}"))]
        self._edits += [(-length, Edit.insert(term.end, f"{extra[1]})"))]

    def _store(self, start: int, variable: str, sort: str) -> str:
        self.stores.append(Store(start, variable, self._bits))
        self._bits += 8
        return _set(self._bits - 8, f"gpureport_stored({sort})")

    def _mark_stores(self, own: list[tree.Function]) -> None:
        kernel = self._kernel
        targets: dict[tree.Term, str] = {}
        for access in kernel.accesses(*kernel.buffers):
            name = access.variable.name
            targets[access.reference] = name if targets.get(access.reference, name) == name else ""
        for each in (each for function in own for each in tree.statements_in(function.body)):
            if not (isinstance(each, tree.Assign) and _space_of(each.target) == "storage"):
                continue
            type_, variable = tree.stored_type(each.target), targets.get(each.target, "")
            if not _sort_of(type_, "value"):
                continue
            if not each.operation:
                self._wrap(each.value, self._store(each.start, variable, _sort_of(type_, "value")))
            elif _is_repeatable(each.target):
                body = f"gpureport_has_loaded |= {_sort_of(type_, 'old')}; let next = old {each.operation} value;"
                extra = f", old: {type_}", f", {on_one_line(self._source, each.target)}"
                self._wrap(
                    each.value, f" {body} {self._store(each.start, variable, _sort_of(type_, 'next'))}", "", extra
                )
        for call in kernel.calls("textureStore"):
            texture, value = call.operands[0], call.operands[-1]
            if "float" in (getattr(texture.type, "format", None) or ""):
                name = texture.target.name if isinstance(texture, tree.Use) else ""
                self._wrap(value, self._store(call.start, name, _sort_of(value.type, "value")))

    def _mark_loads(self) -> None:
        for term in self._kernel.terms:
            if isinstance(term, tree.Load) and _space_of(term.operands[0]) not in ("function", "private"):
                reference = term.operands[0]
                opening = "*" if isinstance(reference, tree.Alias) and reference.operands[0].start == term.start else ""
            elif isinstance(term, tree.Operation) and re.match(
                "texture(Load|Sample|Gather)|workgroupUniformL", term.name
            ):
                opening = ""
            else:
                continue
            if sort := _sort_of(term.type, "value"):
                self._wrap(term, f"gpureport_has_loaded |= {sort};", opening)

    def rewrite(self, watches_loops: bool) -> Rewrite:
        first = COUNTS + len(self.params)
        words = range(self.words - first)
        after = f"let gpureport_end = arrayLength(&{BUFFER}) - {self.words}u;"
        if watches_loops:  # as in workarounds/loop_limit.py, with a count of two that no compiler can know
            after += f"""var gpureport_passes = 0u;
            let gpureport_two = 2u + (atomicLoad(&{BUFFER}[gpureport_end]) >> 31u);
            for (var i = 0u; i < gpureport_two; i++) {{ gpureport_passes = gpureport_passes * 2u + 1u; }}
            {_set(LOOPS_CUT, "u32(gpureport_passes != 3u)")}"""
        after += " ".join(f"gpureport_mark(gpureport_end + {first + at}u, gpureport_marks{at});" for at in words)
        facts = [*(f"gpureport_num_workgroups.{axis}" for axis in "xyz"), *self.params]
        told = " ".join(f"atomicStore(&{BUFFER}[gpureport_end + {at}u], {each});" for at, each in enumerate(facts))
        after += f"if (gpureport_workgroup | gpureport_local_invocation_index) == 0u {{ {told} }}"
        privates = (f"var<private> gpureport_marks{at}: u32;" for at in words)
        # Of those that start at one place the longest is the outer, and of those that end there too.
        edits = tuple(edit for _, edit in sorted(self._edits, key=lambda each: (each[0] > 0, -each[0])))
        return Rewrite(edits, "\n".join([_SORT, *privates, *self._functions]), "", after)


def _set(bit: int, bits: str) -> str:
    return f"gpureport_marks{bit // 32} |= {bits} << {bit % 32}u;"


def _space_of(reference: tree.Term) -> str:
    return reference.type.space if isinstance(reference.type, MemoryView) else "function"


def _is_repeatable(term: tree.Term) -> bool:
    """Whether working it out twice does no harm. A site's function only notes the same again."""
    for each in tree.terms_within(term):
        if isinstance(each, tree.Operation) and each.name.startswith("atomic"):
            return False
        if isinstance(each, tree.Call) and not _is_pure(each.function):
            return False
    return True


def _is_pure(function: tree.Function) -> bool:
    if function.name.startswith("gpureport_watch"):
        return True
    assignments = (each for each in tree.statements_in(function.body) if isinstance(each, tree.Assign))
    has_pointers = any(isinstance(each.type, MemoryView) for each in function.parameters)
    is_local = not has_pointers and all(_space_of(each.target) == "function" for each in assignments)
    return is_local and all(
        _is_repeatable(t) for each in tree.statements_in(function.body) for t in tree.terms_of(each)
    )
