"""From a clock to a median and its spread."""

import math
import statistics
import time
from collections.abc import Callable

from msgspec import Struct

_BATCH_S = 0.01  # long enough that a clock's resolution and a submission's cost do not show
_FEWEST_SAMPLES = 3
# An H200 starts at full speed after a second of rest. After three, it runs at under half of it for up to 0.4 s.
_WARM_UP_PER_IDLE = 1 / 3
_LEAST_WARM_UP, _MOST_WARM_UP = 0.1, 2  # times the duration

# Does its work that many times, and returns the seconds for one.
Clock = Callable[[int], float]


class Timing(Struct, frozen=True):
    seconds: float  # the median
    spread: float  # the interquartile range, as a share of the median


def sample(
    clock: Clock, duration_s: float, max_repeats: int, is_software: bool = False, idle_s: float = math.inf
) -> Timing:
    """Warms up by time, and then samples for `duration_s`. A GPU warms up the longer, the longer it was idle."""
    repeats = 1
    warm_up_s = min(max(_WARM_UP_PER_IDLE * idle_s, _LEAST_WARM_UP * duration_s), _MOST_WARM_UP * duration_s)
    warm_at = time.perf_counter() + (duration_s if is_software else warm_up_s)
    while True:
        repeats = min(max(math.floor(_BATCH_S / clock(repeats)), 1), max_repeats)
        if time.perf_counter() >= warm_at:
            break
    samples: list[float] = []
    done_at = time.perf_counter() + duration_s
    while len(samples) < _FEWEST_SAMPLES or time.perf_counter() < done_at:
        samples.append(clock(repeats))
    # With only three samples, these quartiles are the least and the greatest.
    low, median, high = statistics.quantiles(samples, n=4)
    return Timing(median, (high - low) / median)
