"""The worker's task: the experiments on a check's smallest failing case, from the cheapest on."""

import contextlib
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice

import numpy as np

from gpureport.case.causes import messages
from gpureport.case.causes.edits import Edit, Sort, kind_of
from gpureport.case.causes.events import Event, events_before, telling
from gpureport.case.causes.fitting import ELEMENTS_PER_NUMBER, fitted
from gpureport.case.causes.following import Followed, followed
from gpureport.case.causes.listing import slice_of
from gpureport.case.causes.mends import Mend, best_by_line, hold_to, search
from gpureport.case.causes.reads import Reads, compare_reads
from gpureport.case.causes.subjects import Effort, Subject
from gpureport.case.context import Context
from gpureport.case.differential import NoReferenceError
from gpureport.config.model import Check
from gpureport.engines.simulator.halts import HaltError, OverBudgetError
from gpureport.errors import UserError
from gpureport.plan.request import Lead, Unexplained
from gpureport.records import replace
from gpureport.results.causes import Inquiry
from gpureport.wgsl.semantics import tree
from gpureport.wgsl.types import MemoryView

_FAILURES = (HaltError, UserError, NoReferenceError)
_MOST_LINES = 3  # beside the store's
_MOST_OTHER_RUNS = 4
_STEPS_PER_TRIAL, _ELEMENTS_PER_STEP = 3000, 8
# Of the effort that is left, each stage leaves this share for those after it.
_AFTER_EVENTS, _AFTER_READS, _AFTER_CHANGES, _AFTER_FITS, _AFTER_ADDITIONS = 0.7, 0.7, 0.45, 0.6, 0.25


@np.errstate(all="ignore")
def find_cause(check: Check, leads: Sequence[Lead], steps: float) -> Inquiry:
    """The first lead is the case to explain. The others are to hold an explanation to."""
    inquiry = Inquiry(case=leads[0].request.name)
    try:
        search = _Search(check, leads, Effort(steps))
    except OverBudgetError:
        return replace(inquiry, why_none="it is too much to follow on the simulator; `--budget` gives it more steps")
    except _FAILURES:
        return replace(inquiry, why_none="the simulator cannot run it to its end")
    if not search.subject.is_wrong:
        return replace(inquiry, why_none="the simulator gets this run right, so the driver may be at fault")
    return search.run(replace(inquiry, element=messages.element_of(search.subject, search.subject.index)))


class _Search:
    def __init__(self, check: Check, leads: Sequence[Lead], effort: Effort) -> None:
        self._effort, (lead, *others) = effort, leads
        assert lead.seen
        self._name, context = lead.seen.tensor, Context(check, lead.request)
        self.subject = self._subject(context, lead.seen)
        self._waiting = [(Context(check, each.request), each.seen) for each in others]
        self._waiting[1:1] = (own := list(self._others_of_its_case(context, lead.seen)))[:1]
        self._waiting += own[1:]
        self._made: list[Subject] = []
        self._followed: dict[Subject, Followed] = {}
        self._tried, self._is_cut_short = 0, False

    def _others_of_its_case(self, context: Context, seen: Unexplained) -> Iterator[tuple[Context, Unexplained]]:
        """First what is right, where there is any: a workgroup elsewhere, or the everyday values."""
        if self.subject.workgroups and seen.right is not None and not self.subject.within[seen.right]:
            yield context, Unexplained(seen.turn, seen.tensor, seen.right)
        index = seen.index if self.subject.workgroups else None
        turns = (each.turn for each in context.maker.recipes(context.families))
        yield from ((context, Unexplained(turn, seen.tensor, index)) for turn in turns if turn != seen.turn)

    def _subject(self, context: Context, seen: Unexplained | None) -> Subject:
        recipes = context.maker.recipes(context.families)
        recipe = next((each for each in recipes if seen and each.turn == seen.turn), recipes[0])
        self._effort.left -= min(_STEPS_PER_TRIAL + context.request.size / _ELEMENTS_PER_STEP, self._effort.total / 10)
        return Subject(context, context.maker.trial(recipe), self._name, self._effort, seen)

    def _others(self) -> Iterator[Subject]:
        """Each is made when it is first needed, and if it leaves most of the effort."""
        yield from self._made
        while self._waiting and self._effort.left > 0 and len(self._made) < _MOST_OTHER_RUNS:
            reserve = self._effort.left * 0.8
            self._effort.left -= reserve
            try:
                other = self._subject(*self._waiting.pop(0))
            except _FAILURES:
                continue
            finally:
                self._effort.left += reserve
            self._made.append(other)
            yield other

    def run(self, inquiry: Inquiry) -> Inquiry:
        subject, reads, events = self.subject, None, None
        with contextlib.suppress(*_FAILURES):
            if subject.index is not None:
                statements, left_out = slice_of(own := self._follow(subject))
                inquiry = replace(inquiry, statements=statements, statements_left_out=left_out)
                events = self._events(own)
                reads = compare_reads(own, _AFTER_READS * self._effort.left)
        mends = self._mends(reads, events or []) if subject.can_judge else []
        whole = [messages.of_mend(each) for each in mends if not each.wrong_in]
        if reads == [] and not whole:  # in the smallest case, an element often reads all that there is
            with contextlib.suppress(*_FAILURES):
                larger = next((each for each in self._made if each.index is not None), None)
                reads = compare_reads(self._follow(larger), 0) if larger else []
        of_reads = [messages.of_reads(each, subject) for each in (reads or [])[:2]]
        clues = [
            *whole,
            *(replace(each, places=each.places[:1]) if whole else each for each in of_reads),
            *map(messages.of_event, (events or [])[:2]),
            *(messages.of_mend(each) for each in mends if each.wrong_in and not events),
        ]
        is_cut_short = self._is_cut_short or (subject.index is not None and reads is None)
        has_reads = reads is not None and self._name in subject.trial.expectations
        why = messages.why_none(has_reads, events is not None, self._tried, is_cut_short)
        return replace(inquiry, clues=tuple(clues), why_none="" if clues else why)

    def _follow(self, subject: Subject) -> Followed:
        if subject not in self._followed:
            self._followed[subject] = followed(subject)
        return self._followed[subject]

    def _events(self, own: Followed) -> list[Event]:
        if not (events := events_before(own)):
            return []
        runs, keep = [own], _AFTER_EVENTS * self._effort.left
        for other in islice(self._others(), 2):
            if self._effort.left > keep and (other.expectation or other.index is not None):
                with contextlib.suppress(HaltError):
                    runs.append(self._follow(other))
        return telling(events, runs)

    def _mends(self, reads: list[Reads] | None, events: list[Event]) -> list[Mend]:
        """On each line the plainest, if there are few enough lines for that to say something."""
        subject = self.subject
        nodes = [node for node, _ in self._followed[subject].to_element()] if subject in self._followed else []
        first = {node.step.statement for node in nodes if node.step}
        tests = (edit.site for each in reads or () for edit in each.reached_by)
        suspects = set(tree.terms_within(*tests, *(each.node.term for each in events if each.node.term)))

        def rank(edit: Edit) -> tuple[bool, bool, int]:
            """Where the right inputs are read, the arithmetic is the likelier. Where they are not, the indexes."""
            type_ = edit.site.type.store if isinstance(edit.site.type, MemoryView) else edit.site.type
            return edit.site not in suspects, (kind_of(type_) == "f") == bool(reads), edit.sort.value

        def edited(adds: bool, keep: float) -> list[Mend]:
            found, tried, is_all = search(subject, adds, first, rank, keep)
            self._tried, self._is_cut_short = self._tried + tried, self._is_cut_short or not is_all
            return found

        mends: list[Mend] = []
        stages = (
            (partial(edited, False), _AFTER_CHANGES),
            (self._fits, _AFTER_FITS),
            (partial(edited, True), _AFTER_ADDITIONS),
        )
        for stage, share in stages:
            with contextlib.suppress(*_FAILURES):
                mends += (found := stage(share * self._effort.left))
                if found:
                    hold_to(found, chain([subject], self._others()), 0)
            if any(not each.wrong_in and each.right_in[1:] and not _may_work_around(each.edit) for each in mends):
                break
        best = best_by_line([each for each in mends if self._is_no_chance(each)])
        is_sure = best and not best[0].wrong_in and best[0].right_in[1:]
        return best[:_MOST_LINES] if is_sure or len(best) <= _MOST_LINES else []

    def _fits(self, keep: float) -> list[Mend]:
        """On a run with enough wrong elements to pin a number down."""
        for subject in (self.subject, *self._others()):
            if np.count_nonzero(subject.wrong) >= ELEMENTS_PER_NUMBER:
                return fitted(subject, keep)
        return fitted(self.subject, keep)

    def _is_no_chance(self, mend: Mend) -> bool:
        """A fitted number mends any one element, and a chance edit may well mend one integer."""
        elements = sum(int(np.count_nonzero(each.wrong)) for each in mend.mended)
        if mend.edit.sort is Sort.FITTED:
            return elements >= ELEMENTS_PER_NUMBER or (elements > 1 and not mend.wrong_in)
        return not mend.wrong_in or len(mend.mended) > 1 or elements >= ELEMENTS_PER_NUMBER


def _may_work_around(edit: Edit) -> bool:
    """A settled test, a round number or a factor often does the work of something that is missing elsewhere."""
    is_float = isinstance(edit.site, tree.Constant) and kind_of(edit.site.type) == "f"
    return edit.sort in (Sort.SETTLED, Sort.SKIPPED) or is_float != (edit.sort is Sort.FITTED)
