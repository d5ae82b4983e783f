"""Chooses a case's trials, and makes each: its inputs, its reference and its buffers."""

from collections.abc import Callable, Generator, Iterator, Mapping
from functools import cache, cached_property, lru_cache, partial
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from gpureport.config.model import Check, buffer_of
from gpureport.errors import ConfigError
from gpureport.numerics.blocks import LARGE
from gpureport.numerics.dtypes import Precision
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
from gpureport.plan.arithmetic import HALF
from gpureport.plan.blueprint import Blueprint
from gpureport.records import replace
from gpureport.worker.trial.arranging import Arranger
from gpureport.worker.trial.inputs import Input, InputMaker
from gpureport.worker.trial.model import Arrangement, Trial
from gpureport.worker.trial.peers import peer_blueprint, shared_inputs
from gpureport.worker.trial.reference import Output, Reference
from gpureport.worker.trial.targets import Targets


class Recipe(NamedTuple):
    turn: int
    values: Values
    is_first: bool


class _Made(NamedTuple):
    names: tuple[str, ...]  # of the outputs that have a reference
    arrangement: Arrangement


class _LaterExpectations(Mapping[str, Expectation]):
    """Of a trial that is made again. Most runs of it give the result that has passed already, and need none."""

    def __init__(self, names: tuple[str, ...], compute: Callable[[], dict[str, Output]]) -> None:
        self._names, self._outputs = names, cache(compute)

    def __getitem__(self, name: str) -> Expectation:
        return self._outputs()[name].expectation

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


@lru_cache(256)
def _turns_of(families: tuple[str, ...]) -> list[tuple[int, Values]]:
    return [(turn, values) for turn, values in enumerate(ALL_VALUES) if values.family in families]


class TrialMaker:
    def __init__(
        self, blueprint: Blueprint, seed: int, precision: Precision | None = None, mixes_exactly: bool = False
    ) -> None:
        self.blueprint = blueprint
        self.reference = Reference(blueprint, precision, mixes_exactly)
        types = {buffer_of(name): blueprint.type_of(name) for name in blueprint.inputs}
        self._inputs = InputMaker(blueprint.scope, blueprint.inputs, types, seed)
        self._held: WeakValueDictionary[int, Trial] = WeakValueDictionary()
        self._first_draws: dict[int, _Made] = {}  # by turn, where the first draw was the one that was taken
        peer = blueprint.check.peer
        self.peer = TrialMaker(peer_blueprint(blueprint.scope, peer, seed), seed) if peer else None
        # An f32 kernel that drops to f16 with no f16 buffer to show for it has not said that it means to.
        use = self.reference.float_use
        self.loses_to_half: bool = use.loses_to_half and use.precision == HALF
        self.loses_to_half |= bool(self.peer and self.peer.loses_to_half)
        self.arranger = Arranger(blueprint, self.reference, self._inputs.varies)

    @cached_property
    def _targets(self) -> Targets:
        return Targets(self.blueprint, self._inputs, self.reference)

    def recipes(self, families: tuple[str, ...]) -> list[Recipe]:
        chosen = [(turn, values) for turn, values in _turns_of(families) if self._applies(values)]
        if not chosen:
            cause = f"no input can take the values {' or '.join(families)}: they need drawn floats, within any `range`"
            raise ConfigError(cause, self.blueprint.check.location)
        return [
            Recipe(turn, values, turn == chosen[0][0]) for turn, values in chosen[: None if self._inputs.varies else 1]
        ]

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
        return [self.trial(ALL_VALUES.index(values), values, is_first=False) for values in PAST_DEFAULTS]

    def trials(self, families: tuple[str, ...]) -> Iterator[Trial]:
        return (self.trial(*recipe) for recipe in self.recipes(families))

    def trials_in_stages(self, families: tuple[str, ...]) -> Generator[None, None, list[Trial]]:
        """The same trials, with a pause after each stage, so that many small cases can go through it together."""
        recipes = self.recipes(families)
        rngs = [self._inputs.generator(recipe.turn) for recipe in recipes]
        yield
        inputs = [self._drawn(recipe.values, rng, 0) for recipe, rng in zip(recipes, rngs, strict=True)]
        yield
        outputs = [
            self._outputs(recipe.values, own, rng, recipe.values.family == "integers")
            for recipe, own, rng in zip(recipes, inputs, rngs, strict=True)
        ]
        yield
        return [
            self.trial(*recipe) if made is None else self._assembled(recipe, own, made)
            for recipe, own, made in zip(recipes, inputs, outputs, strict=True)
        ]

    def trial(self, turn: int, values: Values, is_first: bool) -> Trial:
        """The same every time, so that a large one can be dropped and made again."""
        trial = self._held[turn] = self._held.get(turn) or self._new_trial(Recipe(turn, values, is_first))
        return trial

    def _new_trial(self, recipe: Recipe) -> Trial:
        rng, values = self._inputs.generator(recipe.turn), recipe.values
        if made := self._first_draws.get(recipe.turn):
            inputs = self._drawn(values, rng, 0)
            later = _LaterExpectations(made.names, partial(self.reference.compute, inputs, values, rng))
            return self._filled(recipe, inputs, later, made.arrangement)
        # Where no step makes the sums exact, the first and densest is the most telling.
        steps = [*range(len(INTEGER_STEPS)), 0] if values.family == "integers" else [0]
        for attempt, step in enumerate(steps, 1):
            if trial := self._attempt(recipe, rng, step, must_be_exact=attempt < len(steps)):
                if attempt == 1 and not self.peer:
                    self._first_draws[recipe.turn] = _Made(tuple(trial.expectations), trial.arrangement)
                break
        assert trial
        return trial

    def _attempt(self, recipe: Recipe, rng: np.random.Generator, step: int, must_be_exact: bool) -> Trial | None:
        inputs = self._drawn(recipe.values, rng, step)
        outputs = self._outputs(recipe.values, inputs, rng, must_be_exact)
        return None if outputs is None else self._assembled(recipe, inputs, outputs)

    def _outputs(
        self, values: Values, inputs: dict[str, Input], rng: np.random.Generator, must_be_exact: bool
    ) -> dict[str, Output] | None:
        outputs = self.reference.compute(inputs, values, rng)
        return None if must_be_exact and self.reference.lost_exactness else outputs

    def _drawn(self, values: Values, rng: np.random.Generator, step: int) -> dict[str, Input]:
        return self._inputs.make(values, rng, step, self._targets.of(values) if values.pattern else None)

    def _on_inputs_of(self, check: Check, recipe: Recipe, inputs: dict[str, Input]) -> Trial:
        rng, shared = self._inputs.generator(recipe.turn), shared_inputs(check, inputs, self.blueprint)
        own = self._inputs.make(recipe.values, rng, given=shared)
        return self._assembled(recipe, own, self.reference.compute(own, recipe.values, rng))

    def _assembled(self, recipe: Recipe, inputs: dict[str, Input], outputs: dict[str, Output]) -> Trial:
        peer = self.peer._on_inputs_of(self.blueprint.check, recipe, inputs) if self.peer else None
        arrangement = self.arranger.arrangement(inputs, outputs, peer)
        expectations = {name: output.expectation for name, output in outputs.items()}
        return self._filled(recipe, inputs, expectations, arrangement, peer)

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
        (turn, values, is_first), is_replay = recipe, self._inputs.is_replay
        return Trial(
            values, turn, is_first, inputs, expectations, arrangement, contents, is_replay, peer, self.loses_to_half
        )
