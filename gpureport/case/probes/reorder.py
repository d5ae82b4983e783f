"""For a case that is beyond the sanitizer: other orders on the adapter, by handing the entry point permuted ids."""

import itertools
import math
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from msgspec import Struct

from gpureport.case.context import Context
from gpureport.case.remarks import Remark, Topic
from gpureport.case.runs import Order, Reordering, Run, is_large, is_main, refusal_of_rewrite
from gpureport.case.trial.model import Trial
from gpureport.engines.interface import Buffers, Dispatch, Engine, Job, Outcome, Window
from gpureport.numerics.blocks import each_block
from gpureport.numerics.dtypes import Array
from gpureport.plan.buffers import regions_of
from gpureport.records import replace
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.rewrite import Rewrite, added_buffer, ids_from_index
from gpureport.wgsl.types import runtime_array

_CONTROL = "gpureport_order"


class _Permutation(Struct, frozen=True):
    spacing: float = 0.0  # how far apart neighbouring invocations are put, as a share of the workgroup
    mirrored: bool = False
    mirrored_groups: bool = False
    rotated_groups: bool = False
    half: int | None = None  # run only the workgroups of this parity

    def control(self, kernel: Kernel) -> Array:
        size = kernel.invocations
        gap = next(n for n in range(int(size * self.spacing) + 1, 2 * size + 2) if math.gcd(n, size) == 1)
        words = [pow(gap, -1, size), self.mirrored, self.mirrored_groups, self.rotated_groups]
        return np.array([*words, self.half is not None, self.half or 0, 0, 0], np.uint32).view(np.uint8)


# A mirror swaps every pair that runs in turn. Scattering parts the pairs that a CPU's vector lanes run in lockstep.
_OF_INVOCATIONS = {
    Order.REVERSED: _Permutation(mirrored=True),
    Order.SCATTERED: _Permutation(0.382),
    Order.SCATTERED_AND_REVERSED: _Permutation(0.382, mirrored=True),
    Order.INTERLEAVED: _Permutation(0.125),
    Order.INTERLEAVED_AND_REVERSED: _Permutation(0.125, mirrored=True),
}
_OF_WORKGROUPS = {
    Order.WORKGROUPS_REVERSED: _Permutation(mirrored_groups=True),
    Order.WORKGROUPS_FROM_MIDDLE: _Permutation(rotated_groups=True),
}
_control = lru_cache(1024)(_Permutation.control)


class Reorder:
    name = Reordering.probe

    def __init__(self, context: Context) -> None:
        self._context, self._kernels = context, context.kernels

    def wants(self, trial: Trial) -> bool:
        return is_main(trial) or not is_large(trial)

    def runs(self, trial: Trial) -> Iterator[Run]:
        if refusal := refusal_of_rewrite(self._context.engine, self._kernels, _permute_ids):
            self._context.note(Remark(Topic.REORDERING_DOES_NOT_COMPILE, why=refusal, probe=self.name))
            return
        for kernel in (kernel for kernel in self._kernels if kernel.subgroup_uses):
            topic = Topic.ONLY_SUBGROUPS_REORDERED if _is_linear(kernel) else Topic.INVOCATIONS_NOT_REORDERED
            self._context.note(Remark(topic, probe=self.name))
        is_thorough = trial.is_first and not is_large(trial)
        shares_memory = any(kernel.workgroup_variables for kernel in self._kernels)
        if any(kernel.invocations > 1 for kernel in self._kernels) and (is_main(trial) or shares_memory):
            for order, permutation in list(_OF_INVOCATIONS.items())[: None if is_thorough else 2]:
                yield self._run(trial, order, permutation)
        if is_main(trial) and any(map(_may_have_several_groups, trial.arrangement.dispatches)):
            for order, permutation in list(_OF_WORKGROUPS.items())[: None if is_thorough else 1]:
                yield self._run(trial, order, permutation)
            if trial.is_first:
                at_once = self._run(trial, Order.WORKGROUPS_AT_ONCE, _Permutation())
                yield replace(at_once, perform=(overlap := _Overlap(first_half=0)))
                if not (is_large(trial) and overlap.is_same_either_way):
                    yield replace(at_once, perform=_Overlap(first_half=1))

    def _run(self, trial: Trial, order: Order, permutation: _Permutation) -> Run:
        controls = {f"{_CONTROL}@{index}": _control(permutation, kernel) for index, kernel in enumerate(self._kernels)}
        return Run(trial, Reordering(order), controls, rewriter=_permute_ids)


def _may_have_several_groups(dispatch: Dispatch) -> bool:
    return isinstance(dispatch.groups, Window) or math.prod(dispatch.groups) > 1


def _is_linear(kernel: Kernel) -> bool:
    return kernel.workgroup_size[0] == kernel.invocations


def _seen_by_all(dispatch: Dispatch, contents: Buffers) -> dict[str, Array]:
    """Flags for the bytes in which one workgroup is sure to see another's updates: the atomics, of a kernel that
    updates any. Loads and stores alone promise nothing.
    """
    atomics = [access for access in dispatch.kernel.accesses(*dispatch.kernel.buffers) if access.is_atomic]
    flags: dict[str, Array] = {}
    for access in atomics if any(access.action == "update" for access in atomics) else ():
        name = dispatch.buffers[access.variable.name]
        marks = dispatch.window(access.variable).of(flags.setdefault(name, np.zeros_like(contents[name])))
        tail = runtime_array(access.variable.type)
        for region in regions_of(access.variable.type):
            if region.path == ".".join(access.members):
                records = (len(marks) - tail.offset) // tail.type.size if tail else 1
                region.of(marks, records).view(f"<i{region.dtype.itemsize}")[...] = -1
    return {name: marks != 0 for name, marks in flags.items()}


def _permute_ids(kernel: Kernel) -> Rewrite:
    """The order comes from a buffer, so that one pipeline serves them all."""
    size = kernel.invocations
    helper = f"""fn gpureport_permute(i: u32, n: u32) -> u32 {{
        let moved = i * {_CONTROL}[0].x % n;
        return moved + {_CONTROL}[0].y * (n - 1u - 2u * moved);
    }}\n"""
    lane = "gpureport_local_invocation_index"
    if not kernel.subgroup_uses:
        invocations = f"{lane} = gpureport_permute({lane}, {size}u);"
    elif _is_linear(kernel):
        # Lanes keep their place in their subgroup, which kernels count on although the spec does not promise it.
        width, number = "gpureport_subgroup_size", "gpureport_subgroup_id"
        renumber = ""
        if "subgroup_id" in kernel.builtins:
            renumber = f"{number} = gpureport_permute({number}, {size}u / {width});"
        invocations = f"""if {size}u % {width} == 0u {{
            {lane} = gpureport_permute({lane} / {width}, {size}u / {width}) * {width} + {lane} % {width};
            {renumber}
        }}"""
    else:
        invocations = ""
    group, groups = "gpureport_workgroup_id", "gpureport_num_workgroups"
    before = f"""{invocations}
    if {_CONTROL}[0].z != 0u {{ {group} = {groups} - 1u - {group}; }}
    if {_CONTROL}[0].w != 0u {{ {group} = ({group} + {groups} / 2u) % {groups}; }}
    if (({group}.x + {group}.y + {group}.z) & {_CONTROL}[1].x) != {_CONTROL}[1].y {{ return; }}
    {ids_from_index(kernel)}"""
    builtins = ("subgroup_size",) if kernel.subgroup_uses else ()
    return Rewrite(
        (), added_buffer(kernel, _CONTROL, "read", "array<vec4<u32>, 2>") + helper, before, builtins=builtins
    )


class _Overlap:
    """Two halves of the workgroups each start from the same memory, and their writes are then put together.

    That is one way for them to run at the same time, and it loses a non-atomic update every time, not by chance.
    """

    def __init__(self, first_half: int) -> None:
        self._halves = first_half, 1 - first_half
        self._have_met: list[bool] = []  # in each dispatch so far, at an atomic or at a word that both changed

    @property
    def is_same_either_way(self) -> bool:
        """Whether a run has shown that it does not matter which half is first."""
        return bool(self._have_met) and not any(self._have_met)

    def __call__(self, engine: Engine, run: Run) -> Outcome:
        job, indexes = run.job, itertools.count()
        written: Buffers = {}
        for command in job.commands:
            alone = replace(job, contents={**job.contents, **written}, commands=[command])
            if isinstance(command, Dispatch):
                outcome = self._in_halves(engine, alone, f"{_CONTROL}@{next(indexes)}")
            else:
                (outcome,) = engine.execute([alone])
            if outcome.halt:
                self._have_met.append(True)
                return outcome
            written |= outcome.buffers
        return Outcome(written)

    def _in_halves(self, engine: Engine, job: Job, control: str) -> Outcome:
        (dispatch,), contents = job.dispatches, dict(job.contents)
        early, late = ({control: _control(_Permutation(half=half), dispatch.kernel)} for half in self._halves)
        shared = _seen_by_all(dispatch, contents)
        (first,) = engine.execute([replace(job, contents=contents | early)])
        if first.halt:
            return first
        start = contents | {
            name: np.where(flags, first.buffers[name], contents[name]) for name, flags in shared.items()
        }
        (last,) = engine.execute([replace(job, contents=start | late)])
        if last.halt:
            return last
        word, have_met = np.uint16 if "f16" in dispatch.kernel.features else np.uint32, bool(shared)
        for name in first.buffers.keys() & contents.keys():
            words = (buffers[name].view(word) for buffers in (start, first.buffers, last.buffers))
            have_met |= any(each_block(_merge, *words))
        self._have_met.append(have_met)
        return Outcome({name: last.buffers[name] for name in first.buffers.keys() & contents.keys()})


def _merge(before: Array, first: Array, last: Array) -> bool:
    """Into `last`. Whether both changed some word."""
    is_untouched = last == before
    np.copyto(last, first, where=is_untouched)
    return not (is_untouched | (first == before)).all()
