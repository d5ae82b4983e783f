"""Judging with no formula: whether two results are the same, but for rounding and the order of atomics.

A run is held to an `OtherResult`: the case's own first one, another kernel's, or one from a file. The bound is
measured: a `Spread` runs the trial again with other rounding, and sees how far each element moves.
`Differential` picks what each run of a case is held to.
"""

import contextlib
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial, reduce
from itertools import chain
from typing import Literal, Protocol

import numpy as np
from msgspec import Struct, field

from gpureport.case.remarks import Remark, Topic
from gpureport.case.trial.model import Arrangement, Trial
from gpureport.case.trial.reference import Reference
from gpureport.config.model import SUBGROUP_SIZES
from gpureport.engines.interface import Buffers, Engine, Halt, Job
from gpureport.engines.opening import open_engine
from gpureport.engines.simulator.events import Watcher
from gpureport.engines.simulator.halts import HaltError, OverBudget, OverBudgetError
from gpureport.engines.simulator.tracers.jitter import Jitter
from gpureport.errors import ShaderError, UserError
from gpureport.numerics.blocks import Key, assembled, by_blocks, each_block, keys_of, part_of
from gpureport.numerics.dtypes import Array, DType, convert, precision_of, widened
from gpureport.numerics.judge import Comparison, compare
from gpureport.numerics.tolerance import Expectation, Figures, with_figures
from gpureport.numerics.values import EVERYDAY, UNIFORM
from gpureport.plan.arithmetic import F16_PRECISION, MOST_LOST_TO_F16
from gpureport.records import replace
from gpureport.results.adapters import SIMULATOR

_FLOOR_UNITS, _SHORT_FLOOR_UNITS = 8, 1
_FINEST_SHORT_UNIT = 2.0**-11
_MARGIN = 2  # times the range that a few runs cover, since another may round further
_STEADY = 2.0**-6  # of a float's size: less than a change of order makes, and more than rounding
_HUGE = 1e4
ANY_NUMBER = 1e38  # as an allowed error
_ROUNDS_OF_SEEDS = ((0, 1, -1), (2, -2, 3, -3, 4, -4, 5, -5))
_NUDGE_UNITS = {2: 2, 4: 64, 8: 64}
_NUDGES = 3
_UNSIMULATED = 2.0**-12  # of an element's size, for rounding that nudged inputs do not stir up
_ROOM_FOR_OWN = 4  # times the reference's spread
_LONGEST_RECORD = 16
_STEP = 2  # by which an integer may differ where a float is rounded to it, with the margin
_MOST_FROM_A_REWRITE = 2.0**-10  # of an element's size
_MOST_FROM_A_FILE = 2.0**-5  # nothing tells how the file's maker rounded
_FEW = 0.1  # of an output


def size_of(wanted: Array) -> Array:
    """Each element's magnitude and a typical one."""
    return by_blocks(_size_beside, wanted, _typical_of(wanted))


def _size_beside(wanted: Array, typical: float) -> Array:
    return np.asarray(np.abs(np.where(np.isfinite(wanted), wanted, 0), dtype=np.float64) + typical)


def _typical_of(wanted: Array) -> float:
    """The median magnitude of the numbers that are not zero, since a few may be sentinels."""
    sizes, count = np.empty(wanted.size, np.promote_types(wanted.dtype, np.float32)), 0
    for key in keys_of(wanted.shape):
        block = np.abs(np.ravel(wanted[key]), dtype=sizes.dtype)
        block = block[np.isfinite(block) & (block > 0)]
        sizes[count : count + len(block)] = block
        count += len(block)
    if not count:
        return 0.0
    middle = sorted({(count - 1) // 2, count // 2})
    sizes[:count].partition(middle)
    return float(sizes[middle].mean(dtype=np.float64))


def _floor_of(size: Array, *dtypes: DType) -> Array:
    """What is allowed with nothing measured, where results of this size are stored in these types."""
    if dtypes[0].kind != "f":
        return np.zeros(size.shape)
    coarsest = max((precision_of(dtype) for dtype in dtypes if dtype.kind == "f"), key=lambda each: each.unit)
    if coarsest.unit > _FINEST_SHORT_UNIT:
        return np.asarray(_SHORT_FLOOR_UNITS * coarsest.unit * (size + coarsest.tiny))
    return np.asarray(_FLOOR_UNITS * coarsest.unit * size + coarsest.tiny)


def _reach_of(samples: Array) -> Array:
    """NaN where some run left the finite numbers."""
    reach = _MARGIN * np.ptp(samples.astype(np.float64), axis=0)
    return np.where(np.isfinite(reach), reach, np.nan)


def is_steady(samples: Array) -> bool:
    typical = _typical_of(samples[0]) if samples.dtype.kind == "f" else None

    def is_near(block: Array, first: Array) -> bool:
        may_differ = 0 if typical is None else _STEADY * _size_beside(first, typical)
        is_alike = (block == first) | ((block != block) & (first != first))
        return bool((is_alike | (np.abs(np.subtract(block, first, dtype=np.float64)) <= may_differ)).all())

    return all(each_block(is_near, samples, samples[:1]))


def _in_order(array: Array, leading: int = 0, lanes: int = 1) -> Array:
    """Each of a record's `lanes` is sorted by itself, so that a near tie in one cannot reorder the others."""
    return np.sort(array.reshape(*array.shape[:leading], -1, lanes), axis=-2).reshape(*array.shape[:leading], -1)


def is_beyond(wanted: Array, dtype: DType) -> Array:
    """Where a result that was stored in a wider type may not fit this one."""
    return np.asarray(np.isfinite(wanted) & (np.abs(wanted) > (1 - _STEADY) * precision_of(dtype).largest))


def _past_the_numbers(wanted: Array, allowed: Array, got: Array, may_overflow: bool) -> Array:
    """A NaN or an infinity has to come again, unless other rounding may have made or mended it."""
    if wanted.dtype.kind == "f" and not (is_number := np.isfinite(wanted)).all():
        is_again = np.where(np.isnan(wanted), np.isnan(got), np.sign(wanted) * got >= _HUGE)
        allowed = np.where(is_number, allowed, np.where(is_again | may_overflow, np.nan, 0.0))
    return allowed


class Recasting(Protocol):
    """Runs a job in other types, and gives back its results in its own."""

    def job(self, job: Job, /) -> Job: ...
    def narrowed(self, job: Job, results: Buffers, /) -> Buffers: ...


class AsWritten:
    def job(self, job: Job) -> Job:
        return job

    def narrowed(self, job: Job, results: Buffers) -> Buffers:
        return results


_AS_WRITTEN = AsWritten()


class Rerunner(Struct, frozen=True):
    """Where spreads are measured."""

    simulate: Callable[[Sequence[Job], Sequence[Watcher]], list[Buffers]]
    engine: Engine | None = None  # for work that is too much to simulate
    too_long: set[Arrangement] = field(default_factory=set)  # that one trial has shown to be so


class Spread:
    """Most results are the same to the bit, so nothing is measured until it is asked for."""

    def __init__(self, trial: Trial, rerunner: Rerunner, recasting: Recasting = _AS_WRITTEN) -> None:
        self.trial, self._rerunner, self._recasting = trial, rerunner, recasting
        self._results: list[Buffers] = []
        self._rounds = self._measure()
        self.rounds_as_stored = recasting is _AS_WRITTEN
        self.is_simulated = True
        self.has_contention = False

    def refine(self) -> bool:
        """False when there is no more to measure. Raises OverBudgetError if nothing could be."""
        more = next(self._rounds, None)
        self._results += more or []
        if more is None and not self._results:
            raise OverBudgetError(OverBudget("rounding"))
        return more is not None

    def outputs(self, name: str) -> list[Array]:
        """An output in each run so far."""
        return [self.trial.read(name, result) for result in self._results]

    def samples(self, name: str) -> Array | None:
        """Those outputs, stacked along a first axis."""
        return np.stack(self.outputs(name)) if self._results else None

    def _measure(self) -> Iterator[list[Buffers]]:
        rerunner, job, recasting = self._rerunner, self.trial.job, self._recasting
        if self.trial.arrangement not in rerunner.too_long:
            with contextlib.suppress(HaltError, UserError):
                for seeds in _ROUNDS_OF_SEEDS:
                    jobs = [recasting.job(job)] * len(seeds)
                    results = rerunner.simulate(jobs, [jitter := Jitter(seeds)])
                    self.has_contention |= jitter.has_contention
                    yield [recasting.narrowed(job, each) for each in results]
                return
        if rerunner.engine:
            rerunner.too_long.add(self.trial.arrangement)
            self.is_simulated = False
            yield []  # most results are within what that alone allows, and runs of this size take their time
            yield self._on_adapter(rerunner.engine, chain([job], self._nudged_jobs()))

    def _on_adapter(self, engine: Engine, jobs: Iterable[Job]) -> list[Buffers]:
        """One at a time, since each has inputs of its own."""
        outcomes = ((job, next(engine.execute([self._recasting.job(job)]))) for job in jobs)
        return [self._recasting.narrowed(job, each.buffers) for job, each in outcomes if not each.halt]

    def _nudged_jobs(self) -> Iterator[Job]:
        trial = self.trial
        for seed, sign in ((seed, sign) for seed in range(_NUDGES) for sign in (1, -1)):
            rng, contents = np.random.default_rng(seed), dict(trial.contents)
            for name, tensor in trial.arrangement.inputs.items():
                if tensor.dtype.kind == "f" and not trial.arrangement.narrow_format(name):
                    contents[tensor.buffer] = contents[tensor.buffer].copy()
                    reach = _NUDGE_UNITS[tensor.itemsize] * precision_of(tensor.dtype).unit * sign
                    tensor.write(contents[tensor.buffer], _nudged(trial.inputs[name].stored, tensor.dtype, reach, rng))
            yield replace(trial.job, contents=contents)


def _nudged(stored: Array, dtype: DType, reach: float, rng: np.random.Generator) -> Array:
    nudged = np.empty(stored.shape, stored.dtype)
    for key in keys_of(stored.shape):  # in turn, since they share the generator
        values = np.asarray(stored[key], np.float64)
        moved = values * (1 + reach * rng.uniform(-1, 1, values.shape))
        # Whole numbers are likely counts or indexes, and what is not normal may be an integer's bits.
        is_real = (np.trunc(values) != values) & (np.abs(values) >= precision_of(dtype).tiny)
        nudged[key] = np.where(is_real, convert(moved, dtype), stored[key])
    return nudged


class Basis(Struct, frozen=True):
    """Where another result came from."""

    source: Literal["file", "peer", "base", "plain run", "simulator", "run as it is", "subgroup size"]
    name: str = ""  # of the peer, or the size

    @property
    def is_reference(self) -> bool:
        """Otherwise it is another run of this kernel, and which of the two is right is not known."""
        return self.source in ("file", "peer", "base")


class MayDiffer(Struct, frozen=True):
    """How a run may rightly differ from the one that it is compared with."""

    rounds: bool = False
    # Its atomic updates come in the same order, in one that should not matter, or in one that is meant to be free.
    order: Literal["kept", "moved", "free"] = "free"
    either_store_may_win: bool | None = None  # where it swaps two `atomicStore`s, and None where that is not known


class Held(Struct, frozen=True):
    got: Array
    expectation: Expectation
    comparison: Comparison
    is_sorted: bool = False


class OtherResult(Struct):
    basis: Basis
    wanted: Mapping[str, Array]  # by output
    spread: Spread | None  # of whatever made them
    # Of the kernel under test, where that is another. An unstable one must not excuse itself, so this counts only
    # up to a share of each element's size.
    own: Spread | None = None
    most_share: float = 0.0
    wanted_types: Mapping[str, DType] = field(default_factory=dict)  # in which they were stored
    undefined: Mapping[str, Array] = field(default_factory=dict)
    figures: Mapping[str, Figures] = field(default_factory=dict)
    room: Mapping[str, Array] = field(default_factory=dict)  # beyond what is measured
    remarks: dict[Remark, None] = field(default_factory=dict)  # on what could not be compared in full

    @property
    def spreads(self) -> list[Spread]:
        return [each for each in (self.spread, self.own) if each]

    def hold(self, name: str, got: Array, trial: Trial, may_differ: MayDiffer) -> Held | None:
        """None for an output that may rightly hold anything. Raises OverBudgetError."""
        is_reordered = may_differ.order != "kept" and any(
            each.trial.arrangement.may_vary(name) for each in self.spreads
        )
        if is_reordered and may_differ.order == "free":
            return None
        is_extreme = trial.values.family not in EVERYDAY
        figures = self.figures.get(name)
        held_so_far = partial(
            self._held, name, got, trial.arrangement, may_differ.rounds, may_differ.rounds and is_extreme
        )
        # As for a formula, figures are meant for everyday values, and on others the measured bound holds if larger.
        only_figures = figures if self.basis.is_reference and not is_extreme else None
        if (held := held_so_far(only_figures, is_measured=False)).comparison.passed:
            return held
        if is_reordered:
            lanes = self._lanes_to_sort(name)
            return None if lanes is None else held_so_far(only_figures, lanes=lanes)
        if may_differ.order != "kept" and self._is_won_by_any_store(name, may_differ):
            self.remarks[Remark(Topic.ANY_STORE_WINS, (name,))] = None
            return None
        while may_differ.rounds and only_figures is None:
            if (held := held_so_far(None)).comparison.passed or not self._refine():
                break
        return held

    def _most_for_own(self, size: Array, dtype: DType) -> Array:
        return np.asarray(self.most_share * size + 2 * precision_of(dtype).tiny)  # it may flush

    def _refine(self) -> bool:
        """A rewrite is mostly the quicker of the two, and its spread is often enough."""
        return any(spread.refine() for spread in reversed(self.spreads))

    def _is_won_by_any_store(self, name: str, may_differ: MayDiffer) -> bool:
        """Stores that never meet at one element excuse nothing, so they have to be seen to."""
        if not (spreads := [each for each in self.spreads if each.trial.arrangement.may_any_store_win(name)]):
            return False
        if may_differ.either_store_may_win is not None:
            return may_differ.either_store_may_win
        while self._refine():
            pass
        return any(
            each.has_contention and not is_steady(samples) if each.is_simulated else not self.basis.is_reference
            for each in spreads
            if (samples := each.samples(name)) is not None
        )

    def _lanes_to_sort(self, name: str) -> int | None:
        """For an output that the order of atomics may change: the length of the records that they shuffle.

        It is 0 if they keep their places, and None if more than their order changes.
        """
        while self._refine():
            pass
        varying = [each for each in self.spreads if each.trial.arrangement.may_vary(name)]
        samples = [each for spread in varying if (each := spread.samples(name)) is not None]
        if all(spread.has_contention for spread in varying) and all(map(is_steady, samples)):
            return 0
        if all(is_steady(_in_order(each, 1)) for each in samples):
            self.remarks[Remark(Topic.COMPARED_IN_ANY_ORDER, (name,))] = None
            lanes = self.wanted[name].shape[-1] if self.wanted[name].ndim > 1 else 1
            moves_whole = lanes <= _LONGEST_RECORD and not all(map(is_steady, samples))
            moves_whole &= all(is_steady(_in_order(each, 1, lanes)) for each in samples)
            return lanes if moves_whole else 1
        self.remarks[Remark(Topic.ORDER_OF_ATOMICS_DECIDES, (name,))] = None
        return None

    def _held(
        self,
        name: str,
        got: Array,
        arrangement: Arrangement,
        rounds: bool,
        may_overflow: bool,
        only_figures: Figures | None,
        is_measured: bool = True,
        lanes: int = 0,
    ) -> Held:
        wanted, dtype = self.wanted[name], arrangement.tensor(name).dtype
        if is_sorted := lanes > 0:
            wanted, got = _in_order(wanted, 0, lanes), _in_order(got, 0, lanes)
        typical = _typical_of(wanted) if "f" in (dtype.kind, wanted.dtype.kind) else 0.0
        room = self.room[name].max(initial=0) if is_sorted and name in self.room else self.room.get(name, 0.0)
        undefined = None if is_sorted else self.undefined.get(name)
        rounding = self.spreads if rounds and not is_sorted else []
        texel_rooms = [each.trial.arrangement.texel_errors.between_runs(name, wanted) for each in rounding]
        reaches = [_reach(each, name, wanted, lanes) for each in (self.spread, self.own) if is_measured]

        def allowed_at(key: Key) -> Array:
            part = partial(part_of, key=key, ndim=wanted.ndim)
            size = _size_beside(block := part(wanted), typical)
            allowed = _floor_of(size, dtype, self.wanted_types.get(name, dtype)) + part(room)
            if texel_rooms:
                allowed = allowed + reduce(np.maximum, (each(block) for each in texel_rooms))
            if reaches:
                reach, own = (each(key, size) for each in reaches)
                most = _ROOM_FOR_OWN * reach + (self._most_for_own(size, dtype) if dtype.kind == "f" else _STEP)
                allowed = allowed + reach + np.fmin(own, most)
            allowed = _past_the_numbers(block, allowed, part(got), may_overflow)
            if self.basis.is_reference and dtype.kind == "f":
                allowed = np.where(is_beyond(block, dtype), np.nan, allowed)
            return allowed if undefined is None else np.where(part(undefined), np.nan, allowed)

        allowed = assembled(wanted.shape, allowed_at)
        format_ = arrangement.narrow_format(name) if dtype.kind == "f" and not is_sorted else None
        expectation = Expectation(wanted, allowed, allowed, format=format_)
        if (figures := self.figures.get(name)) is not None:
            is_derived = (only_figures is None) | ~np.isfinite(wanted)
            expectation = with_figures(expectation, figures, dtype, is_derived, expectation.defined)
        return Held(got, expectation, compare(got, expectation), is_sorted)


def _reach(spread: Spread | None, name: str, wanted: Array, lanes: int) -> Callable[[Key, Array], Array]:
    """From a block's key and the sizes of its elements, to how far rounding may move them."""
    outputs = spread.outputs(name) if spread else []
    outputs = [(_in_order(each, 0, lanes) if lanes else each).reshape(wanted.shape) for each in outputs]
    share = 0.0
    if spread and not spread.is_simulated and wanted.dtype.kind == "f":
        floats = (each.dtype for each in spread.trial.arrangement.tensors if each.dtype.kind == "f")
        unit = max(precision_of(each).unit for each in floats) if spread.rounds_as_stored else 0.0
        share = max(_UNSIMULATED, 16 * unit)

    def reach_at(key: Key, size: Array) -> Array:
        reach = _reach_of(np.stack([each[key] for each in outputs])) if outputs else np.zeros(size.shape)
        return np.asarray(reach + share * size) if share else reach

    return reach_at


def not_held(wanted: Array) -> Held:
    """An output that is compared with nothing, so that its elements count as not judged."""
    expectation = Expectation(wanted, undefined := np.broadcast_to(np.nan, wanted.shape), undefined)
    return Held(wanted, expectation, compare(wanted, expectation))


class NoReferenceError(Exception):
    """The check under `same_as` gave no result. Its argument is the halt, or the engine's own message."""


class Differential(Struct):
    reference: Reference
    rerunner: Rerunner
    remarks: dict[Remark, None] = field(default_factory=dict)

    def first_result(self, trial: Trial, result: Buffers, basis: Basis) -> OtherResult:
        wanted = {name: trial.read(name, result) for name in trial.arrangement.unreferenced}
        return OtherResult(
            basis, wanted, Spread(trial, self.rerunner), figures=self._figures(trial), remarks=self.remarks
        )

    def references(self, trial: Trial) -> tuple[OtherResult, ...]:
        """Raises NoReferenceError."""
        if not (trial.peer or trial.arrangement.golden):
            return ()
        others, figures, own = [], self._figures(trial), Spread(trial, self.rerunner)
        if golden := trial.arrangement.golden:
            wanted, types = {n: widened(x) for n, x in golden.items()}, {n: x.dtype for n, x in golden.items()}
            others.append(OtherResult(Basis("file"), wanted, None, own, _MOST_FROM_A_FILE, types))
        if trial.peer:
            other = self._of_peer(trial, trial.peer, own, _AS_WRITTEN, self._result_of(trial.peer, _AS_WRITTEN))
            others.append(self._beside_widened(trial, other) if self.is_widened_too(trial) else other)
        for other in others:
            self._note_methods(other, figures)
        return tuple(replace(each, figures=figures, remarks=self.remarks) for each in others)

    def is_widened_too(self, trial: Trial) -> bool:
        """Whether the logic under `same_as` is compared with every f16 widened."""
        return trial.loses_to_f16 and not self._figures(trial)

    def widened_reference(self, trial: Trial, own: Recasting, of_peer: Recasting) -> tuple[OtherResult, Buffers]:
        """With the other check's result. Raises NoReferenceError."""
        assert trial.peer
        result = self._result_of(trial.peer, of_peer)
        other = self._of_peer(trial, trial.peer, Spread(trial, self.rerunner, own), of_peer, result)
        as_f16 = dict.fromkeys(other.wanted, F16_PRECISION.dtype)  # it may approximate by less than f16 shows
        return replace(other, most_share=_MOST_FROM_A_REWRITE, wanted_types=as_f16, remarks=self.remarks), result

    def _beside_widened(self, trial: Trial, other: OtherResult) -> OtherResult:
        """As written, such a kernel has only to stay near on uniform values, and not to overflow on the others."""
        if trial.values == UNIFORM and not self.reference.is_precision_stated:
            return replace(other, most_share=MOST_LOST_TO_F16)
        accepts_overflow = self.reference.is_precision_stated or trial.is_within_ranges
        room = np.array(np.nan if accepts_overflow else ANY_NUMBER)
        return replace(other, room=dict.fromkeys(other.wanted, room))

    def unlike_simulator(self, trial: Trial, result: Buffers) -> Iterator[tuple[str, Array]]:
        """The outputs of an adapter's result that differ in more elements than a few close decisions explain."""
        (simulated,) = self.rerunner.simulate([trial.job], ())
        other = self.first_result(trial, simulated, Basis("simulator"))
        for name in other.wanted:
            held = other.hold(name, trial.read(name, result), trial, MayDiffer(rounds=True))
            if held and np.count_nonzero(held.comparison.wrong) > max(1, _FEW * held.got.size):
                yield name, held.comparison.wrong

    def _of_peer(self, trial: Trial, peer: Trial, own: Spread, recasting: Recasting, result: Buffers) -> OtherResult:
        wanted, undefined = {}, {}
        for name in trial.arrangement.shared:
            tensor, values = peer.arrangement.outputs[name], peer.read(name, result)
            wanted[name] = widened(values).reshape(trial.arrangement.outputs[name].view.shape)
            is_unwritten = peer.untouched(name, values) & (name not in peer.inputs and tensor.itemsize > 1)
            undefined[name] = (is_unwritten | np.isnan(values)).reshape(wanted[name].shape)
        most = max(_MOST_FROM_A_REWRITE, math.sqrt(self.reference.precision.unit))
        types = {name: peer.arrangement.outputs[name].dtype for name in wanted}
        return OtherResult(
            Basis("base" if self.reference.is_peer_of_base else "peer", self.reference.peer_name),
            wanted,
            Spread(peer, self.rerunner, recasting),
            own,
            most,
            types,
            undefined,
        )

    def _result_of(self, peer: Trial, recasting: Recasting) -> Buffers:
        """On the case's adapter, where that can run it."""
        why: Halt | str = ""
        job = recasting.job(peer.job)
        for engine in (*filter(None, [self.rerunner.engine]), open_engine(SIMULATOR)):
            if not _suits(engine, peer):
                continue
            try:
                (outcome,) = engine.execute([job])
                with contextlib.suppress(ShaderError):  # there may be no binding to spare for an audit
                    (outcome,) = engine.execute([replace(job, is_audited=True)]) if peer.is_first else [outcome]
            except UserError as error:
                why = why or " ".join(str(error).split())
                continue
            if not outcome.halt:
                return recasting.narrowed(peer.job, outcome.buffers)
            why = outcome.halt
        raise NoReferenceError(why)

    def _figures(self, trial: Trial) -> dict[str, Figures]:
        outputs = trial.arrangement.outputs.items()
        return {name: figures for name, x in outputs if (figures := self.reference.figures(name, x.dtype)) is not None}

    def _note_methods(self, other: OtherResult, figures: dict[str, Figures]) -> None:
        for name in other.wanted:
            if name in figures:
                self.reference.methods[f"{figures[name]}, from the config"] = None
            else:
                topic = Topic.MEASURED_AROUND_FILE if other.basis.source == "file" else Topic.MEASURED_AROUND_PEER
                self.remarks[Remark(topic, (other.basis.name,))] = None


def _suits(engine: Engine, peer: Trial) -> bool:
    kernels, sizes = peer.arrangement.kernels, peer.arrangement.subgroup_sizes
    is_at_its_size = sizes == SUBGROUP_SIZES or engine.subgroup_size(sizes) in sizes
    return all(each.features <= engine.features and (is_at_its_size or not each.subgroup_uses) for each in kernels)
