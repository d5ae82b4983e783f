"""Solves for what makes every wrong element right: the numbers of a constant, a factor, or something to add."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from msgspec import Struct

from gpureport.case.causes.editor import editor_of
from gpureport.case.causes.edits import Edit, Given, Sort, kind_of, literal
from gpureport.case.causes.mends import MORE_THAN_CHANCE, Mend, statements_run
from gpureport.case.causes.subjects import Subject
from gpureport.case.causes.trying import results_of
from gpureport.engines.interface import Buffers
from gpureport.numerics.dtypes import Array
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics import tree
from gpureport.wgsl.types import F32
from gpureport.wgsl.values import Lanes

_FIRST_NUDGE, _LEAST_NUDGE = 1 / 64, 1 / 4096
_ROUNDS = 7
_MOST_NUMBERS = 16
_MOST_UNEXPLAINED = 0.6  # of the error, after a step, for a fit to go on
_DIGITS = range(1, 8)


class _Fit(Struct, eq=False):
    """Its term is `numbers` where it is a constant. Otherwise it is multiplied by the one, or has that added."""

    kernel: Kernel
    site: tree.Term
    numbers: Array
    operator: str = ""
    nudge: float = _FIRST_NUDGE

    def edit(self, numbers: Array) -> Edit:
        editor, site, texts = editor_of(self.kernel), self.site, [literal(each, F32) for each in numbers]
        if not isinstance(site, tree.Constant):
            new = f"{editor.operand(site)} {self.operator} {texts[0]}"
            return editor.edit(site, Sort.FITTED, new, partial(_moved, self.operator, float(numbers[0])))
        value = np.resize(numbers, site.value.shape)
        new = texts[0] if value.size == 1 else f"{site.type}({', '.join(texts)})"
        return editor.edit(site, Sort.FITTED, new, lambda given: value)

    @property
    def steps(self) -> Array:
        return self.nudge * np.where(self.numbers == 0, 1, np.abs(self.numbers))


def _moved(operator: str, number: float, given: Given) -> Lanes:
    wide = given.value.astype(np.float64)
    return wide + number if operator == "+" else wide * number


def _residue(subject: Subject, result: Buffers | None) -> Array:
    """Each element's error, as a share of what is allowed."""
    expectation = subject.expectation
    assert expectation
    judged = np.broadcast_to(expectation.ordinary & subject.within, subject.wrong.shape)
    leeway = np.maximum(expectation.leeway, 1e-8 * expectation.typical + 1e-300)
    got = subject.read(result) if result else np.nan
    return np.asarray(((got - expectation.wanted.astype(np.float64)) / leeway)[judged])


def _fits(subject: Subject) -> Iterator[_Fit]:
    most = min(_MOST_NUMBERS, max(1, int(np.count_nonzero(subject.wrong)) // MORE_THAN_CHANCE))
    for kernel, statement in statements_run(subject):
        terms = [x for x in tree.terms_within(*tree.terms_of(statement)) if x in subject.census.evaluations]
        for term in (each for each in terms if isinstance(each, tree.Constant) and isinstance(each.value, np.ndarray)):
            numbers = term.value.ravel().astype(np.float64)
            numbers = numbers[:1] if (numbers == numbers[0]).all() else numbers
            if term.value.dtype.kind == "f" and len(numbers) <= most:
                yield _Fit(kernel, term, numbers)
        if isinstance(statement, tree.Assign) and getattr(statement.target.type, "space", "") == "storage":
            continue  # a finding's pattern tells of a factor in the result itself
        whole = [each for each in terms if each is getattr(statement, "value", None)]
        parts = [x for each in whole if getattr(each, "name", "") == "construct" for x in each.operands]
        for term in (x for x in parts or whole if kind_of(x.type) == "f" and not isinstance(x, tree.Constant)):
            yield from (_Fit(kernel, term, np.ones(1), "*"), _Fit(kernel, term, np.zeros(1), "+"))


def fitted(subject: Subject, keep: float) -> list[Mend]:
    """By Gauss and Newton's method, for all of the terms at once."""
    if not subject.expectation or subject.read(subject.result).dtype.kind != "f":
        return []
    error = np.linalg.norm(_residue(subject, subject.result))
    fits, solved = list(_fits(subject)) if np.isfinite(error) else [], list[_Fit]()
    for _ in range(_ROUNDS):
        tried = {fit: [fit.edit(fit.numbers + step) for step in (0, *np.diag(fit.steps))] for fit in fits}
        residues, right, fits = dict[Edit, Array](), set[Edit](), []
        as_they_are = {edits[0] for edits in tried.values()}
        for edit, result in results_of(subject, [x for each in tried.values() for x in each], keep):
            residues[edit] = _residue(subject, result)
            if edit in as_they_are and subject.is_right(result):
                right.add(edit)
        for fit, edits in tried.items():
            if all(each in residues for each in edits):
                left = _improve(fit, [residues[each] for each in edits])
                if edits[0] in right or left < _MOST_UNEXPLAINED * error:
                    (solved if edits[0] in right else fits).append(fit)
    # The roundest numbers that do are likely the ones that were meant.
    rounded = ((fit, tuple(float(f"{x:.{digits}g}") for x in fit.numbers)) for fit in solved for digits in _DIGITS)
    edits = [fit.edit(np.array(numbers)) for fit, numbers in dict.fromkeys(rounded)]
    return [Mend(edit, [subject]) for edit, result in results_of(subject, edits, keep) if subject.is_right(result)]


def _improve(fit: _Fit, residues: list[Array]) -> float:
    """Takes a step, and gives the error that should then be left. The residues are at its numbers, and beside them."""
    now, slopes = residues[0], (np.array(residues[1:]) - residues[0]).T
    if not np.isfinite(slopes).all():
        return np.inf
    share = np.linalg.lstsq(slopes, now)[0]
    fit.numbers = fit.numbers - share * fit.steps
    fit.nudge = max(min(fit.nudge * float(np.abs(share).max()), _FIRST_NUDGE), _LEAST_NUDGE)
    return float(np.linalg.norm(now - slopes @ share))
