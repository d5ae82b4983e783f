"""Replaces `tanh` and `pow` with the weakest forms that WGSL's accuracy table allows."""

from collections.abc import Iterator

import numpy as np

from gpureport.case.context import Context
from gpureport.case.remarks import Remark, Topic
from gpureport.case.runs import Run, WeakFunctions, refusal_of_rewrite
from gpureport.case.trial.model import Trial
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.rewrite import Edit, Rewrite
from gpureport.wgsl.semantics.tree import Constant, Operation, Term
from gpureport.wgsl.types import F32, U32, DataType, with_scalar

_FUNCTIONS = ("tanh", "pow")
TANH_LIMIT = 10  # of its argument, up to which the weak form stays finite in f16 too


class WeakMath:
    name = WeakFunctions.probe

    def __init__(self, context: Context) -> None:
        self._context = context
        calls = [(kernel, kernel.calls(*_FUNCTIONS)) for kernel in context.kernels]
        functions = tuple(sorted({call.name for _, own in calls for call in own}))
        places = tuple(place for kernel, own in calls for place in kernel.places(own))
        self._change = WeakFunctions(functions, places, not any(map(unclamped_tanhs, context.kernels)))

    def wants(self, trial: Trial) -> bool:
        return bool(self._change.functions)

    def runs(self, trial: Trial) -> Iterator[Run]:
        if refusal := refusal_of_rewrite(self._context.engine, self._context.kernels, _weaken):
            self._context.note(Remark(Topic.WEAK_MATH_DOES_NOT_COMPILE, why=refusal, probe=self.name))
        else:
            yield Run(trial, self._change, rewriter=_weaken, is_less_accurate=True)


def unclamped_tanhs(kernel: Kernel) -> list[Operation]:
    def is_clamped(term: Term) -> bool:
        if not (isinstance(term, Operation) and term.name == "clamp"):
            return False
        return all(isinstance(end, Constant) and np.abs(end.value).max() <= TANH_LIMIT for end in term.operands[1:])

    return [call for call in kernel.calls("tanh") if not is_clamped(call.operands[0])]


def _stand_in(function: str, type_: DataType) -> str:
    """A function's parameters and body, so that each argument is evaluated once."""
    if function == "tanh":
        # Without the halves, the divisor at 10 would be past 2^14, beyond which WGSL does not bound f16 division.
        return f"(x: {type_}) -> {type_} {{ return ((exp(x) - exp(-x)) * 0.5) / ((exp(x) + exp(-x)) * 0.5); }}"
    # A compiler may fold exp2(2 * log2(x)) back into x * x, so the NaN is made by hand.
    floats, words = with_scalar(type_, F32), with_scalar(type_, U32)
    nan = f"{type_}(bitcast<{floats}>(bitcast<{words}>({floats}(x)) | {words}(0x7fc00000u)))"
    return f"(x: {type_}, y: {type_}) -> {type_} {{ return select(pow(x, y), {nan}, x < {type_}()); }}"


def _weaken(kernel: Kernel) -> Rewrite:
    names: dict[str, str] = {}  # by the stand-in's text
    edits = []
    for call in kernel.calls(*_FUNCTIONS):
        assert isinstance(call.type, DataType)
        name = names.setdefault(_stand_in(call.name, call.type), f"gpureport_{call.name}{len(names)}")
        edits.append(Edit(call.start, call.start + len(call.name), name))
    return Rewrite(tuple(edits), "".join(f"fn {name}{text}\n" for text, name in names.items()))
