"""Which inputs get masks, infinities and NaN, and how large each mask is."""

import ast
import math
from collections.abc import Iterator
from functools import cached_property, partial

from gpureport.case.hooks import accepts
from gpureport.case.trial.inputs import InputMaker
from gpureport.case.trial.reference import Reference
from gpureport.config.expressions.extremes import Feed, feeds
from gpureport.config.expressions.syntax import FINITENESS_TESTS, Expression, dotted_name
from gpureport.config.model import Hook, buffer_of
from gpureport.errors import ConfigError
from gpureport.numerics.sensitivity import passes_over
from gpureport.numerics.values import UNIFORM, Values, drawn_type, mask_magnitude
from gpureport.plan.arithmetic import F16_PRECISION
from gpureport.plan.blueprint import Blueprint
from gpureport.records import replace

_UNSEEN_GAIN = 1024  # room for whatever scale a Python reference applies before its maximum


class Targets:
    def __init__(self, blueprint: Blueprint, inputs: InputMaker, reference: Reference) -> None:
        self._check, self._scope = blueprint.check, blueprint.scope
        self._inputs, self._reference = inputs, reference
        self._floats = {name: request for name, request in inputs.draws.items() if request.dtype.kind == "f"}
        use = reference.float_use
        is_all_f16 = F16_PRECISION.dtype in (use.precision.dtype, *map(drawn_type, blueprint.scope.formats.values()))
        is_all_f16 |= use.loses_to_f16 and F16_PRECISION.dtype in blueprint.element_types
        # A kernel that only loads and stores f16 has room for any mask in its other inputs.
        self._in_f16 = {name for name, each in self._floats.items() if is_all_f16 or each.dtype == F16_PRECISION.dtype}
        self._sources = [s.value for s in blueprint.inputs.values() if isinstance(s.value, Expression | Hook)]
        self._expressions = [each for each in reference.sources.values() if isinstance(each, Expression)]

    def of(self, values: Values) -> dict[str, float]:
        """What to put in each input. A `range` keeps out any value that is not within it."""
        if values.family == "masked":
            gain = max((feed.gain for feed in self._masked), default=1.0)
            names = (feed.input for feed in self._masked if feed.sign == values.planted)
            chosen = {name: values.planted * mask_magnitude(name in self._in_f16, gain) for name in names}
        else:
            chosen = dict.fromkeys(self._nonfinite if values.family == "nonfinite" else (), values.planted)
        ranges = {name: self._floats[name].range for name in chosen}
        return {name: x for name, x in chosen.items() if not (ends := ranges[name]) or ends[0] <= x <= ends[1]}

    @cached_property
    def _masked(self) -> list[Feed]:
        if "masked" in self._check.named_values:
            return self._feeds or [Feed(name, sign, 1.0) for name in self._floats for sign in (-1, 1)]
        # `verify`, and an input that is made from another, may count on everyday sizes. Nothing bounds those.
        return [] if self._check.verify else [feed for feed in self._feeds if not self._is_source(feed.input)]

    @cached_property
    def _nonfinite(self) -> list[str]:
        """NaN in every input would leave little to judge, so those that the reference expects it in come first."""
        tests = (call for each in self._expressions for call in each.calls(*FINITENESS_TESTS))
        expecting = {dotted_name(node) for call in tests for node in ast.walk(call)}
        expecting |= {feed.input for feed in self._feeds}
        return [name for name in self._floats if name in expecting] or list(self._floats)

    @cached_property
    def _feeds(self) -> list[Feed]:
        read = (feed for each in self._expressions for feed in feeds(each, self._floats, partial(self._number, each)))
        return [*read, *self._feeds_of_hooks()]

    def _feeds_of_hooks(self) -> Iterator[Feed]:
        hooks = {key: each for key, each in self._reference.sources.items() if isinstance(each, Hook)}
        if not hooks or not self._floats:
            return
        inputs = {name: each.seen for name, each in self._inputs.make(UNIFORM, self._inputs.generator(0)).items()}
        for key, hook in hooks.items():
            for name in self._floats:
                for sign in (-1, 1) if accepts(hook, buffer_of(name)) else ():
                    if passes_over(partial(self._reference.called, key, hook), inputs, name, sign):
                        yield Feed(name, sign, 1.0 if self._in_f16 else _UNSEEN_GAIN)

    def _is_source(self, name: str) -> bool:
        buffer = buffer_of(name)
        return any(accepts(each, buffer) if isinstance(each, Hook) else buffer in each.names for each in self._sources)

    def _number(self, whole: Expression, part: ast.expr) -> float | None:
        try:
            value = self._scope.value(replace(whole, text="", tree=part))
        except ConfigError:  # it needs data
            return None
        return float(value) if isinstance(value, int | float) and not math.isnan(value) else None
