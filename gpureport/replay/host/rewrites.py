"""A buffer that is rewritten while an encoded dispatch waits for its submit."""

from collections.abc import Hashable, Iterable
from functools import lru_cache, partial

import numpy as np
from msgspec import Struct

from gpureport.engines.interface import Window
from gpureport.numerics.dtypes import Array
from gpureport.recording.steps import Encoded, Setup
from gpureport.replay.host.evidence import EarlyReset, Fault, Rewritten, is_harmful
from gpureport.replay.host.ledger import Blank, Made, Origin, Span, Upload, end_of
from gpureport.replay.host.rule import Rule, Run, Shared, trim
from gpureport.replay.host.trials import Trial

_MOST_WINDOWS, _MOST_WAITING = 64, 16  # of one buffer, and with one window


class _Waiting(Struct, eq=False):
    """A dispatch that waits with a binding. It stands for its kernel's next ones, until those bytes are rewritten."""

    step: Encoded
    held: list[Span] | None = None  # as it was encoded, once that is rewritten
    by: Upload | None = None
    was_used: bool = False  # earlier work had seen what it held
    is_followed: bool = False  # by a dispatch that the new bytes are for
    is_repeated: bool = False  # and that one is of the same kernel
    reset: Upload | None = None  # just before it was encoded, and after one of its kernel that had an upload too


class Rewrites(Rule):
    def __init__(self, shared: Shared) -> None:
        super().__init__(shared)
        self._waiting: dict[str, dict[Window, list[_Waiting]]] = {}
        # The places where a program encodes first and uploads then, frame after frame.
        self._habits: set[Hashable] = set()
        self._sure: set[Hashable] = set()
        # Rewrites under a dispatch that no other has followed yet. The new bytes may have been meant for that very one.
        self._unclaimed: dict[Origin, Hashable] = {}
        self._claimed: set[Hashable] = set()
        self._tried: set[Hashable] = set()

    def encoded(self, step: Encoded) -> None:
        for window in _windows(step.setup):
            for span in self.ledger.spans(window) if self._unclaimed else ():
                if key := self._unclaimed.pop(span.origin, None):
                    self._claimed.add(key)
            own, identity = self._waiting.setdefault(window.buffer, {}), step.setup.identity
            queue, is_covered = own.setdefault(window, []), False
            earlier = next((each for each in queue[-1:] if each.by and not each.is_followed), None)
            is_again = earlier and earlier.step.setup.identity == identity
            has_own = earlier and is_again and any(isinstance(each.origin, Upload) for each in earlier.held or ())
            for each in queue:
                is_same = each.step.setup.identity == identity
                if each.by:
                    each.is_followed = True
                    each.is_repeated |= is_same
                else:
                    is_covered |= is_same and each.step.record.encoder == step.record.encoder
            if not is_covered:
                queue[:] = [
                    *queue[1 - _MOST_WAITING :],
                    _Waiting(step, reset=earlier.by if earlier and has_own else None),
                ]
            trim(own, _MOST_WINDOWS)
            trim(self._waiting)

    def writing(self, window: Window, origin: Origin | None) -> None:
        for bound, queue in self._waiting.get(window.buffer, {}).items():
            for waiting in queue if queue and bound.overlaps(window) else ():
                if not isinstance(origin, Upload):  # the device's own work has the last word
                    waiting.held, waiting.by = None, None
                elif waiting.held is None:
                    waiting.held, waiting.by = self.ledger.spans(bound), origin
                    waiting.was_used = all(each.origin.is_used for each in self.ledger.spans(window))

    def dispatched(self, run: Run) -> None:
        for window in _windows(run.step.setup):
            queue = self._waiting.get(window.buffer, {}).get(window, [])
            if waiting := next((each for each in queue if each.step.record is run.step.record), None):
                queue.remove(waiting)
                for name in (each.name for each in run.facts.read if run.window(each.name) == window):
                    if waiting.by:
                        self._judge(run, name, waiting)
                    elif (reset := waiting.reset) and all(isinstance(each.origin, Made) for each in run.spans[name]):
                        self.trials.ask(self, reset.site, 8, run.step, partial(self._try_reset, name, window, reset))

    def _try_reset(self, name: str, window: Window, reset: Upload, trial: Trial) -> None:
        start = reset.record.offset
        if window.offset <= start and start + reset.size <= end_of(window):
            content = trial.contents[name].copy()
            content[start - window.offset :][: reset.size] = np.frombuffer(
                self.recording.data(reset.record.data), np.uint8
            )
            if trial.changed_words({name: content}):
                key, strays = (reset.site, "reset"), trial.strays_mended_by({name: content})
                self.found[key] = EarlyReset(
                    site=reset.site, step=trial.step, variable=name, strays=strays, is_harm=True
                )
                self._sure.add(key)

    def _judge(self, run: Run, name: str, waiting: _Waiting) -> None:
        assert waiting.by
        window, key = run.window(name), (waiting.by.site, run.step.record.site)
        if key in self._sure:
            return
        if waiting.was_used and not waiting.is_repeated:
            self._habits.add(key)
            return
        # Only bytes that had been uploaded: filling in the rest after encoding loses nothing.
        held = [each for each in waiting.held or () if isinstance(each.origin, Upload)]
        if not waiting.is_followed:  # what a buffer was made with may only be a default
            held = [each for each in held if isinstance(each.origin, Upload) and not each.origin.record.is_mapped]
        if not held or any(
            not isinstance(each.origin, Upload | Blank) for each in run.spans[name] if _meets(each, held)
        ):
            return
        old, new = self.ledger.uploaded(window, held), self.ledger.uploaded(window, run.spans[name])
        parts = [slice(each.start - window.offset, min(each.end, end_of(window)) - window.offset) for each in held]
        if (waiting.is_followed or old.any()) and any(not np.array_equal(old[part], new[part]) for part in parts):
            if waiting.is_followed or not new.any():  # zeros are a reset, which came too early
                self._claimed.add(key)
            elif key not in self._claimed:
                self._unclaimed[waiting.by] = key
                trim(self._unclaimed)
            self.trials.ask(self, key, 8, run.step, partial(self._try, name, waiting, old, parts))
            if key not in self._tried:  # until a trial says more
                self.found[key] = Rewritten(site=key[0], step=run.step, variable=name, changed=None)

    def _try(self, name: str, waiting: _Waiting, old: Array, parts: list[slice], trial: Trial) -> None:
        assert waiting.by
        content, key = trial.contents[name].copy(), (waiting.by.site, trial.step.record.site)
        for part in parts:
            content[part] = old[part]
        if (changed := trial.changed_words({name: content})) is not None and key not in self._tried:
            self._tried.add(key)
            del self.found[key]
        if changed:
            strays = trial.strays_mended_by({name: content})
            self.found[key] = Rewritten(
                site=key[0], step=trial.step, variable=name, strays=strays, changed=changed, is_harm=waiting.is_followed
            )
            if waiting.is_followed:
                self._sure.add(key)

    def finish(self, is_whole: bool) -> Iterable[Fault]:
        meant = {key for key, each in self.found.items() if not (key in self._claimed or each.strays)} | self._habits
        kept = (each for key, each in self.found.items() if key in self._sure or key not in meant)
        return {each.site: each for each in sorted(kept, key=is_harmful)}.values()


def _meets(span: Span, others: list[Span]) -> bool:
    return any(each.start < span.end and span.start < each.end for each in others)


@lru_cache(1024)
def _windows(setup: Setup) -> set[Window]:
    return {Window(str(each.buffer), each.offset, each.size) for each in setup.bindings if each.kind == "buffer"}
