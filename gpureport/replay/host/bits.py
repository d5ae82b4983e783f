"""A float's bits in an integer field, an integer's in a float, and a NaN in a uniform."""

from collections import Counter
from collections.abc import Hashable
from functools import partial
from typing import Literal

import numpy as np

from gpureport.numerics.dtypes import Array
from gpureport.records import replace
from gpureport.replay.host.evidence import WrongBits
from gpureport.replay.host.ledger import Made, Span, Upload
from gpureport.replay.host.rule import Rule, Run, Shared
from gpureport.replay.host.shaders import COMPARISONS, INDEX, Field, values_of
from gpureport.replay.host.trials import Trial
from gpureport.wgsl.semantics.tree import Variable
from gpureport.wgsl.types import runtime_array

Holds = Literal["float", "integer", "nan"]
_ON_BITS = ("bitcast", "unpack", "&", "|", "^", "~", "extractBits", "insertBits", "reverseBits", "count", "dot4")
_ARITHMETIC = frozenset("+-*/%")
_AS_NUMBER = _ARITHMETIC | COMPARISONS | {INDEX, "switch", "convert", "min", "max", "clamp"}
_AS_SIZE = frozenset(("<", "<=", ">", ">=", "/", "%", INDEX))  # whatever then becomes of the result
_LOOKS, _SAMPLE_BYTES, _SMALL_BYTES = 8, 1 << 16, 1024
_SMALLEST_NORMAL, _NEGATIVE_INTEGERS = 1 << 23, 0xFFFF0000


class Bits(Rule):
    def __init__(self, shared: Shared) -> None:
        super().__init__(shared)
        self._looks = Counter[Hashable]()

    def dispatched(self, run: Run) -> None:
        for variable in (*run.facts.read, *run.facts.immediates):
            if not (key := self._new_upload(run, variable)):
                continue
            self._looks[key] += 1
            is_early = self._looks[key] <= _LOOKS  # later on, a value may well have decayed to a subnormal
            room = variable.type.size if variable.space == "immediate" else run.window(variable.name).size or 0
            size = min(room, _SAMPLE_BYTES) if runtime_array(variable.type) else variable.type.size
            if not (is_early or (variable.space != "storage" and size <= _SMALL_BYTES)):
                continue
            if not variable.type.size <= size <= min(room, _SAMPLE_BYTES):
                continue
            spans, content = self.sent(run, variable, size)
            if is_early or np.isnan(content[: size & ~3].view(np.float32)).any():
                for field in run.facts.fields(variable):
                    self._look(run, variable, field, content, spans, is_early)

    def _new_upload(self, run: Run, variable: Variable) -> Hashable:
        """Kernels that share an upload use other fields of it, so each has a look of its own."""
        if variable.space == "immediate":
            return run.bound.kernel, variable, run.step.record.site
        origins = run.origins([variable])
        if runtime_array(variable.type) and origins and isinstance(origins[0], Made):
            return None  # any upload after that is what an earlier tensor left
        keys = ((each, (run.bound.kernel, variable, each.site)) for each in origins if isinstance(each, Upload))
        return next((key for each, key in keys if not (each.is_used and key in self._looks)), None)

    def _look(
        self, run: Run, variable: Variable, field: Field, content: Array, spans: list[Span], is_early: bool
    ) -> None:
        region = field.region
        is_bits = any(use.startswith(_ON_BITS) and use not in ("&&", "||") for use in field.uses)
        if region.dtype.itemsize != 4 or (is_bits and field.first_uses.isdisjoint(_AS_SIZE)):
            return
        bits = values_of(region, variable.type, content).view(np.uint32).reshape(-1)
        holds, is_odd = _oddity(field, bits, variable.space != "storage")
        # In an array of data, a few odd values are chance.
        is_data = region.grows or len(bits) > 16
        if not is_odd.any() or (
            is_data and (holds == "nan" or is_odd.sum() < max(np.count_nonzero(bits), min(len(bits), 4)))
        ):
            return
        first = int(is_odd.argmax())
        site = run.step.record.site
        if variable.space != "immediate":
            at = int(np.dot(np.unravel_index(first, values_of(region, variable.type, content).shape), region.strides))
            at += run.window(variable.name).offset + region.offset
            site = next(each.origin.site for each in spans if each.start < at + 4 and at < each.end)
        name = f"{variable.name}.{region.path}".rstrip(".")
        if not (is_early or holds == "nan"):
            return
        fault = WrongBits(site=site, step=run.step, variable=name, holds=holds, bits=int(bits[first]))
        key = site, region.path, holds
        if told := self.found.get(key):
            if holds != "nan" and told.step and told.step.setup.identity != run.step.setup.identity:
                again = key, run.bound.kernel
                self.trials.ask(self, again, 1, run.step, partial(self._try, again, fault, variable, field))
            return
        if holds != "nan":
            self.found[key] = fault
        self.trials.ask(self, key, 4, run.step, partial(self._try, key, fault, variable, field))

    def _try(self, key: Hashable, fault: WrongBits, variable: Variable, field: Field, trial: Trial) -> None:
        content = trial.contents[variable.name].copy()
        values = values_of(field.region, variable.type, content)
        if fault.holds == "float":
            values[...] = np.where(_are_round_floats(values.view(np.uint32)), values.view(np.float32), values)
        elif fault.holds == "integer":
            values[...] = np.where(_are_integers(values.view(np.uint32)), values.view(np.int32), values)
        else:
            values[np.isnan(values)] = 1
        # A NaN may stand for "not set", in a field that this dispatch passes over.
        if fault.holds == "nan" and not trial.changed_words({variable.name: content}):
            return
        strays = trial.strays_mended_by({variable.name: content})
        if strays or fault.holds == "nan" or key in self.found:  # a second kernel is told only if it strays
            self.found[key] = replace(fault, strays=strays)


def _oddity(field: Field, bits: Array, is_uniform: bool) -> tuple[Holds, Array]:
    if field.region.dtype.kind != "f":
        is_odd = _are_round_floats(bits) & bool(field.uses & _AS_NUMBER)
        if field.uses.isdisjoint({"%", "/", "*", INDEX, "switch", "convert"}) and not field.uses <= {"", "==", "!="}:
            is_odd &= bits << 2 != 0  # 1 << 30 is the float 2.0, but also a common "no limit"
        return "float", is_odd
    is_computed_with = bool(field.uses - {"", "construct", "select", "==", "!="})
    if (is_odd := _are_integers(bits) & is_computed_with).any():
        return "integer", is_odd
    is_tested = not field.uses.isdisjoint({"==", "!="})
    return "nan", np.isnan(bits.view(np.float32)) & (is_uniform and is_computed_with and not is_tested)


def _are_round_floats(bits: Array) -> Array:
    """Whole numbers, and those of four digits. One hash or seed in 2,000 looks like that."""
    values = np.abs(bits.view(np.float32)).astype(np.float64)
    scale = 10.0 ** (3 - np.floor(np.log10(values)))
    is_short = (np.round(values * scale) / scale).astype(np.float32) == values
    is_whole = (values == np.round(values)) & ((values <= 1 << 20) | (bits & 0xFF == 0))
    return np.asarray((values >= 1e-6) & (values <= 1 << 24) & (is_short | is_whole))


def _are_integers(bits: Array) -> Array:
    """As floats they are subnormal, or NaN. 1e-38 and its like are meant as floats, and all ones as a sentinel."""
    tiny = np.array([1e-38, 1e-39, 1e-40, 1e-41], np.float32).view(np.uint32)
    is_negative = (bits >= _NEGATIVE_INTEGERS) & (bits != 0xFFFFFFFF)
    return np.asarray(((bits > 0) & (bits < _SMALLEST_NORMAL) & ~np.isin(bits, tiny)) | is_negative)
