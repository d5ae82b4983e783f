"""Leads from a kernel's preprocessed text back to its author's, so that a fix is made of the author's own words."""

import difflib
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator

from gpureport.places import Place
from gpureport.plan.fixes import Change, Proposal
from gpureport.wgsl.analysis.references import route_to
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics import tree
from gpureport.wgsl.source import Span
from gpureport.wgsl.syntax import nodes

_WORD = re.compile(r"\w+|\S")
_SEMICOLON = re.compile(r"\s*;")
_END_OF_CODE = re.compile(r"\s*(//.*)?")
_LONGEST_ALIGNED = 2000  # characters of a line


class NoFixError(Exception):
    """The code does not have the form that a fix needs, or the preprocessor has left too little of it."""


def those_possible(makers: Iterable[Callable[[], Proposal]]) -> Iterator[Proposal]:
    for make in makers:
        try:
            yield make()
        except NoFixError:
            continue


class Written:
    """Its methods raise NoFixError."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel, self._source = kernel, kernel.module.source

    def line_of(self, span: Span) -> int:
        return self._source.place(span.start).line

    def text(self, span: Span) -> str:
        change = self.replace(span, "")
        return change.written[change.start : change.end]

    def replace(self, span: Span, text: str) -> Change:
        (place, start), (other, end) = self._column(span.start, False), self._column(span.end, True)
        if (place.file, place.line) != (other.file, other.line) or end < start:
            raise NoFixError
        return Change(place.file, place.line, place.text, start, end, text)

    def around(self, span: Span, opening: str, closing: str) -> tuple[Change, Change]:
        return self.at_start(span, opening), self.at_end(span, closing)

    def at_start(self, span: Span, text: str) -> Change:
        return _insertion(*self._column(span.start, False), text)

    def at_end(self, span: Span, text: str) -> Change:
        return _insertion(*self._column(span.end, True), text)

    def whole(self, statement: Span) -> Span:
        """With its semicolon."""
        semicolon = _SEMICOLON.match(self._source.text, statement.end)
        return Span(statement.start, semicolon.end() if semicolon else statement.end)

    def before(self, statement: Span, *added: str) -> Change:
        """On lines of their own if it starts its line, and then above the comments that belong to it."""
        place, column = self._column(statement.start, False)
        if (indent := self._indent(statement)) is None:
            return _insertion(place, column, "".join(f"{each} " for each in added))
        for above in reversed(self._source.origins[: bisect_right(self._source.line_starts, statement.start) - 1]):
            if (above.file, above.line + 1) != (place.file, place.line) or not above.text.lstrip().startswith("//"):
                break
            place = above
        return _insertion(place, 0, "".join(f"{indent}{each}\n" for each in added))

    def after(self, statement: Span, *added: str) -> Change:
        place, column = self._column(self.whole(statement).end, True)
        if (indent := self._indent(statement)) is None or not _END_OF_CODE.fullmatch(place.text, column):
            return _insertion(place, column, "".join(f" {each}" for each in added))
        return _insertion(place, len(place.text), "".join(f"\n{indent}{each}" for each in added))

    def _indent(self, statement: Span) -> str | None:
        """None where a new line may break a macro or a program's string."""
        place, column = self._column(statement.start, False)
        is_open = place.text.rstrip().endswith(("\\", '"', "'", '";', "';"))
        return None if place.text[:column].strip() or is_open else place.text[:column]

    def _column(self, offset: int, is_end: bool) -> tuple[Place, int]:
        """Of the start or the end of a token."""
        source = self._source
        number = bisect_right(source.line_starts, offset) - 1
        origin, start = source.origins[number], source.line_starts[number]
        line, column, shift = source.text[start:].partition("\n")[0], offset - start, origin.column - 1
        if origin.text.startswith(line, shift):
            return origin, shift + column
        if len(origin.text) > _LONGEST_ALIGNED:
            raise NoFixError
        ours, theirs = list(_WORD.finditer(line)), list(_WORD.finditer(origin.text, shift))
        at = next((at for at, word in enumerate(ours) if word.span()[is_end] == column), -1)
        matcher = difflib.SequenceMatcher(None, [each[0] for each in ours], [each[0] for each in theirs], False)
        for tag, first, end, their_first, their_end in matcher.get_opcodes():
            if tag == "equal" and first <= at < end:
                return origin, theirs[their_first + at - first].span()[is_end]
            if tag == "replace" and at == (end - 1 if is_end else first):  # a macro or a placeholder
                return origin, theirs[their_end - 1 if is_end else their_first].span()[is_end]
        raise NoFixError

    def type_of(self, term: tree.Term) -> nodes.NameSyntax:
        """As it is declared, since the type itself may hold only for these defines and overrides."""
        found: Span | None = None
        match term:
            case tree.Load() | tree.Alias():
                return self.type_of(term.operands[0])
            case tree.Use():
                found = self._declared_type(term.target)
            case tree.Index() if (array := self.unaliased(self.type_of(term.operands[0]))).name == "array":
                found = next(iter(array.template), None)
            case tree.Field():
                struct = self._kernel.module.declarations.get(self.unaliased(self.type_of(term.operands[0])).name)
                found = struct.members[term.position].type if isinstance(struct, nodes.StructSyntax) else None
        if isinstance(found, nodes.NameSyntax) and found.name == "ptr":
            found = found.template[1]
        if not isinstance(found, nodes.NameSyntax):
            raise NoFixError
        return found

    def unaliased(self, type_: nodes.NameSyntax) -> nodes.NameSyntax:
        alias = self._kernel.module.declared("alias").get(type_.name)
        return self.unaliased(alias.type) if alias and alias.type else type_

    def _declared_type(self, target: tree.Variable | tree.Named) -> nodes.NameSyntax | None:
        local = (x.syntax for x in self._kernel.statements if isinstance(x, tree.Declare) and x.target is target)
        syntax = target.syntax if isinstance(target, tree.Named) else next(local, None)
        if not (syntax := syntax or self._kernel.module.declared("var").get(target.name)):
            return None
        return syntax.type or (syntax.initializer.callee if isinstance(syntax.initializer, nodes.CallSyntax) else None)


def _insertion(place: Place, column: int, text: str) -> Change:
    return Change(place.file, place.line, place.text, column, column, text)


def value_of(term: tree.Term, kernel: Kernel) -> tree.Term:
    """Through each `let`, and each `var` that is never assigned to."""
    use = term.operands[0] if isinstance(term, tree.Load) else term
    if isinstance(use, tree.Use) and not is_assigned(use.target, kernel):
        for each in kernel.statements:
            if isinstance(each, tree.Declare) and each.target is use.target and each.value:
                return value_of(each.value, kernel)
    return term


def is_assigned(target: tree.Variable | tree.Named, kernel: Kernel) -> bool:
    """After its declaration, in whole or in part, or perhaps through a pointer."""
    stores = [each.target for each in kernel.statements if isinstance(each, tree.Assign)]
    pointers = [each for each in kernel.terms if isinstance(each, tree.Alias)]
    return isinstance(target, tree.Variable) and any(route_to(each).holder is target for each in (*stores, *pointers))


def as_operand(text: str) -> str:
    return f"({text})" if re.search(r"[-+*/%&|^<>=]", re.sub(r"\([^()]*\)|\[[^\[\]]*\]", "", text)) else text
