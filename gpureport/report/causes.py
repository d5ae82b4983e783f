"""The cause of wrong numbers, and traced statements, in the same words in every format."""

from collections.abc import Iterator, Sequence

from gpureport.report.text import one_line
from gpureport.results.causes import Inquiry, Traced

_WIDEST_CODE = 64
_DEEPEST = 8


def facts(inquiry: Inquiry | None, case: str) -> list[tuple[str, str]]:
    """`case` is the id of the one that is told of, which may be another than the inquiry's."""
    if not inquiry:
        return []
    where = "" if case.endswith(f"/{inquiry.case}") else f" in {inquiry.case}"
    if not inquiry.clues:
        return [(f"No cause found{where}", inquiry.why_none)]
    return [(f"Cause{where}" if at == 0 else "Also", each.text) for at, each in enumerate(inquiry.clues)]


def where(statement: Traced, all_: Sequence[Traced]) -> str:
    if not statement.line:
        return ""
    return str(statement.line) if statement.file == all_[0].file else f"{statement.file}:{statement.line}"


def is_named(statement: Traced, inquiry: Inquiry) -> bool:
    return any((each.file, each.line) == (statement.file, statement.line) for each in inquiry.places)


def statement_lines(statements: Sequence[Traced]) -> Iterator[str]:
    """Under the name of the first one's file."""
    numbers = [one_line(where(each, statements)) for each in statements]
    codes = ["  " * min(each.depth, _DEEPEST) + one_line(each.code) for each in statements]
    left, middle = max(map(len, numbers), default=0), min(max(map(len, codes), default=0), _WIDEST_CODE)
    yield from (f"  {one_line(each.file)}" for each in statements[:1])
    for number, code, each in zip(numbers, codes, statements, strict=True):
        yield f"  {number:>{left}} | {code:<{middle}}  {f'-> {one_line(each.values)}' if each.values else ''}".rstrip()
