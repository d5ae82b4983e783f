"""Forms of `tanh` and `pow` that have a value on every GPU."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from gpureport.case.fixes.written import NoFixError, Written, as_operand
from gpureport.case.probes.weak_math import TANH_LIMIT, unclamped_tanhs
from gpureport.plan.fixes import Change, Proposal
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.types import VectorType

_SMALL_WHOLE = re.compile(r"([234])(\.0*)?[fh]?")
_Mend = Callable[[Kernel], Iterator[Change]]


def _clamps(kernel: Kernel) -> Iterator[Change]:
    for call in unclamped_tanhs(kernel):
        ends = [f"{sign}{TANH_LIMIT}.0" for sign in ("-", "")]
        if isinstance(call.type, VectorType):
            ends = [f"vec{call.type.count}({end})" for end in ends]
        yield from Written(kernel).around(call.operands[0], "clamp(", f", {', '.join(ends)})")


def _products(kernel: Kernel) -> Iterator[Change]:
    written = Written(kernel)
    for call in kernel.calls("pow"):
        if power := _SMALL_WHOLE.fullmatch(written.text(call.operands[1])):
            factor = as_operand(written.text(call.operands[0]))
            yield written.replace(call, f"({' * '.join([factor] * int(power[1]))})")


_WORDS: dict[_Mend, str] = {
    _clamps: f"Clamp the argument of tanh to [-{TANH_LIMIT}, {TANH_LIMIT}].",
    _products: "Write the power as a product.",
}


def fixes(kernels: Sequence[Kernel]) -> list[Callable[[], Proposal]]:
    """Where both are needed, the one is stacked on the other."""
    return [partial(_proposal, mend, kernels) for mend in _WORDS]


def _proposal(mend: _Mend, kernels: Sequence[Kernel]) -> Proposal:
    if not (changes := tuple(dict.fromkeys(change for kernel in kernels for change in mend(kernel)))):
        raise NoFixError
    return Proposal(changes, _WORDS[mend])
