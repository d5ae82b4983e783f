"""Chooses a case's trials, and makes each: its inputs, its reference and its buffers."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, partial
from weakref import WeakValueDictionary

import numpy as np
from msgspec.structs import astuple

from gpureport.case.trial.arranging import Arranger
from gpureport.case.trial.inputs import Input, InputMaker
from gpureport.case.trial.model import Arrangement, Recipe, Trial
from gpureport.case.trial.passes import resolve_passes
from gpureport.case.trial.reference import Reference
from gpureport.case.trial.targets import Targets
from gpureport.config.expressions.syntax import Expression
from gpureport.config.model import Auto, Check, Shape, buffer_of
from gpureport.errors import ConfigError
from gpureport.numerics.blocks import LARGE
from gpureport.numerics.dtypes import Array, Precision
from gpureport.numerics.tolerance import Expectation
from gpureport.numerics.values import (
    ALL_VALUES,
    INTEGER_STEPS,
    OPPOSED,
    PAST_DEFAULTS,
    TINY_BESIDE_UNIFORM,
    TO_ENDS_OF_RANGE,
    Values,
    is_enlarged,
)
from gpureport.plan.arithmetic import F16_PRECISION
from gpureport.plan.blueprint import Blueprint, blueprint_of
from gpureport.plan.buffers import regions_of
from gpureport.plan.files import is_raw
from gpureport.plan.placement import fixed_shape
from gpureport.plan.scope import Scope
from gpureport.records import replace


def _peer_blueprint(blueprint: Blueprint, peer: Check, seed: int) -> Blueprint:
    scope = blueprint.scope
    own = Scope(replace(peer, layouts=scope.check.layouts | peer.layouts), _shape_for(scope, peer))
    other = blueprint_of(own, resolve_passes(own, seed))
    if peer.is_base:
        _share_field_names(blueprint, other)
    return other


def _share_field_names(ours: Blueprint, base: Blueprint) -> None:
    """Fields in the same places go by our names, where they were only renamed or the buffer is given as bytes."""
    raw = {buffer_of(name) for name, spec in ours.inputs.items() if is_raw(spec)}
    for name in base.types.keys() & ours.types.keys() - base.check.params.keys():
        sides = regions_of(base.types[name]), regions_of(ours.types[name])
        old, new = ([replace(each, path="") for each in side] for side in sides)
        offsets = {each.path: each.offset for each in sides[0]}
        has_moved = any(offsets.get(each.path, each.offset) != each.offset for each in sides[1])
        if old == new and sides[0] != sides[1] and (name in raw or not has_moved):
            base.types[name] = ours.types[name]
            base.written_types |= {name: ours.type_of(name, written=True)} if name in base.written_types else {}


def _shape_for(scope: Scope, peer: Check) -> Shape:
    """A default of this check, such as a tile's size, does not replace the other's."""
    swept = {name for sweep in scope.check.sweeps for name in sweep}
    shape = {name: x for name, x in scope.variables.items() if name in swept or name not in peer.defaults}
    for name, choices in peer.sweeps[0].items() if peer.sweeps else ():
        if name not in shape:
            if isinstance(choices, Auto) or isinstance(choices[0], Expression):
                raise _error(scope.check, f"has the shape variable '{name}', which this check lacks")
            shape[name] = choices[0]
    return shape


def _shared_inputs(check: Check, inputs: Mapping[str, Input], peer: Blueprint) -> dict[str, Array]:
    """By name. Where both checks work an input out from others, each has its own formula for it."""
    shared = {}
    for name, spec in peer.inputs.items():
        ours, shape = inputs.get(name), fixed_shape(peer.scope, spec, peer.type_of(name))
        if ours and isinstance(ours.spec.value, Expression) and isinstance(spec.value, Expression):
            continue
        if ours and (shape is None or math.prod(shape) == ours.stored.size):
            shared[name] = ours.seen
        elif spec.value is None:
            instead = f"this check's has shape {list(ours.stored.shape)}" if ours else "this check has no such input"
            raise _error(check, f"takes '{name}' of shape {list(shape or ())}, and {instead}")
    return shared


def _error(check: Check, cause: str) -> ConfigError:
    assert check.same_as
    return ConfigError(f"check '{check.same_as.text}' {cause}", check.same_as.location)


class _LaterExpectations(Mapping[str, Expectation]):
    """Of a trial that is made again. Most runs of it give the result that has passed already, and need none."""

    def __init__(self, names: tuple[str, ...], compute: Callable[[], dict[str, Expectation]]) -> None:
        self._names, self._computed = names, cache(compute)

    def __getitem__(self, name: str) -> Expectation:
        return self._computed()[name]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


class TrialMaker:
    def __init__(
        self, blueprint: Blueprint, seed: int, precision: Precision | None = None, mixes_exactly: bool = False
    ) -> None:
        self.blueprint = blueprint
        self.reference = Reference(blueprint, precision, mixes_exactly)
        self._inputs = InputMaker(blueprint.scope, blueprint.inputs, blueprint.type_of, seed)
        self._held: WeakValueDictionary[int, Trial] = WeakValueDictionary()
        self._reserved: dict[int, Trial] = {}
        self._first_draws: dict[int, Arrangement] = {}  # by turn, where the first draw was the one that was taken
        peer = blueprint.check.peer
        self.peer = TrialMaker(_peer_blueprint(blueprint, peer, seed), seed) if peer else None
        # An f32 kernel that drops to f16 with no f16 buffer to show for it has not said that it means to.
        use = self.reference.float_use
        self.loses_to_f16: bool = use.loses_to_f16 and use.precision == F16_PRECISION
        self.loses_to_f16 |= bool(self.peer and self.peer.loses_to_f16)
        self.arranger = Arranger(blueprint, self.reference, self._inputs.varies)
        self._targets = Targets(blueprint, self._inputs, self.reference)

    def recipes(self, families: tuple[str, ...]) -> list[Recipe]:
        chosen = [(turn, x) for turn, x in enumerate(ALL_VALUES) if x.family in families and self._applies(x)]
        if not chosen:
            cause = f"no input can take the values {' or '.join(families)}: they need drawn floats, within any `range`"
            raise ConfigError(cause, self.blueprint.check.location)
        recipes = [Recipe(turn, values, turn == chosen[0][0]) for turn, values in chosen]
        return recipes if self._inputs.varies else recipes[:1]

    def _applies(self, values: Values) -> bool:
        if values.pattern:
            return bool(self._targets.of(values))
        if values == TO_ENDS_OF_RANGE:
            return bool(self.enlarged_by(values))
        if values == TINY_BESIDE_UNIFORM:
            return self._inputs.has_several_floats and np.dtype(np.float16) in self.blueprint.written_element_types
        return values not in PAST_DEFAULTS and (values != OPPOSED or self._inputs.has_several_floats)

    def enlarged_by(self, values: Values) -> list[str]:
        return [name for name, request in self._inputs.draws.items() if is_enlarged(values, request)]

    def trials_past_default_range(self) -> list[Trial]:
        """They have no recipe, since they must reach neither an adapter nor the sanitizer."""
        return [self.trial(Recipe(ALL_VALUES.index(values), values, is_first=False)) for values in PAST_DEFAULTS]

    def trials(self, families: tuple[str, ...]) -> Iterator[Trial]:
        return map(self.trial, self.recipes(families))

    def reserve(self, trials: Iterable[Trial]) -> None:
        """Holds them until they are next asked for."""
        self._reserved |= {trial.turn: trial for trial in trials}

    def trial(self, recipe: Recipe) -> Trial:
        """The same every time, so that a large one can be dropped and made again."""
        trial = self._held[recipe.turn] = self._held.get(recipe.turn) or self._new_trial(recipe)
        self._reserved.pop(recipe.turn, None)
        return trial

    def _new_trial(self, recipe: Recipe) -> Trial:
        rng, values = self._inputs.generator(recipe.turn), recipe.values
        if arrangement := self._first_draws.get(recipe.turn):
            inputs = self._drawn(values, rng, 0)
            names = tuple(name for name in arrangement.outputs if name not in arrangement.unreferenced)
            later = _LaterExpectations(names, partial(self.reference.compute, inputs, values, rng))
            return self._filled(recipe, inputs, later, arrangement)
        # Where no step makes the sums exact, the first and densest is the most telling.
        steps = [*range(len(INTEGER_STEPS)), 0] if values.family == "integers" else [0]
        for attempt, step in enumerate(steps, 1):
            if trial := self._attempt(recipe, rng, step, must_be_exact=attempt < len(steps)):
                if attempt == 1 and not self.peer:
                    self._first_draws[recipe.turn] = trial.arrangement
                break
        assert trial
        return trial

    def _attempt(self, recipe: Recipe, rng: np.random.Generator, step: int, must_be_exact: bool) -> Trial | None:
        inputs = self._drawn(recipe.values, rng, step)
        outputs = self.reference.compute(inputs, recipe.values, rng)
        return None if must_be_exact and self.reference.lost_exactness else self._assembled(recipe, inputs, outputs)

    def _drawn(self, values: Values, rng: np.random.Generator, step: int) -> dict[str, Input]:
        return self._inputs.make(values, rng, step, self._targets.of(values) if values.pattern else None)

    def _on_inputs_of(self, check: Check, recipe: Recipe, inputs: dict[str, Input]) -> Trial:
        rng, shared = self._inputs.generator(recipe.turn), _shared_inputs(check, inputs, self.blueprint)
        own = self._inputs.make(recipe.values, rng, given=shared)
        return self._assembled(recipe, own, self.reference.compute(own, recipe.values, rng))

    def _assembled(self, recipe: Recipe, inputs: dict[str, Input], expected: dict[str, Expectation]) -> Trial:
        peer = self.peer._on_inputs_of(self.blueprint.check, recipe, inputs) if self.peer else None
        return self._filled(recipe, inputs, expected, self.arranger.arrangement(inputs, expected, peer), peer)

    def _filled(
        self,
        recipe: Recipe,
        inputs: dict[str, Input],
        expectations: Mapping[str, Expectation],
        arrangement: Arrangement,
        peer: Trial | None = None,
    ) -> Trial:
        contents = self.arranger.contents(arrangement, inputs, expectations, recipe.turn)
        for name, tensor in arrangement.inputs.items():
            if inputs[name].stored.size > LARGE:  # where it lies densely in its buffer, it need not be held twice
                inputs[name] = replace(inputs[name], stored=tensor.read(contents[tensor.buffer]))
        turn, values, is_first = astuple(recipe)
        is_replay, loses_to_f16 = self._inputs.is_replay, self.loses_to_f16
        return Trial(turn, values, is_first, inputs, expectations, arrangement, contents, is_replay, peer, loses_to_f16)
