"""A trial: the data of one run, where it lies, and what the result should be."""

import math
from collections.abc import Mapping
from functools import cached_property

import numpy as np
from msgspec import Struct

from gpureport.case.trial.inputs import Input
from gpureport.case.trial.texel_errors import TexelErrors
from gpureport.config.model import buffer_of
from gpureport.engines.interface import Buffers, Command, Dispatch, Job, Texture, Window, buffers_in, dispatches_in
from gpureport.numerics.blocks import mean_magnitude
from gpureport.numerics.dtypes import Array
from gpureport.numerics.textures.formats import Format
from gpureport.numerics.tolerance import Expectation
from gpureport.numerics.values import EVERYDAY, Values
from gpureport.plan.buffers import Tensor, poison
from gpureport.plan.nondeterminism import influenced_by, scattered_into
from gpureport.results.texels import Axes
from gpureport.wgsl.analysis.nondeterminism import blindly_stored, first_come, only_stored
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.values import bits_of


class Arrangement(Struct, frozen=True, eq=False, dict=True):
    """What trials with the same tensor shapes share."""

    inputs: dict[str, Tensor]
    outputs: dict[str, Tensor]  # with those that have no reference
    scratch: dict[str, Tensor]
    overwritable: frozenset[str]  # inputs that the kernel may change
    sizes: dict[str, int]  # of each buffer that holds tensors, in bytes
    params: dict[str, Array]
    commands: list[Command]
    subgroup_sizes: tuple[int, ...]  # at which the host uses them
    unreferenced: tuple[str, ...]  # results with no formula, which each run has to repeat
    golden: dict[str, Array]  # what files say that outputs hold
    shared: tuple[str, ...]  # outputs that the check under `same_as` has too
    textures: dict[str, Texture]
    texel_errors: TexelErrors
    is_verified: bool  # `verify` says which of several results will do
    stated: frozenset[str]  # buffers that the shapes alone settle
    dense: frozenset[str]  # inputs, drawn or from `same_as`, whose bytes as they are make up their whole buffer

    @cached_property
    def unchecked(self) -> tuple[str, ...]:
        """The outputs whose values nothing states."""
        return tuple(n for n in self.unreferenced if n in self.outputs and n not in (*self.golden, *self.shared))

    @property
    def without_reference(self) -> tuple[str, ...]:
        """The unchecked outputs, or the scratch that stands for outputs where there are none."""
        return self.unchecked if self.outputs else self.unreferenced

    @property
    def has_reference(self) -> bool:
        """Something says what every output should be. Otherwise a result can only be called different."""
        return self.is_verified or not self.without_reference

    @cached_property
    def results(self) -> frozenset[str]:
        """The buffers whose contents after a run are looked at."""
        names = (*self.outputs, *self.unreferenced, *((*self.scratch, *self.overwritable) if self.is_verified else ()))
        return frozenset(self.tensor(name).buffer for name in names)

    @cached_property
    def written(self) -> list[str]:
        """The buffers that its commands can write."""
        return [name for name, is_written in buffers_in(self.commands).items() if is_written]

    @cached_property
    def _scattered(self) -> frozenset[Window]:
        return scattered_into(self.commands, {each.buffer for each in self.tensors}, self.stated, self.is_verified)

    @cached_property
    def _ordered_by_atomics(self) -> frozenset[Window]:
        sorts = (first_come, only_stored) if self.is_verified else (first_come,)
        return influenced_by(self.commands, lambda each: [source for sort in sorts for source in sort(each.kernel)])

    def may_vary(self, name: str) -> bool:
        """Whether it may depend on which invocation got to an atomic first."""
        return any(map(self.tensor(name).window.overlaps, self._ordered_by_atomics))

    @cached_property
    def _decided_by_last_store(self) -> frozenset[Window]:
        return influenced_by(self.commands, lambda each: blindly_stored(each.kernel))

    def may_any_store_win(self, name: str) -> bool:
        """Whether it may depend on which of several `atomicStore`s came last."""
        return any(map(self.tensor(name).window.overlaps, self._decided_by_last_store))

    def is_scattered(self, name: str) -> bool:
        """Whether a right kernel may leave it partly unwritten, as a compaction does."""
        return any(map(self.tensor(name).window.overlaps, self._scattered))

    def narrow_format(self, name: str) -> Format | None:
        """Of a tensor in a texture that cannot hold every value of its type."""
        texture = self.textures.get(buffer_of(name))
        return texture.format if texture and texture.format.is_narrow else None

    def axes_of(self, name: str) -> Axes:
        if not (texture := self.textures.get(buffer_of(name))):
            return ()
        shape, extent = self.tensor(name).view.shape, texture.extent(int(name.partition(".mip")[2] or 0))
        has_depth = len(shape) - (texture.format.channels > 1) >= 3 and shape[:3] == extent[::-1]
        depth = "z" if texture.dimensions == 3 else "sample" if texture.is_multisampled else "layer"
        return (*(depth, "y", "x")[-(3 if has_depth else texture.dimensions) :], "channel")[: len(shape)]

    def tensor(self, name: str) -> Tensor:
        return self.outputs.get(name) or self.scratch.get(name) or self.inputs[name]

    @property
    def kernels(self) -> list[Kernel]:
        return [dispatch.kernel for dispatch in self.dispatches]

    @property
    def tensors(self) -> list[Tensor]:
        return [*self.inputs.values(), *self.outputs.values(), *self.scratch.values()]

    @property
    def dispatches(self) -> list[Dispatch]:
        return dispatches_in(self.commands)

    @property
    def lanes(self) -> int:
        """Of the largest dispatch. One whose counts lie in a buffer is taken to have a lane for each word of data."""
        words = max(self.sizes.values(), default=0) // 4
        return max(
            words if isinstance(each.groups, Window) else math.prod(each.groups) * each.kernel.invocations
            for each in self.dispatches
        )


class Recipe(Struct, frozen=True):
    """All that it takes to make a trial again."""

    turn: int  # which seed and which poison it uses
    values: Values
    is_first: bool  # of its case


class Trial(Recipe, frozen=True, eq=False, weakref=True):
    inputs: dict[str, Input]
    expectations: Mapping[str, Expectation]
    arrangement: Arrangement
    contents: dict[str, Array]
    is_replay: bool = False  # files settle its inputs, so its family of values has no say
    peer: "Trial | None" = None  # of the check under `same_as`, on these inputs
    loses_to_f16: bool = False  # its kernel or the peer's rounds to f16 on the way

    @property
    def recipe(self) -> Recipe:
        """Without the data, so that holding it costs no memory."""
        return Recipe(self.turn, self.values, self.is_first)

    @property
    def job(self) -> Job:
        return Job(self.contents, self.arrangement.commands, self.arrangement.subgroup_sizes)

    @property
    def is_within_ranges(self) -> bool:
        """Whether the config gives a range for every float input that is drawn."""
        drawn = [x.spec for x in self.inputs.values() if x.stored.dtype.kind == "f" and not x.spec.value]
        return bool(drawn) and all(spec.range for spec in drawn)

    def input_size(self) -> float:
        """The mean magnitude of the smallest input. Integers beside floats are likely indexes, and do not count."""
        arrays = [x.stored for x in self.inputs.values()]
        floats = [each for each in arrays if each.dtype.kind == "f"]
        size = min(filter(None, (mean_magnitude(each, np.isfinite(each)) for each in floats or arrays)), default=1.0)
        return size if self.values.family in EVERYDAY else min(size, 1.0)  # huge values make any figures look tight

    def untouched(self, name: str, got: Array) -> Array:
        """Where an output still has the bits that it started with."""
        is_narrow, dtype = self.arrangement.narrow_format(name), self.arrangement.tensor(name).dtype
        start = self.read(name, {}).reshape(got.shape) if is_narrow else poison(dtype, self.turn)
        return np.asarray(bits_of(got) == bits_of(start))

    def read(self, name: str, result: Buffers) -> Array:
        tensor = self.arrangement.tensor(name)
        return tensor.read(result[tensor.buffer] if tensor.buffer in result else self.contents[tensor.buffer])
