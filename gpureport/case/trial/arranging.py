"""Gives a trial's tensors their places, and each buffer the bytes that it starts with."""

import contextlib
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from gpureport.case.trial.inputs import Input, as_numbers, by_field
from gpureport.case.trial.model import Arrangement, Trial
from gpureport.case.trial.reference import Reference
from gpureport.config.expressions.syntax import Expression
from gpureport.config.files import is_png
from gpureport.config.model import Check, Hook, TensorSpec, buffer_of
from gpureport.engines.interface import Texture
from gpureport.errors import ConfigError
from gpureport.numerics.dtypes import Array
from gpureport.numerics.tolerance import Expectation
from gpureport.numerics.values import texel_poison
from gpureport.plan.blueprint import Blueprint
from gpureport.plan.buffers import Tensor, buffer_bytes, poison
from gpureport.plan.commands import commands_of, fitted_commands
from gpureport.plan.files import file_texels, is_raw, raw_content
from gpureport.plan.placement import fixed_shape, is_data, name_among, place, split_into_fields, with_shape
from gpureport.plan.request import Extents
from gpureport.plan.scope import ShapeUnknownError
from gpureport.records import replace


def _golden_outputs(blueprint: Blueprint, are_inputs_drawn: bool) -> dict[str, Array]:
    arrays: dict[str, Array] = {}
    for given, file in blueprint.check.golden.items():
        if are_inputs_drawn:
            cause = f"a file gives '{given}', so no input can be drawn at random; give each a `file` or a `value`"
            raise ConfigError(cause, file.location)
        if format_ := blueprint.scope.format_of(given):
            if is_png(file, blueprint.scope.variables) and not format_.is_integer and format_.bits[0] != 8:
                raise ConfigError(f"a PNG file cannot hold a result in {format_}; use a .npy file", file.location)
            arrays[given] = file_texels(blueprint.scope, file, format_)
            continue
        arrays |= {name: as_numbers(each, name, file) for name, each in by_field(given, blueprint.scope.array(file))}
    return arrays


def _listed_outputs(
    blueprint: Blueprint, golden: Mapping[str, Array], of_peer: Mapping[str, Tensor]
) -> dict[str, TensorSpec]:
    """A file or the other check gives any shape that `outputs` does not. With no list, they are the other's."""
    check, specs = blueprint.check, dict(blueprint.check.outputs)
    if check.same_as and not (specs or check.expect):
        specs = {name: TensorSpec(name, check.same_as.location) for name in of_peer}
    for name, texture in blueprint.textures.declared.items():
        if len(texture.levels) > 1 and (spec := specs.pop(name, None)):  # it stands for the levels that passes write
            levels = (each for each in blueprint.textures.roundings if buffer_of(each) == name)
            specs = {each: replace(spec, name=each, shape=None) for each in levels} | specs
    shapes = {name: tensor.view.shape for name, tensor in of_peer.items()} | {n: x.shape for n, x in golden.items()}
    for name, shape in shapes.items():
        whole = specs.get(buffer_of(name))
        if (spec := specs.get(name, whole)) and not (spec.shape or (whole and whole.shape)):
            specs[name] = with_shape(replace(spec, name=name), shape)
    for name, spec in specs.items():
        blueprint.require_output(name, spec.location)
    return specs


def _fitted_golden(
    blueprint: Blueprint, golden: Mapping[str, Array], outputs: Mapping[str, Tensor]
) -> dict[str, Array]:
    arrays = {}
    for given, array in golden.items():
        file = blueprint.check.golden.get(given) or blueprint.check.golden[buffer_of(given)]
        name = name_among(TensorSpec(given, file.location), outputs, blueprint.type_of(given, written=True))
        if name not in outputs:
            raise ConfigError(f"'{given}' has fields, so its file has to hold records with their names", file.location)
        if array.size != (view := outputs[name].view).size:
            cause = f"the file of '{given}' has shape {list(array.shape)}, and the buffer {list(view.shape)}"
            raise ConfigError(cause + blueprint.scope.at(), file.location)
        arrays[name] = array.reshape(view.shape)
    return arrays


def _shared_outputs(check: Check, outputs: Mapping[str, Tensor], of_peer: Mapping[str, Tensor]) -> tuple[str, ...]:
    if not check.same_as:
        return ()
    other, location = f"check '{check.same_as.text}'", check.same_as.location
    if not (shared := tuple(name for name in outputs if name in of_peer)):
        raise ConfigError(f"{other} has none of these outputs; give the buffers the same names with `bind`", location)
    for name in shared:
        ours, theirs = outputs[name].view, of_peer[name].view
        if ours.size != theirs.size:
            cause = f"'{name}' has shape {list(ours.shape)} here, and {list(theirs.shape)} in {other}"
            raise ConfigError(cause, location)
    return shared


class Arranger:
    def __init__(self, blueprint: Blueprint, reference: Reference, inputs_vary: bool) -> None:
        self.blueprint, self.reference = blueprint, reference
        raw = {buffer_of(name): spec for name, spec in blueprint.inputs.items() if is_raw(spec)}
        self._raw = {buffer: raw_content(blueprint.scope, spec) for buffer, spec in raw.items()}
        self._golden = _golden_outputs(blueprint, inputs_vary)
        self._tensors: dict[tuple[str, tuple[int, ...], bool], Tensor] = {}
        self._arrangements: dict[Any, Arrangement] = {}

    def known_sizes(self) -> dict[str, int]:
        """The sizes that need no data, so that a case that is too large is turned away before any is made."""
        blueprint, sizes = self.blueprint, {}
        for name, spec in (blueprint.scratch | blueprint.inputs).items():
            if buffer_of(name) in blueprint.types and spec.shape and not isinstance(spec.value, Hook):
                with contextlib.suppress(ShapeUnknownError):
                    sizes[buffer_of(name)] = buffer_bytes(blueprint.type_of(name), self._placed(spec, None).records)
        return sizes

    def extents(self) -> Extents | None:
        """None unless every trial so far had the same."""
        every = [Extents(each.sizes, each.textures) for each in self._arrangements.values()]
        return every[0] if every and all(each == every[0] for each in every) else None

    def arrangement(self, inputs: dict[str, Input], outputs: dict[str, Expectation], peer: Trial | None) -> Arrangement:
        key = *(x.stored.shape for x in inputs.values()), None, *(x.wanted.shape for x in outputs.values())
        if key not in self._arrangements:
            self._arrangements[key] = self._arrange(inputs, outputs, peer)
        return self._arrangements[key]

    def _placed(self, spec: TensorSpec, shape: tuple[int, ...] | None, written: bool = False) -> Tensor:
        scope, type_ = self.blueprint.scope, self.blueprint.type_of(spec.name, written)
        if shape is None and (shape := fixed_shape(scope, spec, type_)) is None:
            raise ConfigError(f"'{spec.name}' needs a `shape`", spec.location)
        if (key := (spec.name, shape, written)) not in self._tensors:
            self._tensors[key] = place(scope, spec, type_, shape)
        return self._tensors[key]

    def _arrange(self, made: dict[str, Input], expected: dict[str, Expectation], peer: Trial | None) -> Arrangement:
        blueprint, check, scope = self.blueprint, self.blueprint.check, self.blueprint.scope
        inputs = {name: self._placed(each.spec, each.stored.shape) for name, each in made.items()}
        specs, of_peer = self.reference.specs, peer.arrangement.outputs if peer else {}
        outputs = {name: self._placed(specs[name][0], x.wanted.shape, written=True) for name, x in expected.items()}
        scope.views |= {name: tensor.view for name, tensor in (outputs | inputs).items()}
        if listed := _listed_outputs(blueprint, self._golden, of_peer):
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
        commands = fitted_commands(scope, commands, sizes)
        free = {*outputs, *check.scratch}
        if blueprint.buffer_types.windows:
            free |= {name for name in inputs if any(blueprint.buffer_types.overlap(name, other) for other in free)}
        overwritable = frozenset(name for name, tensor in inputs.items() if free & {name, tensor.buffer})
        # With no outputs at all, what `verify` looks at lies in scratch.
        unreferenced = tuple(name for name in outputs or (*scratch, *sorted(overwritable)) if name not in expected)
        golden, shared = _fitted_golden(blueprint, self._golden, outputs), _shared_outputs(check, outputs, of_peer)
        with_others = {*self._raw, *params, *map(buffer_of, (outputs | scratch).keys() - inputs.keys())}
        alone = (name for name, each in made.items() if each.spec.value is None and name not in with_others)
        return Arrangement(
            inputs,
            outputs,
            scratch,
            overwritable,
            sizes,
            params,
            commands,
            blueprint.subgroup_sizes,
            unreferenced,
            golden,
            shared,
            textures,
            self.reference.texel_errors,
            bool(check.verify),
            _stated_buffers(made, overwritable),
            frozenset(name for name in alone if name in sizes and inputs[name].fills(sizes[name])),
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
        fields = split_into_fields(blueprint.scope, fresh, partial(blueprint.type_of, written=True), inputs)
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


def _stated_buffers(inputs: dict[str, Input], overwritable: frozenset[str]) -> frozenset[str]:
    buffers = set(map(buffer_of, inputs))
    others = (
        name
        for name, each in inputs.items()
        if name in overwritable or not isinstance(each.spec.value, Expression) or each.spec.value.names & buffers
    )
    return frozenset(buffers - set(map(buffer_of, others)))
