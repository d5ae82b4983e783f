"""The outputs that have no formula: those that are only listed, those in files, and those of another check."""

from collections.abc import Mapping

from gpureport.config.files import is_png
from gpureport.config.model import Check, TensorSpec, buffer_of
from gpureport.errors import ConfigError
from gpureport.numerics.dtypes import Array
from gpureport.plan.blueprint import Blueprint
from gpureport.plan.buffers import Tensor
from gpureport.plan.files import file_texels
from gpureport.plan.placement import name_among, with_shape
from gpureport.records import replace
from gpureport.worker.trial.inputs import as_numbers, by_field, fitted


def golden_outputs(blueprint: Blueprint, are_inputs_drawn: bool) -> dict[str, Array]:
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


def listed_outputs(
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


def fitted_golden(blueprint: Blueprint, golden: Mapping[str, Array], outputs: Mapping[str, Tensor]) -> dict[str, Array]:
    arrays = {}
    for given, array in golden.items():
        file = blueprint.check.golden.get(given) or blueprint.check.golden[buffer_of(given)]
        name = name_among(TensorSpec(given, file.location), outputs, blueprint.type_of(given, written=True))
        if name not in outputs:
            raise ConfigError(f"'{given}' has fields, so its file has to hold records with their names", file.location)
        if array.size != outputs[name].view.size:
            cause = (
                f"the file of '{given}' has shape {list(array.shape)}, and the buffer {list(outputs[name].view.shape)}"
            )
            raise ConfigError(cause + blueprint.scope.at(), file.location)
        arrays[name] = fitted(array, outputs[name].view.shape)
    return arrays


def shared_outputs(check: Check, outputs: Mapping[str, Tensor], of_peer: Mapping[str, Tensor]) -> tuple[str, ...]:
    if not check.same_as:
        return ()
    other, location = f"check '{check.same_as.text}'", check.same_as.location
    if not (shared := tuple(name for name in outputs if name in of_peer)):
        raise ConfigError(f"{other} has none of these outputs; give the buffers the same names with `bind`", location)
    for name in shared:
        ours, theirs = outputs[name].view, of_peer[name].view
        if ours.size != theirs.size:
            raise ConfigError(
                f"'{name}' has shape {list(ours.shape)} here, and {list(theirs.shape)} in {other}", location
            )
    return shared
