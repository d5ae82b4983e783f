"""The float type that a check's arithmetic is taken to use, read from its shaders where the config does not say."""

import numpy as np
from msgspec import Struct

from gpureport.numerics.dtypes import Precision, is_bf16, precision_of
from gpureport.plan.blueprint import Blueprint
from gpureport.plan.scope import stated_precision
from gpureport.wgsl.analysis.f16 import Passes, arithmetic_sites, holds_f16, stages_f16

F16_PRECISION, F32_PRECISION = (precision_of(np.dtype(each)) for each in (np.float16, np.float32))
MOST_LOST_TO_F16 = 0.25  # of a result, on uniform values


class FloatUse(Struct, frozen=True):
    precision: Precision  # for the run as written
    rounds_to_f16: bool = False  # on the way to its results, in a way that widening undoes
    stages_packed: bool = False  # which widening does not undo

    @property
    def loses_to_f16(self) -> bool:
        return self.rounds_to_f16 or self.stages_packed


def float_use(blueprint: Blueprint) -> FloatUse:
    rounds, stages_packed = _rounds_to_f16(blueprint), False
    if any(pass_.kernel.calls("pack2x16float") for pass_ in blueprint.passes):
        stages_packed = stages_f16(_bound(blueprint), is_packed=True)
    if stated := stated_precision(blueprint.scope):
        return FloatUse(stated, rounds, stages_packed)
    floats = [dtype for dtype in blueprint.element_types if dtype.kind == "f" and not is_bf16(dtype)]  # no arithmetic
    floats += [
        F16_PRECISION.dtype for each in blueprint.scope.formats.values() if each.is_narrow and not each.is_integer
    ]
    narrowest = precision_of(min(floats, key=lambda dtype: dtype.itemsize, default=F32_PRECISION.dtype))
    only_stores_f16 = narrowest == F16_PRECISION and not (rounds or stages_packed)
    return FloatUse(F32_PRECISION if only_stores_f16 else narrowest, rounds, stages_packed)


def _rounds_to_f16(blueprint: Blueprint) -> bool:
    if any(pass_.kernel.errors and "f16" in pass_.kernel.features for pass_ in blueprint.passes):
        return True  # what could not be typed may do anything
    if not any("f16" in each.kernel.features or each.kernel.calls("quantizeToF16") for each in blueprint.passes):
        return False
    params = {name for pass_ in blueprint.passes for name in (*blueprint.check.params, *pass_.spec.params)}
    return (
        any(arithmetic_sites(pass_.kernel) for pass_ in blueprint.passes)
        or any(holds_f16(type_) for name, type_ in blueprint.types.items() if name in params)
        or stages_f16(_bound(blueprint))
    )


def _bound(blueprint: Blueprint) -> Passes:
    """Buffers that a copy joins go by one name, since values pass between them."""
    names = {name: name for name in blueprint.types}
    for ends in ([end.buffer.text for end in each.ends] for each in blueprint.transfers):
        joined = [names.get(name, name) for name in ends]
        names = {name: joined[0] if own in joined else own for name, own in names.items()}
    return [(each.kernel, {v: names[each.buffer(v)] for v in each.kernel.buffers}) for each in blueprint.passes]
