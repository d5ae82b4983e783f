"""Computes what each output should be, and how far off it may be."""

import math
from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np

from gpureport.case.hooks import call_hook
from gpureport.case.trial.inputs import Input, as_numbers, by_field, fitted, for_hook
from gpureport.case.trial.texel_errors import TexelErrors
from gpureport.config.expressions.interpreter import evaluate
from gpureport.config.expressions.syntax import Expression
from gpureport.config.model import Hook, TensorSpec, Tolerance, buffer_of
from gpureport.errors import ConfigError
from gpureport.numerics.blocks import LARGE
from gpureport.numerics.bounds.arithmetic import TANH_ABSOLUTE, log_absolute, sine_absolute
from gpureport.numerics.bounds.bounded import Arithmetic, Bounded
from gpureport.numerics.bounds.deferred import Deferred, forced
from gpureport.numerics.dtypes import Array, DType, Precision, short_name, widened
from gpureport.numerics.sensitivity import Estimate, Experiment, Steps, count_terms, estimate, peak
from gpureport.numerics.tolerance import Expectation, Figures, Span, derive, derive_texels, with_figures, with_masks
from gpureport.numerics.values import EVERYDAY, UNIFORM, Values, drawn_type
from gpureport.plan.arithmetic import F16_PRECISION, MOST_LOST_TO_F16, float_use
from gpureport.plan.blueprint import Blueprint
from gpureport.plan.buffers import by_buffer
from gpureport.plan.placement import element_type, field_spec, name_among
from gpureport.plan.scope import tolerance_figures
from gpureport.plan.textures import require_channels
from gpureport.records import replace


class Reference:
    def __init__(self, blueprint: Blueprint, precision: Precision | None = None, mixes_exactly: bool = False) -> None:
        """`precision` is in place of the one that the check and its shaders call for."""
        self.texel_errors, self._mixes_exactly = TexelErrors(blueprint.textures, mixes_exactly), mixes_exactly
        self._blueprint = blueprint
        self._scope, self._check = blueprint.scope, blueprint.check
        expect = self._check.expect
        self.sources: dict[str, Expression | Hook] = {"": expect} if isinstance(expect, Hook) else expect
        self._terms: dict[str, int] = {}  # for each hook, counted once
        self.specs: dict[str, tuple[TensorSpec, DType]] = {}  # of the outputs so far
        self.methods: dict[str, None] = {}  # how the tolerances were found, in words
        self.peer_name = self._check.peer.name if self._check.peer else ""
        self.is_peer_of_base = bool(self._check.peer and self._check.peer.is_base)
        self.float_use = float_use(blueprint)
        self.precision = precision or self.float_use.precision
        self.is_precision_stated = bool(self._check.precision)
        self.has_figures = False  # from the config, for some output so far
        self.lost_exactness = False
        self._calls_pow = any(pass_.kernel.calls("pow") for pass_ in blueprint.passes)

    @np.errstate(all="ignore")
    def compute(self, inputs: Mapping[str, Input], values: Values, rng: np.random.Generator) -> dict[str, Expectation]:
        outputs = {}
        self.lost_exactness = False
        lifter = Arithmetic(self.precision, sharp=values.family == "integers")
        exact = {name: _lifted(lifter, x.stored, values) for name, x in inputs.items()}
        for key, source in self.sources.items():
            errors, lifted = {}, exact
            if self._scope.formats:
                errors = self.texel_errors.of_inputs(inputs, roundings := self.texel_errors.roundings(key))
                lifted = exact | self.texel_errors.lifted(exact, errors, roundings)
            data = by_buffer(lifted)
            margin = 1.0 if self._tolerance(key, True).mode == "spec" else 2.0
            ar = Arithmetic(
                self.precision,
                margin,
                sharp=lifter.sharp,
                through_pow=self._calls_pow and margin > 1,
                mixes_exactly=self._mixes_exactly,
                most_lost_in_sum=MOST_LOST_TO_F16 if self.must_not_stall(values) else math.inf,
            )
            if isinstance(source, Hook):
                results = self._estimated(key, source, inputs, errors, values, rng)
            else:
                results = {name: Estimate(x) for name, x in self._evaluated(key, source, data, ar).items()}
            self.lost_exactness |= ar.lost_exactness
            for given, result in results.items():
                name = self._as_named_in(inputs, given, source)
                spec, dtype = self._spec(name, source, inputs)
                fitting = self._fitted(spec, result.bounded, inputs.get(name), source)
                if format_ := self._scope.format_of(name):
                    require_channels(spec, format_, fitting.shape)
                fitting = self.texel_errors.at_output(fitting, self.texel_errors.roundings(name))
                derived = derive_texels(ar, fitting, format_) if format_ else derive(ar, fitting, dtype)
                if result.steps and (span := result.steps.span):
                    span = Span(fitted(span.below, fitting.shape), fitted(span.above, fitting.shape))
                    derived = replace(derived, span=span)
                expectation = self._with_config(name, given, key, derived, data, ar, values, result.steps)
                # So far a mask is undefined, unless a texture's format has clamped it, as a store does.
                if (derived.undefined_count or format_) and (not derived.format or derived.format.encoding == "float"):
                    held_as = drawn_type(derived.format) if derived.format else dtype
                    expectation = with_masks(expectation, fitting, held_as, self.precision, _peak_of(inputs, values))
                outputs[name] = expectation
        return outputs

    def must_not_stall(self, values: Values) -> bool:
        """The strict bound on a long sum in f16 allows any result, even a total that has stopped growing."""
        return values == UNIFORM and self.precision == F16_PRECISION and not self.is_precision_stated

    def _evaluated(self, key: str, source: Expression, data: dict[str, Any], ar: Arithmetic) -> dict[str, Bounded]:
        if isinstance(result := evaluate(source, self._scope, data, ar), Bounded):
            return {key: result}
        fields = [(name, forced(x)) for name, x in by_field(key, result)]
        try:
            return {
                name: ar.lift(x if isinstance(x, Bounded | list | tuple) else as_numbers(x, name, source))
                for name, x in fields
            }
        except (TypeError, ValueError) as error:
            raise source.error(str(error)) from None

    def called(self, key: str, hook: Hook, arrays: Mapping[str, Array]) -> dict[str, Array]:
        result = call_hook(hook, self._scope.variables | for_hook(arrays))
        if not key and not (isinstance(result, Mapping) and result):
            cause = f"{hook.function} must return a mapping of each output's name to its array"
            raise ConfigError(cause, hook.location)
        result = result[key] if isinstance(result, Mapping) and key in result else result
        return {name: widened(as_numbers(array, name, hook)) for name, array in by_field(key, result)}

    def _estimated(
        self,
        key: str,
        hook: Hook,
        inputs: Mapping[str, Input],
        errors: Mapping[str, Array],
        values: Values,
        rng: np.random.Generator,
    ) -> dict[str, Estimate]:
        def holds_integers(name: str) -> bool:
            return self._spec(self._as_named_in(inputs, name, hook), hook, inputs)[1].kind != "f"

        varied = [
            name
            for name, x in inputs.items()
            # Whole numbers that were not drawn are likely masks or indexes, which rounding leaves alone.
            if x.stored.dtype.kind == "f" and (x.spec.value is None or (np.trunc(x.stored) != x.stored).any())
        ]
        reference, arrays = partial(self.called, key, hook), {name: x.seen for name, x in inputs.items()}
        experiment = Experiment(reference, arrays, varied, reference(arrays), self.precision, rng)
        if key not in self._terms:
            self._terms[key] = count_terms(experiment)
        estimates = estimate(experiment, self._terms[key], self._builtin_error, values.family, holds_integers)
        for name, moved in self.texel_errors.movement(experiment, errors).items():
            # A few nudges may cancel in one element by luck, and not in most.
            typical = 0.0 if holds_integers(name) else np.nan_to_num(moved).mean()
            estimates[name] = estimates[name].plus(2 * np.maximum(moved, typical))
        return estimates

    @cached_property
    def _builtin_error(self) -> float:
        ar = Arithmetic(self.precision)
        errors = {"tanh": TANH_ABSOLUTE, "log": log_absolute(ar), "log2": log_absolute(ar)}
        errors |= dict.fromkeys(("sin", "cos", "tan", "asin", "acos", "atan", "atan2"), sine_absolute(ar))
        calls = (call.name for pass_ in self._blueprint.passes for call in pass_.kernel.calls(*errors))
        return ar.margin * max((errors.get(name, 0.0) for name in calls), default=0.0)

    def _as_named_in(self, inputs: Mapping[str, Input], name: str, source: Expression | Hook) -> str:
        """A field has several spellings, and one that is updated in place goes by its input's."""
        if name in self.specs:
            return name
        return name_among(TensorSpec(name, source.location), inputs, self._blueprint.type_of(name, written=True))

    def _spec(self, name: str, source: Expression | Hook, inputs: Mapping[str, Input]) -> tuple[TensorSpec, DType]:
        if name not in self.specs:
            self._blueprint.require_output(name, source.location)
            type_ = self._blueprint.type_of(name, written=True)
            spec = field_spec(self._scope, self._check.outputs, TensorSpec(name, source.location), type_)
            if given := inputs.get(name):
                spec = replace(spec, dtype=spec.dtype or given.spec.dtype, layout=spec.layout or given.spec.layout)
            self.specs[name] = spec, element_type(self._scope, spec, type_)
        return self.specs[name]

    def _fitted(self, spec: TensorSpec, result: Bounded, in_place: Input | None, source: Expression | Hook) -> Bounded:
        shape = self._scope.shape_of(spec)
        if shape is None and in_place and spec.dtype == in_place.spec.dtype:
            shape = in_place.stored.shape
        if shape is None or shape == result.shape:
            return result
        if result.value.ndim and result.value.size != np.prod(shape):
            cause = f"the reference for '{spec.name}' has shape {list(result.shape)}, and the buffer {list(shape)}"
            raise ConfigError(cause + self._scope.at(), source.location)
        return result.rearranged(lambda array: fitted(array, shape))

    def _tolerance(self, name: str, is_float: bool) -> Tolerance:
        check = self._check
        spec = self.specs[name][0] if name in self.specs else check.outputs.get(name)
        whole = check.outputs.get(buffer_of(name))
        own = (spec.tolerance if spec else None) or (whole.tolerance if whole else None)
        if is_float:
            return own or check.tolerance or check.default_tolerance
        # Figures that were meant for floats must not loosen integers.
        has_floats = any(dtype.kind == "f" for dtype in self._blueprint.written_element_types)
        return own or (None if has_floats else check.tolerance) or Tolerance()

    def figures(self, name: str, dtype: DType) -> Figures | None:
        return tolerance_figures(self._scope, self._tolerance(name, dtype.kind == "f"))

    def _with_config(
        self,
        name: str,
        given: str,
        key: str,
        expectation: Expectation,
        data: dict[str, Any],
        ar: Arithmetic,
        values: Values,
        steps: Steps | None,
    ) -> Expectation:
        source, dtype = self.sources[key], self.specs[name][1]
        if (figures := self.figures(name, dtype)) is None:
            self.methods[self._method(source, dtype, ar.margin)] = None
            return expectation
        self.methods[f"{figures}, from the config"] = None
        self.has_figures = True
        keep_derived: Any = values.family not in EVERYDAY or dtype.kind != "f"
        defined = expectation.defined
        if steps is not None and values.family in EVERYDAY:  # the figures replace the estimate, but for its steps
            least = np.minimum(fitted(steps.least, defined.shape), expectation.derived)
            held = with_figures(replace(expectation, derived=least), figures, dtype, least > 0, defined)
            return replace(held, derived=expectation.derived)
        if not keep_derived and isinstance(source, Expression):

            def error_with(**changes: Any) -> Array:
                return fitted(self._evaluated(key, source, data, replace(ar, **changes))[given].errors, defined.shape)

            if ar.forked:  # a result on the other side of a near edge is legal whatever the figures
                keep_derived = error_with() > error_with(firm=True)
            if not defined.all():  # where only the bound overflowed, the figures still say something
                unrounded = error_with(margin=0.0, precision=replace(self.precision, unit=0.0))
                defined = np.isfinite(unrounded) & np.isfinite(expectation.wanted.astype(dtype))
        return with_figures(expectation, figures, dtype, keep_derived, defined)

    def _method(self, source: Expression | Hook, dtype: DType, margin: float) -> str:
        if dtype.kind != "f":
            return "exact, but for ties and rounding steps"
        arithmetic = short_name(self.precision.dtype)
        if isinstance(source, Hook):
            return f"estimated from how far the Python reference moves when its inputs change by {arithmetic} rounding"
        formats = " and the textures' formats" if self._scope.formats else ""
        table = "WGSL's accuracy table" + (" with no margin" if margin == 1 else "")
        return f"derived from `expect` and {table}, for {arithmetic} arithmetic{formats}"


def _lifted(lifter: Arithmetic, stored: Array, values: Values) -> Bounded | Array | Deferred:
    if stored.size > LARGE:
        return Deferred(stored.shape, stored.ndim, lambda key: _lifted_at_once(lifter, stored[key], values))
    return _lifted_at_once(lifter, stored, values)


def _lifted_at_once(lifter: Arithmetic, array: Array, values: Values) -> Bounded | Array:
    if array.dtype.kind != "f":
        return widened(array)
    # A row of masks is whole numbers, but what a kernel adds to one is lost, so nothing about it is exact.
    return replace(lifter.lift(array), quantum=0.0) if values.pattern else lifter.lift(array)


def _peak_of(inputs: Mapping[str, Input], values: Values) -> float | None:
    floats = (x.stored for x in inputs.values() if x.stored.dtype.kind == "f")
    return None if values.family in EVERYDAY else max(map(peak, floats), default=0.0)
