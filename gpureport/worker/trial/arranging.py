"""Gives a trial's tensors their places, and each buffer the bytes that it starts with."""

from collections.abc import Mapping
from operator import attrgetter
from typing import Any

import numpy as np

from gpureport.config.expressions.syntax import Expression
from gpureport.config.model import Hook, TensorSpec, buffer_of
from gpureport.engines.interface import Texture
from gpureport.errors import ConfigError
from gpureport.numerics.dtypes import Array
from gpureport.numerics.tolerance import Expectation
from gpureport.numerics.values import texel_poison
from gpureport.plan.blueprint import Blueprint
from gpureport.plan.buffers import Tensor, buffer_bytes, poison
from gpureport.plan.commands import commands_of, fitted
from gpureport.plan.files import is_raw, raw_content
from gpureport.plan.placement import fixed_shape, is_data, name_among, place, split_into_fields
from gpureport.plan.scope import ShapeUnknownError
from gpureport.worker.trial.inputs import Input
from gpureport.worker.trial.model import Arrangement, Trial
from gpureport.worker.trial.outputs import fitted_golden, golden_outputs, listed_outputs, shared_outputs
from gpureport.worker.trial.reference import Output, Reference

_SHAPE_OF_INPUT, _SHAPE_OF_OUTPUT = attrgetter("stored.shape"), attrgetter("expectation.wanted.shape")


class Arranger:
    def __init__(self, blueprint: Blueprint, reference: Reference, inputs_vary: bool) -> None:
        self.blueprint, self.reference = blueprint, reference
        raw = {buffer_of(name): spec for name, spec in blueprint.inputs.items() if is_raw(spec)}
        self._raw = {buffer: raw_content(blueprint.scope, spec) for buffer, spec in raw.items()}
        self._golden = golden_outputs(blueprint, inputs_vary)
        self._tensors: dict[tuple[str, tuple[int, ...], bool], Tensor] = {}
        self._arrangements: dict[Any, Arrangement] = {}

    def known_sizes(self) -> dict[str, int]:
        """The sizes that need no data, so that a case that is too large is turned away before any is made."""
        blueprint, sizes = self.blueprint, {}
        for name, spec in (blueprint.scratch | blueprint.inputs).items():
            type_ = blueprint.type_of(name)
            if buffer_of(name) in blueprint.types and spec.shape and not isinstance(spec.value, Hook):
                try:
                    sizes[buffer_of(name)] = buffer_bytes(type_, self._placed(spec, None).records)
                except ShapeUnknownError:
                    continue
        return sizes

    def arrangement(self, inputs: dict[str, Input], outputs: dict[str, Output], peer: Trial | None) -> Arrangement:
        key = *map(_SHAPE_OF_INPUT, inputs.values()), None, *map(_SHAPE_OF_OUTPUT, outputs.values())
        if key not in self._arrangements:
            self._arrangements[key] = self._arrange(inputs, outputs, peer.arrangement.outputs if peer else {})
        return self._arrangements[key]

    def _placed(self, spec: TensorSpec, shape: tuple[int, ...] | None, written: bool = False) -> Tensor:
        scope, type_ = self.blueprint.scope, self.blueprint.type_of(spec.name, written)
        if shape is None and (shape := fixed_shape(scope, spec, type_)) is None:
            raise ConfigError(f"'{spec.name}' needs a `shape`", spec.location)
        if (key := (spec.name, shape, written)) not in self._tensors:
            self._tensors[key] = place(scope, spec, type_, shape)
        return self._tensors[key]

    def _arrange(self, made: dict[str, Input], expected: dict[str, Output], of_peer: dict[str, Tensor]) -> Arrangement:
        blueprint, check, scope = self.blueprint, self.blueprint.check, self.blueprint.scope
        inputs = {name: self._placed(each.spec, each.stored.shape) for name, each in made.items()}
        outputs = {name: self._placed(o.spec, o.expectation.wanted.shape, written=True) for name, o in expected.items()}
        scope.views |= {name: tensor.view for name, tensor in (outputs | inputs).items()}
        if listed := listed_outputs(blueprint, self._golden, of_peer):
            outputs |= self._without_formula(listed, made, inputs, outputs)
            scope.views |= {name: tensor.view for name, tensor in (outputs | inputs).items()}
        scratch = {name: self._placed(spec, None) for name, spec in blueprint.scratch.items() if name not in outputs}
        sizes = {buffer: len(content) for buffer, content in self._raw.items()}
        for tensors, written in ((inputs, False), (scratch, False), (outputs, True)):
            for name, tensor in tensors.items():
                needed = buffer_bytes(blueprint.type_of(name, written), tensor.records)
                sizes[tensor.buffer] = max(needed, sizes.get(tensor.buffer, 0))
        blueprint.require_bound([*inputs, *scratch, *outputs])
        for pass_ in blueprint.passes:
            for variable, buffer, _ in pass_.bindings:
                if buffer in sizes:
                    sizes[buffer] = max(sizes[buffer], buffer_bytes(variable.type))
        textures = self._textures(inputs, scratch, outputs) if blueprint.textures.declared else {}
        commands, params = commands_of(blueprint, sizes, textures)
        commands = fitted(scope, commands, sizes)
        free = {*outputs, *check.scratch}
        if blueprint.buffer_types.windows:
            free |= {name for name in inputs if any(blueprint.buffer_types.overlap(name, other) for other in free)}
        overwritable = frozenset(name for name, tensor in inputs.items() if free & {name, tensor.buffer})
        # With no outputs at all, what `verify` looks at lies in scratch.
        unreferenced = tuple(name for name in outputs or (*scratch, *sorted(overwritable)) if name not in expected)
        golden, shared = fitted_golden(blueprint, self._golden, outputs), shared_outputs(check, outputs, of_peer)
        with_others = {*self._raw, *params, *map(buffer_of, (outputs | scratch).keys() - inputs.keys())}
        return Arrangement(
            inputs,
            outputs,
            scratch,
            overwritable,
            sizes,
            params,
            commands,
            check.subgroup_sizes,
            unreferenced,
            golden,
            shared,
            textures,
            self.reference.texel_errors,
            bool(check.verify),
            _stated_buffers(made, overwritable),
            _dense_inputs(made, inputs, sizes, with_others),
        )

    def _without_formula(
        self,
        listed: dict[str, TensorSpec],
        made: dict[str, Input],
        inputs: dict[str, Tensor],
        outputs: dict[str, Tensor],
    ) -> dict[str, Tensor]:
        """Those of the listed outputs that are not among `outputs` yet."""
        blueprint, covered = self.blueprint, {*outputs, *map(buffer_of, outputs)}
        unexpected = {
            name: spec
            for name, spec in listed.items()
            if name_among(spec, outputs, blueprint.type_of(name, written=True)) not in covered
        }
        in_place = {name: tensor for name, tensor in inputs.items() if unexpected.keys() & {name, tensor.buffer}}
        filled = {buffer_of(name) for name, each in made.items() if is_data(each.spec, blueprint.type_of(name))}
        fresh = {name: spec for name, spec in unexpected.items() if name not in {*inputs, *filled}}
        types = {buffer_of(name): blueprint.type_of(name, written=True) for name in fresh}
        fields = split_into_fields(blueprint.scope, fresh, types, inputs)
        return in_place | {name: self._placed(spec, None, written=True) for name, spec in fields.items()}

    def _textures(self, *tables: dict[str, Tensor]) -> dict[str, Texture]:
        check, textures = self.blueprint.check, self.blueprint.textures
        named: dict[str, Any] = {**check.scratch, **self.reference.sources, **check.outputs, **check.inputs}
        tensors = (tensor for table in tables for tensor in table.values())
        return textures.sized((each.name, each.view.shape, named.get(each.name, check).location) for each in tensors)

    def contents(
        self, arrangement: Arrangement, inputs: dict[str, Input], expectations: Mapping[str, Expectation], turn: int
    ) -> dict[str, Array]:
        contents = {
            name: arrangement.inputs[name].content_of(inputs[name].stored)
            if name in arrangement.dense
            else np.zeros(size, np.uint8)
            for name, size in arrangement.sizes.items()
        }
        for buffer, content in self._raw.items():
            contents[buffer][: len(content)] = content
        for buffer, packed in arrangement.params.items():
            if buffer in contents:
                contents[buffer][: len(packed)] = packed
            else:
                contents[buffer] = packed
        for name, tensor in (arrangement.scratch | arrangement.outputs).items():
            if name not in inputs and (format_ := arrangement.narrow_format(name)):
                wanted = expectations[name].wanted if name in expectations else None
                tensor.write(contents[tensor.buffer], texel_poison(format_, tensor.view.shape, turn, wanted))
            elif name not in inputs and tensor.buffer not in self._raw:
                tensor.write(contents[tensor.buffer], poison(tensor.dtype, turn))
        for salt, (name, tensor) in enumerate(arrangement.inputs.items(), 1):
            if name not in arrangement.dense and not is_raw(inputs[name].spec):
                tensor.write(contents[tensor.buffer], inputs[name].stored, salt)
        return contents


def _dense_inputs(
    made: dict[str, Input], tensors: dict[str, Tensor], sizes: dict[str, int], with_others: set[str]
) -> frozenset[str]:
    return frozenset(
        name
        for name, tensor in tensors.items()
        if made[name].spec.value is None and name in sizes and name not in with_others and tensor.fills(sizes[name])
    )


def _stated_buffers(inputs: dict[str, Input], overwritable: frozenset[str]) -> frozenset[str]:
    buffers = set(map(buffer_of, inputs))
    others = (
        name
        for name, each in inputs.items()
        if name in overwritable or not isinstance(each.spec.value, Expression) or each.spec.value.names & buffers
    )
    return frozenset(buffers - set(map(buffer_of, others)))
