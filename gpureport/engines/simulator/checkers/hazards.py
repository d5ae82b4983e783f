"""What a checker reports, and how it proposes to find out whether that matters."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

from msgspec import Struct, field

from gpureport.engines.simulator.events import Watcher
from gpureport.places import Place
from gpureport.results.kinds import Kind
from gpureport.results.races import Race
from gpureport.wgsl.semantics.tree import Variable


class Hazard(Struct, kw_only=True, eq=False):
    """Something that WGSL leaves open, and that the kernel did."""

    kind: Kind
    message: str
    places: tuple[Place, ...]
    moment: float  # in steps. Of two faults, the earlier may have caused the later.
    why: str
    fix: str
    detail: str = ""
    race: Race | None = None
    is_fault: bool = False  # whatever comes of it
    drops_work: bool = False  # on every GPU, so it is the cause of a wrong result with no alternative tried
    breaks_rule: bool = True  # so that it is a warning even where nothing comes of it
    sites: tuple[Hashable, ...] = ()  # the checker's own note of where it lies
    variable: Variable | None = None  # that is accessed
    invocation: str = ""


class Alternative(Struct, frozen=True):
    """Another thing that a GPU may do at some hazards."""

    description: str
    watcher: Callable[[], Watcher] = Watcher
    conditions: Mapping[str, Any] = field(default_factory=dict)  # in place of the simulation's own
    only_spoils: bool = False  # the run as it is does the safe thing, so this cannot be why that is wrong
    is_less_accurate: bool = False  # than the GPUs for which any figures in the config were chosen
    is_only_rounding: bool = False  # so that a result with no formula may rightly change
    keeps_order: bool = True  # of the atomic operations, and so the slots that they hand out
    is_for_slots: bool = False  # it only changes who comes first where any order is meant to do
    swaps_stores: bool = False  # two `atomicStore`s, neither of which resets its element


class Checker(Watcher):
    def __init__(self) -> None:
        self.hazards: dict[Hashable, Hazard] = {}  # the first for each place in the shader

    def alternatives(self, hazards: Sequence[Hazard]) -> Iterator[Alternative]:
        raise NotImplementedError


def sites_of(hazards: Sequence[Hazard]) -> frozenset[Hashable]:
    return frozenset(site for hazard in hazards for site in hazard.sites)
