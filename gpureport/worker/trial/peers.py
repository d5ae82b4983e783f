"""For `same_as`: the other check at this case's shape, and which of this case's inputs it gets."""

import math
from collections.abc import Mapping

from gpureport.config.expressions.syntax import Expression
from gpureport.config.model import Auto, Check, Shape
from gpureport.errors import ConfigError
from gpureport.numerics.dtypes import Array
from gpureport.plan.blueprint import Blueprint, blueprint_of
from gpureport.plan.placement import fixed_shape
from gpureport.plan.scope import Scope
from gpureport.records import replace
from gpureport.worker.trial.inputs import Input
from gpureport.worker.trial.passes import resolve_passes


def peer_blueprint(scope: Scope, peer: Check, seed: int) -> Blueprint:
    own = Scope(replace(peer, layouts=scope.check.layouts | peer.layouts), _shape_for(scope, peer))
    return blueprint_of(own, resolve_passes(own, seed))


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


def shared_inputs(check: Check, inputs: Mapping[str, Input], peer: Blueprint) -> dict[str, Array]:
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
