"""Tests and clamps for an index that is out of range.

Any of them would hide an index that is simply wrong, and only a reference can rule that out. With none, they are
proposed only for a store whose index is the invocation's own id.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from gpureport.case.fixes.written import NoFixError, Written, as_operand, is_assigned, value_of
from gpureport.case.race_layout import holds, steps_to
from gpureport.engines.simulator.hazards import StrayIndex, StrayTexel
from gpureport.plan.fixes import Change, Proposal
from gpureport.wgsl.analysis.references import route_to
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics import tree
from gpureport.wgsl.source import Span
from gpureport.wgsl.syntax import nodes
from gpureport.wgsl.types import I32, ArrayType, MatrixType, VectorType, scalars_in

_IF_FAILS = (
    "A test against the length does not mend it: a copy with one still fails in {case}. Check the index's strides and"
    " offset, and test each of its parts against that part's own size."
)
_IF_TEXEL_FAILS = (
    "A clamp does not mend it: a copy with one still fails in {case}. Check the coordinates, and the value that belongs"
    " past the edge."
)
_ZEROS = {"f32": "0.0", "u32": "0u", "i32": "0"}
_BARRIERS = ("workgroupBarrier", "storageBarrier", "textureBarrier", "workgroupUniformLoad")


def fixes(stray: StrayIndex | StrayTexel, kernel: Kernel, has_reference: bool) -> Iterator[Callable[[], Proposal]]:
    if isinstance(stray, StrayTexel):
        yield from [partial(_clamped_texel, kernel, stray.terms[0])] if has_reference else []
        return
    if stray.is_tile or not (element := _element(stray, kernel)):
        return
    maker = _Maker(kernel, element, stray.terms[0])
    if not (has_reference or (stray.is_write and _is_own_id(element.operands[1], kernel))):
        return
    if stray.index == stray.length:
        yield from (partial(maker.tightened, *each) for each in maker.loose_tests())
    if stray.is_write:
        yield maker.within_row
    # With no reference, nothing would show that it skips a store to another buffer.
    if has_reference or sum(any(x.writes for x in kernel.accesses(each)) for each in kernel.resources) == 1:
        yield maker.early_return
    if stray.is_write:
        yield maker.guarded
    elif maker.leaves_old_value():
        yield from (maker.zero_outside, maker.clamped, maker.guarded)
    else:
        yield from (maker.guarded, maker.zero_outside, maker.clamped)
    if not stray.is_write and (neighbours := maker.neighbours()):
        yield from (partial(_for_all, [maker, *neighbours], mend) for mend in (_Maker.zero_outside, _Maker.clamped))


def _element(stray: StrayIndex, kernel: Kernel) -> tree.Index | None:
    source = kernel.module.source
    for term in (each for each in (*tree.terms_within(*stray.terms), *kernel.terms) if isinstance(each, tree.Index)):
        is_there = source.place(term.start) == stray.indexed_at
        if is_there and source.text_of(term.operands[0]).split() == stray.indexed.split():
            index = term.operands[1]
            is_repeatable = not any(getattr(x, "name", "").startswith("atomic") for x in tree.terms_within(index))
            return term if is_repeatable and not isinstance(index, tree.Constant) else None
    return None


def _is_own_id(index: tree.Term, kernel: Kernel) -> bool:
    term = value_of(index, kernel)
    whole = value_of(term.operands[0], kernel) if isinstance(term, tree.Index) else None
    target = whole.target if isinstance(whole, tree.Use) else None
    return isinstance(target, tree.Named) and target.syntax.builtin == "global_invocation_id"


class _Maker:
    def __init__(self, kernel: Kernel, element: tree.Index, access: tree.Term) -> None:
        self._kernel, self._written, self._element, self._access = kernel, Written(kernel), element, access
        self._array, self._index = element.operands
        self._function = next(each for each in kernel.functions if holds(each.syntax, element))
        self._steps = steps_to(self._function, element)
        self._line = self._written.line_of(element)

    def loose_tests(self) -> Iterator[tuple[tree.Operation, str]]:
        """Comparisons that let the index itself through at its limit, each with the operator that would not."""
        names = {x.target for x in tree.terms_within(self._index) if isinstance(x, tree.Use)}
        for statement in tree.statements_in(self._function.body):
            if not isinstance(statement, tree.If | tree.Loop) or statement.start > self._element.start:
                continue
            if isinstance(statement, tree.Loop) and not holds(statement, self._element):
                continue
            operators = {"<=": "<", ">=": ">"} if holds(statement, self._element) else {">": ">=", "<": "<="}
            for test in tree.terms_within(*tree.terms_of(statement)):
                if isinstance(test, tree.Operation) and test.name in operators:
                    side = tree.terms_within(test.operands[0 if test.name in ("<=", ">") else 1])
                    if any(isinstance(each, tree.Use) and each.target in names for each in side):
                        yield test, operators[test.name]

    def leaves_old_value(self) -> bool:
        """If its statement is skipped, as in a tile that an earlier round filled."""
        plain = (x for x in self._kernel.statements if isinstance(x, tree.Assign) and not x.operation)
        holders = (route_to(each.target).holder for each in plain if holds(each, self._element))
        return any(each not in self._kernel.buffers for each in holders)

    def neighbours(self) -> "list[_Maker]":
        """The function's other reads of the array at an offset, as in a stencil, where mending one is not enough."""
        text_of, found = self._kernel.module.source.text_of, []
        for load in (each for each in tree.terms_in(self._function.body) if isinstance(each, tree.Load)):
            if isinstance(element := load.operands[0], tree.Index) and element is not self._element:
                index = value_of(element.operands[1], self._kernel)
                is_offset = isinstance(index, tree.Operation) and index.name in ("+", "-")
                if is_offset and text_of(element.operands[0]) == text_of(self._array):
                    found.append(_Maker(self._kernel, element, load))
        return found

    def tightened(self, test: tree.Operation, operator: str) -> Proposal:
        at = self._kernel.module.source.text.index(test.name, test.operands[0].end)
        words = f"The test at line {self._written.line_of(test)} is off by one: write {operator} for {test.name}."
        return Proposal((self._written.replace(Span(at, at + len(test.name)), operator),), words)

    def early_return(self) -> Proposal:
        """As soon as the index is known."""
        kernel, body = self._kernel, self._function.syntax.body.statements
        if self._function is not kernel.entry or kernel.calls(*_BARRIERS) or kernel.subgroup_uses:
            raise NoFixError
        used = {x.target for x in tree.terms_within(self._index, self._array) if isinstance(x, tree.Use)}
        own = [x for x in kernel.statements if isinstance(x, tree.Declare) and x.target in used]
        if any(is_assigned(each.target, kernel) or each.syntax not in body for each in own):
            raise NoFixError
        line = f"if ({self._unsigned()} >= {self._length()}) {{ return; }}"
        change = self._written.after(own[-1].syntax, line) if own else self._written.before(body[0], line)
        return _proposal(f"Return early where the index at line {self._line} is past the end.", change)

    def within_row(self) -> Proposal:
        """For `row * width + column`, where a spare column lands in the next row and not past the end."""
        match value_of(self._index, self._kernel):
            case tree.Operation(name="+", operands=(tree.Operation(name="*", operands=(_, width)), column)):
                if not isinstance(width, tree.Constant):  # as a workgroup's size is, which a local id never reaches
                    test = " < ".join(_compared(self._written.text(each)) for each in (column, width))
                    return Proposal(self._only_if(test), f"Run the statement at line {self._line} only where `{test}`.")
        raise NoFixError

    def guarded(self) -> Proposal:
        words = f"Run the statement at line {self._line} only where its index is in range."
        return _proposal(words, *self._only_if(f"{self._unsigned()} < {self._length()}"))

    def _only_if(self, test: str) -> tuple[Change, ...]:
        written, step = self._written, self._steps[-1]
        if not isinstance(step.statement, nodes.AssignSyntax | nodes.CallSyntax):
            raise NoFixError
        outer = self._steps[-2].statement if len(self._steps) > 1 and len(step.block.statements) == 1 else None
        if isinstance(outer, nodes.IfSyntax) and len(outer.branches) == 1 and not outer.otherwise:
            condition = outer.branches[0][0]
            if not (isinstance(condition, nodes.OperatorSyntax) and condition.operator in ("||", "|", "&")):
                return (written.at_end(condition, f" && {test}"),)
        return written.around(written.whole(step.statement), f"if ({test}) {{ ", " }")

    def zero_outside(self) -> Proposal:
        """The read stays in range, since a `select` evaluates both of its sides."""
        written = self._written
        read = self._access if holds(self._access, self._element) else self._element
        type_ = written.text(written.type_of(read))
        opening, closing = f"select({_ZEROS.get(type_, f'{type_}()')}, ", f", {self._unsigned()} < {self._length()})"
        words = f"At line {self._line}, clamp the index and take zero where it was out of range."
        return _proposal(words, *written.around(read, opening, closing), *self._clamp())

    def clamped(self) -> Proposal:
        return _proposal(f"Clamp the index at line {self._line}.", *self._clamp())

    def _clamp(self) -> tuple[Change, Change]:
        length = self._length()
        last = int(length.rstrip("u")) - 1 if length.rstrip("u").isdecimal() else None
        signed_ends = f", 0, {last or f'i32({length}) - 1'})"
        if self._index.type == I32:
            return self._written.around(self._index, "clamp(", signed_ends)
        index = value_of(self._index, self._kernel)
        if isinstance(index, tree.Operation) and index.name == "-":  # below zero it wraps, and would go to the far end
            return self._written.around(self._index, "clamp(i32(", f"){signed_ends}")
        return self._written.around(self._index, "min(", f", {last}u)" if last else f", {length} - 1u)")

    def _unsigned(self) -> str:
        """So that one comparison rules out a negative index too."""
        text = self._written.text(self._index)
        return f"u32({text})" if self._index.type == I32 else _compared(text)

    def _length(self) -> str:
        written, array, type_ = self._written, self._array, tree.stored_type(self._array)
        if isinstance(type_, VectorType | MatrixType):
            return f"{type_.count}u"
        if isinstance(type_, ArrayType) and type_.count is None:
            is_pointer = isinstance(array, tree.Alias) and array.start == array.operands[0].start
            return f"arrayLength({'' if is_pointer else '&'}{written.text(array)})"
        if len(template := written.unaliased(written.type_of(array)).template) != 2:
            raise NoFixError
        source = self._kernel.module.source
        names = {*re.findall(r"\w+", source.text_of(template[1]))} & self._kernel.module.declarations.keys()
        is_signed = any(getattr(self._kernel.program.meaning(name), "type", None) == I32 for name in names)
        return f"u32({written.text(template[1])})" if is_signed else _compared(written.text(template[1]))


def _for_all(makers: Sequence[_Maker], mend: Callable[[_Maker], Proposal]) -> Proposal:
    first, *others = map(mend, makers)
    changes = (change for each in (first, *others) for change in each.changes)
    return _proposal(f"{first.words} Do the same for the array's other reads at an offset.", *changes)


def _compared(text: str) -> str:
    """Arithmetic binds tighter than a comparison, and bit operations may not be mixed with one."""
    return as_operand(text) if re.search(r"[&|^<>]", text) else text


def _proposal(words: str, *changes: Change) -> Proposal:
    return Proposal(changes, words, _IF_FAILS)


def _clamped_texel(kernel: Kernel, load: tree.Term) -> Proposal:
    written, (texture, coordinates, *_) = Written(kernel), load.operands
    type_, size = tree.stored_type(coordinates), f"textureDimensions({written.text(texture)})"
    signed = f"vec{type_.count}i" if isinstance(type_, VectorType) else "i32"
    if I32 in scalars_in(type_):
        changes = written.around(coordinates, "clamp(", f", {signed}(), {signed}({size}) - 1)")
    else:
        changes = written.around(coordinates, "min(", f", {size} - 1u)")
    return Proposal(changes, f"Clamp the coordinates at line {written.line_of(load)}.", _IF_TEXEL_FAILS)
