"""Looks for a small edit with which the result is right, and holds it to the check's other runs."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from msgspec import Struct, field

from gpureport.case.causes.editor import editor_of
from gpureport.case.causes.edits import Edit, Sort
from gpureport.case.causes.subjects import Subject
from gpureport.case.causes.trying import affordable, results_of
from gpureport.records import replace
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics import tree

_STEPS_PER_EDIT = 4  # to make one
_MADE_FOR_EACH_TRIED = 4


class Mend(Struct, eq=False):
    edit: Edit
    right_in: list[Subject]  # the first is the one that it was found in
    wrong_in: list[Subject] = field(default_factory=list)

    @property
    def line(self) -> tuple[str, int]:
        place = self.edit.kernel.module.source.place(self.edit.site.start)
        return place.file, place.line

    @property
    def mended(self) -> list[Subject]:
        return [each for each in self.right_in if each.is_wrong]


def statements_run(subject: Subject) -> Iterator[tuple[Kernel, tree.Statement]]:
    for kernel in dict.fromkeys(subject.trial.arrangement.kernels):
        for statement in kernel.statements:
            if any(term in subject.census.evaluations for term in tree.terms_of(statement)):
                yield kernel, statement


def search(
    subject: Subject, adds: bool, first: set[tree.Statement], rank: Callable[[Edit], object], keep: float
) -> tuple[list[Mend], int, bool]:
    """With how many were tried, and whether that is all. Those of the statements `first` and of a low rank go first."""
    edits: list[Edit] = []
    room = _MADE_FOR_EACH_TRIED * affordable(subject, subject.effort.left - keep)
    for kernel, statement in sorted(statements_run(subject), key=lambda each: each[1] not in first):
        if len(edits) >= room:
            break
        edits += (each for each in editor_of(kernel).of(statement, adds) if each.site in subject.census.evaluations)
    subject.effort.left -= _STEPS_PER_EDIT * len(edits)
    mends, tried = [], 0
    for edit, result in results_of(subject, sorted(edits, key=rank), keep):  # type: ignore[arg-type]
        if subject.effort.left <= keep:
            break
        tried += 1
        if subject.is_right(result):
            mends.append(Mend(edit, [subject]))
    return mends, tried, tried == len(edits) < room


def hold_to(mends: Sequence[Mend], others: Iterable[Subject], keep: float) -> None:
    """Each learns in which of the others it is right. One that has been wrong twice is tried no further."""
    for other in others:
        alive = sorted((x for x in mends if len(x.wrong_in) < 2 and other not in x.right_in), key=_promise)
        by_edit = {edit: mend for mend in alive if (edit := _counterpart(mend.edit, other))}
        longest = max(int(np.prod(each.view.shape)) for each in other.trial.arrangement.tensors)
        for edit, result in results_of(other, list(by_edit), keep, spare_passes=max(8, min(longest, 256))):
            if other.effort.left > 0:
                (by_edit[edit].right_in if other.is_right(result) else by_edit[edit].wrong_in).append(other)
        if all(len(each.wrong_in) > 1 for each in mends):
            return


def _promise(mend: Mend) -> tuple[int, int, int]:
    return len(mend.wrong_in), -len(mend.right_in), mend.edit.sort.value


def best_by_line(mends: Sequence[Mend]) -> list[Mend]:
    """Of those that did as well as any, the plainest on each line."""
    by_line: dict[tuple[str, int], Mend] = {}
    ranked = sorted(mends, key=lambda each: (bool(each.wrong_in), -len(each.mended), *_promise(each)))
    for mend in ranked:
        if (bool(mend.wrong_in), len(mend.mended)) == (bool(ranked[0].wrong_in), len(ranked[0].mended)):
            by_line.setdefault(mend.line, mend)
    return list(by_line.values())


def _counterpart(edit: Edit, other: Subject) -> Edit | None:
    """Other overrides or defines make another kernel of the same text."""
    kernels = other.trial.arrangement.kernels
    if edit.kernel in kernels:
        return edit
    place = edit.kernel.module.source.place(edit.site.start)
    for kernel, statement in statements_run(other):
        editor, source = editor_of(kernel), kernel.module.source
        for term in tree.terms_within(*tree.terms_of(statement)) if kernel.entry.name == edit.kernel.entry.name else ():
            if term.type == edit.site.type and source.place(term.start) == place:
                if edit.sort is not Sort.FITTED:
                    return next((x for x in editor.of(statement, edit.sort is Sort.ADDED) if x.key == edit.key), None)
                if editor.text(term) == edit.old:
                    return replace(edit, kernel=kernel, site=term)
    return None
