"""One dispatch as a proof sees it. Any number in it may be a formula of the check's sizes."""

from collections.abc import Mapping

from msgspec import Struct

from gpureport.prove.formulas import Number
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics.tree import Handle, Variable


class Bound(Struct, frozen=True):
    """What a buffer variable gets."""

    buffer: str
    offset: Number  # in bytes, as is the size
    size: Number
    is_written: bool  # by this dispatch
    words: Mapping[int, Number] = {}  # the params, by their offset in the variable
    ranges: Mapping[str, tuple[Number, Number]] = {}  # of its data, by the dotted name of the field


class Texels(Struct, frozen=True):
    """What a texture variable gets."""

    extent: tuple[Number, Number, Number]  # of its first level
    levels: Number


class Launch(Struct, frozen=True):
    kernel: Kernel
    groups: tuple[Number, ...]
    buffers: Mapping[Variable, Bound]
    textures: Mapping[Handle, Texels]
    subgroup_sizes: tuple[int, ...]
