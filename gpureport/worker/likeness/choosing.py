"""What each run of a case on one engine is held to, where there is no formula."""

import contextlib
import math

import numpy as np
from msgspec import Struct, field

from gpureport.config.model import SUBGROUP_SIZES
from gpureport.engines.interface import Buffers, Engine
from gpureport.engines.opening import open_engine
from gpureport.errors import ShaderError, UserError
from gpureport.numerics.dtypes import widened
from gpureport.numerics.tolerance import Figures
from gpureport.numerics.values import UNIFORM
from gpureport.plan.arithmetic import HALF, MOST_LOST_TO_F16
from gpureport.records import replace
from gpureport.results.adapters import SIMULATOR
from gpureport.worker.likeness.bound import ANY_NUMBER
from gpureport.worker.likeness.spread import AS_WRITTEN, Gauge, Recasting, Spread
from gpureport.worker.likeness.standard import Leeway, Standard
from gpureport.worker.trial.model import Trial
from gpureport.worker.trial.reference import Reference

_MOST_FROM_A_REWRITE = 2.0**-10  # of an element's size
_MOST_FROM_A_FILE = 2.0**-5  # nothing tells how the file's maker rounded
_FEW = 0.1  # of an output


class NoReferenceError(Exception):
    """The check under `same_as` gave no result."""


class Standards(Struct):
    reference: Reference
    gauge: Gauge
    remarks: dict[str, None] = field(default_factory=dict)

    def first_result(self, trial: Trial, result: Buffers, what: str) -> Standard:
        wanted = {name: trial.read(name, result) for name in trial.arrangement.unreferenced}
        return Standard(what, wanted, Spread(trial, self.gauge), figures=self._figures(trial), remarks=self.remarks)

    def references(self, trial: Trial) -> tuple[Standard, ...]:
        """Raises NoReferenceError."""
        if not (trial.peer or trial.arrangement.golden):
            return ()
        standards, figures, own = [], self._figures(trial), Spread(trial, self.gauge)
        if golden := trial.arrangement.golden:
            wanted, types = {n: widened(x) for n, x in golden.items()}, {n: x.dtype for n, x in golden.items()}
            standards.append(Standard("its file", wanted, None, own, _MOST_FROM_A_FILE, types))
        if trial.peer:
            standard = self._of_peer(trial, trial.peer, own, AS_WRITTEN, self._result_of(trial.peer, AS_WRITTEN))
            standards.append(self._beside_widened(trial, standard) if self.is_widened_too(trial) else standard)
        for standard in standards:
            self._note_methods(trial, standard, figures)
        return tuple(replace(each, figures=figures, remarks=self.remarks) for each in standards)

    def is_widened_too(self, trial: Trial) -> bool:
        """Whether the logic under `same_as` is compared with every f16 widened."""
        return trial.loses_to_half and not self._figures(trial)

    def widened_reference(self, trial: Trial, own: Recasting, of_peer: Recasting) -> tuple[Standard, Buffers]:
        """With the other check's result. Raises NoReferenceError."""
        assert trial.peer
        result = self._result_of(trial.peer, of_peer)
        standard = self._of_peer(trial, trial.peer, Spread(trial, self.gauge, own), of_peer, result)
        halves = dict.fromkeys(standard.wanted, HALF.dtype)  # it may approximate by less than f16 shows
        return replace(standard, most_share=_MOST_FROM_A_REWRITE, wanted_types=halves, remarks=self.remarks), result

    def _beside_widened(self, trial: Trial, standard: Standard) -> Standard:
        """As written, such a kernel has only to stay near on uniform values, and not to overflow on the others."""
        if trial.values == UNIFORM and not self.reference.is_precision_stated:
            return replace(standard, most_share=MOST_LOST_TO_F16)
        accepts_overflow = self.reference.is_precision_stated or trial.is_within_ranges
        room = np.array(np.nan if accepts_overflow else ANY_NUMBER)
        return replace(standard, room=dict.fromkeys(standard.wanted, room))

    def disagreement(self, trial: Trial, result: Buffers) -> str | None:
        """Between an adapter's result and the simulator's, in more elements than a few close decisions explain."""
        (simulated,) = self.gauge.simulate([trial.job], self.gauge.conditions, ())
        standard = self.first_result(trial, simulated, "the simulator")
        for name in standard.wanted:
            held = standard.hold(name, trial.read(name, result), trial, Leeway(rounds=True))
            if held and (count := np.count_nonzero(held.comparison.wrong)) > max(1, _FEW * held.got.size):
                return f"{count:,} of {held.got.size:,} elements of '{name}' differ by more than rounding explains"
        return None

    def _of_peer(self, trial: Trial, peer: Trial, own: Spread, recasting: Recasting, result: Buffers) -> Standard:
        what, wanted, undefined = f"check '{self.reference.peer_name}'", {}, {}
        for name in trial.arrangement.shared:
            tensor, values = peer.arrangement.outputs[name], peer.read(name, result)
            wanted[name] = widened(values).reshape(trial.arrangement.outputs[name].view.shape)
            is_unwritten = peer.untouched(name, values) & (name not in peer.inputs and tensor.itemsize > 1)
            undefined[name] = (is_unwritten | np.isnan(values)).reshape(wanted[name].shape)
        most = max(_MOST_FROM_A_REWRITE, math.sqrt(self.reference.precision.unit))
        types = {name: peer.arrangement.outputs[name].dtype for name in wanted}
        return Standard(what, wanted, Spread(peer, self.gauge, recasting), own, most, types, undefined)

    def _result_of(self, peer: Trial, recasting: Recasting) -> Buffers:
        """On the case's adapter, where that can run it."""
        why, job = "", recasting.job(peer.job)
        for engine in (*filter(None, [self.gauge.engine]), open_engine(SIMULATOR)):
            if not _suits(engine, peer):
                continue
            try:
                (outcome,) = engine.execute([job])
                with contextlib.suppress(ShaderError):  # there may be no binding to spare for an audit
                    (outcome,) = engine.execute([replace(job, is_audited=True)]) if peer.is_first else [outcome]
            except UserError as error:
                why = why or " ".join(str(error).split())
                continue
            if not outcome.observations:
                return recasting.narrowed(peer.job, outcome.buffers)
            why = outcome.observations[0].message
        raise NoReferenceError(f"check '{self.reference.peer_name}' gave no result to compare with: {why}")

    def _figures(self, trial: Trial) -> dict[str, Figures]:
        outputs = trial.arrangement.outputs.items()
        return {name: figures for name, x in outputs if (figures := self.reference.figures(name, x.dtype)) is not None}

    def _note_methods(self, trial: Trial, standard: Standard, figures: dict[str, Figures]) -> None:
        for name in standard.wanted:
            measured = f"measured by running with other rounding, around the result of {standard.what}"
            self.reference.methods[f"{figures[name]}, from the config" if name in figures else measured] = None


def _suits(engine: Engine, peer: Trial) -> bool:
    kernels, sizes = peer.arrangement.kernels, peer.arrangement.subgroup_sizes
    is_at_its_size = sizes == SUBGROUP_SIZES or engine.subgroup_size(sizes) in sizes
    return all(each.features <= engine.features and (is_at_its_size or not each.subgroup_uses) for each in kernels)
