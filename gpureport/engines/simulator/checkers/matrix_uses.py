"""Operations on subgroup matrices whose behaviour is undefined, so that no run can show them to be harmless."""

from gpureport.engines.simulator.events import Misuse
from gpureport.engines.simulator.hazards import MisusedMatrix
from gpureport.engines.simulator.machine import Thread
from gpureport.engines.simulator.matrices import filled_by_subgroups
from gpureport.engines.simulator.watching import Checker, first_lane, sighted
from gpureport.wgsl.semantics.tree import Operation
from gpureport.wgsl.values import Lanes


class MatrixUses(Checker):
    def misused(self, thread: Thread, call: Operation, misuse: Misuse, flags: Lanes) -> None:
        if call not in self.hazards and (lane := first_lane(thread, flags)) is not None:
            size, width = thread.part.grid.subgroup_size, filled_by_subgroups(thread.part.dispatch.kernel)
            self.hazards[call] = MisusedMatrix(sighted(thread, lane, call), misuse, size, width)
