"""A float's bits in an integer field, an integer's in a float, and a NaN in a uniform."""

from collections import Counter
from collections.abc import Hashable
from functools import cached_property, partial
from typing import Literal

import numpy as np

from gpureport.engines.interface import Window
from gpureport.numerics.dtypes import Array
from gpureport.records import replace
from gpureport.replay.host.evidence import WrongBits
from gpureport.replay.host.ledger import Span, Upload
from gpureport.replay.host.rule import Rule, Run
from gpureport.replay.host.shaders import COMPARISONS, INDEX, Field, values_of
from gpureport.replay.host.trials import Trial
from gpureport.wgsl.semantics.tree import Variable
from gpureport.wgsl.types import runtime_array

Holds = Literal["float", "integer", "nan"]
_ON_BITS = ("bitcast", "unpack", "&", "|", "^", "~", ">>", "extractBits", "insertBits", "reverseBits", "count", "dot4")
_ARITHMETIC = frozenset("+-*/%")
_AS_NUMBER = _ARITHMETIC | COMPARISONS | {INDEX, "switch", "convert", "min", "max", "clamp"}
_LOOKS, _SAMPLE_BYTES, _SMALL_BYTES = 8, 1 << 16, 1024
_SMALLEST_NORMAL, _NEGATIVE_INTEGERS = 1 << 23, 0xFFFF0000


class Bits(Rule):
    @cached_property
    def _looks(self) -> Counter[Hashable]:
        return Counter()

    def dispatched(self, run: Run) -> None:
        for variable in run.facts.read:
            spans = run.spans[variable.name]
            uploads = [each.origin for each in spans if isinstance(each.origin, Upload)]
            # Kernels that share an upload use other fields of it, so each has a look of its own.
            keys = ((each, (run.bound.kernel, variable, each.site)) for each in uploads)
            if not (key := next((key for each, key in keys if not (each.is_used and key in self._looks)), None)):
                continue
            window = run.window(variable.name)
            self._looks[key] += 1
            is_early = self._looks[key] <= _LOOKS  # later on, a value may well have decayed to a subnormal
            size = min(window.size or 0, _SAMPLE_BYTES) if runtime_array(variable.type) else variable.type.size
            if not (is_early or (variable.space == "uniform" and size <= _SMALL_BYTES)):
                continue
            if not variable.type.size <= size <= min(window.size or 0, _SAMPLE_BYTES):
                continue
            window = Window(window.buffer, window.offset, size)
            spans = self.ledger.spans(window)
            content = self.ledger.uploaded(window, spans)
            if is_early or np.isnan(content[: size & ~3].view(np.float32)).any():
                for field in run.facts.fields(variable):
                    self._look(run, variable, field, content, spans, is_early)

    def _look(
        self, run: Run, variable: Variable, field: Field, content: Array, spans: list[Span], is_early: bool
    ) -> None:
        region = field.region
        if region.dtype.itemsize != 4 or any(
            use.startswith(_ON_BITS) and use not in ("&&", "||") for use in field.uses
        ):
            return
        bits = values_of(region, variable.type, content).view(np.uint32).reshape(-1)
        holds, is_odd = _oddity(field, bits, variable.space == "uniform")
        # In an array of data, a few odd values are chance.
        is_data = region.grows or len(bits) > 16
        if not is_odd.any() or (is_data and (holds == "nan" or is_odd.sum() < max(np.count_nonzero(bits), 4))):
            return
        first = int(is_odd.argmax())
        at = int(np.dot(np.unravel_index(first, values_of(region, variable.type, content).shape), region.strides))
        at += run.window(variable.name).offset + region.offset
        origin = next(each.origin for each in spans if each.start < at + 4 and at < each.end)
        name = f"{variable.name}.{region.path}".rstrip(".")
        if not (is_early or holds == "nan"):
            return
        fault = WrongBits(site=origin.site, step=run.step, variable=name, holds=holds, bits=int(bits[first]))
        key = origin.site, region.path, holds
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
        if field.uses.isdisjoint({"%", "/", "*", INDEX, "switch", "convert"}):
            is_odd &= bits << 2 != 0  # 1 << 30 is the float 2.0, but also a common "no limit"
        return "float", is_odd
    is_computed_with = bool(field.uses - {"", "construct", "select", "==", "!="})
    if (is_odd := _are_integers(bits) & is_computed_with).any():
        return "integer", is_odd
    is_tested = not field.uses.isdisjoint({"==", "!="}) or field.uses <= COMPARISONS | {""}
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
