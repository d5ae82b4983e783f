"""Which cases go to a worker together. If such a task is lost, each of its cases gets one of its own."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, groupby, islice

from gpureport.config.model import Check, Hook, found_in
from gpureport.plan.cases import Planned

MOST_SECONDS = 10.0  # so that a hang does not cost its time-out twice
_MOST_ELEMENTS = 1 << 16
_LEAST_CASES, _USUAL_CASES, _MOST_CASES = 4, 16, 64


def bundles(cases: Sequence[Planned], checks: Mapping[str, Check]) -> Iterator[list[int]]:
    """Of positions in `cases`. Hooks and the sanitizer may be slow, so a check that has either gets none."""
    for name, own in groupby(range(len(cases)), lambda position: cases[position].check.name):
        if any(found_in(checks[name], Hook)) or checks[name].has_unchecked_outputs:
            continue
        small = deque(position for position in own if cases[position].elements * _LEAST_CASES <= _MOST_ELEMENTS)
        while len(small) >= _LEAST_CASES:
            # They get shorter towards the end, so that the workers finish together.
            most = len(small) if len(small) < 2 * _USUAL_CASES else min(len(small) // 2, _MOST_CASES)
            totals = accumulate(cases[position].elements for position in islice(small, most))
            yield [small.popleft() for _ in range(sum(total <= _MOST_ELEMENTS for total in totals))]
