"""A logical array at its place in a buffer."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from msgspec import Struct

from gpureport.config.names import buffer_of
from gpureport.engines.interface import Window
from gpureport.numerics.blocks import each_block
from gpureport.numerics.dtypes import Array, DType, decoded, encoded, is_bf16, stored_as
from gpureport.numerics.views import View, contiguous
from gpureport.plan.buffers.regions import Region
from gpureport.wgsl.types import DataType, round_up, runtime_array

# NaN shows through any arithmetic, but `max` and `min` may swallow it, so runs take turns with large numbers.
_POISONS = {
    2: (0x7DAD, 0x7B5D, 0xFB5D),
    4: (0x7FC0DEAD, 0x7149DEAD, 0xF149DEAD),
    8: (0x7FF8DEAD7FC0DEAD, 0x4629DEAD7149DEAD, 0xC629DEADF149DEAD),
}
_BF16_POISONS = (0x7FDE, 0x72AD, 0xF2AD)
_INTEGER_POISONS = (0x5EADBEEF5EADBE6F, 0xDEADBEEFDEADBEEF, 0x0101010100010101)


def poison(dtype: DType, turn: int) -> Array:
    if is_bf16(dtype):
        return decoded(np.array(_BF16_POISONS[turn % len(_BF16_POISONS)]), dtype)
    patterns = _POISONS[dtype.itemsize] if dtype.kind == "f" else _INTEGER_POISONS
    return np.array(patterns[turn % len(patterns)], np.uint64).astype(f"<u{dtype.itemsize}").view(dtype)


def filler(dtype: DType, count: int, salt: int, sign: int = 1) -> Array:
    """For gaps and guard zones: finite, so that a stray read times zero is harmless, and different in each buffer."""
    cycle = (5 + (np.arange(11) + 3 * salt) % 11) * (1 if dtype.kind == "u" else sign)
    return np.tile(encoded(cycle.astype(dtype), dtype), count // 11 + 1)[:count]


class Tensor(Struct, frozen=True, eq=False, dict=True):
    name: str  # the buffer's, with the field's after a dot
    region: Region
    dtype: DType
    view: View

    def __post_init__(self) -> None:
        if not self.region.grows and self.view.span > self.capacity:
            raise ValueError(f"it has {self.view.span:,} elements, but the shader's type holds {self.capacity:,}")

    @property
    def buffer(self) -> str:
        return buffer_of(self.name)

    @property
    def window(self) -> Window:
        """From its first byte to its last."""
        region = self.region
        reach = sum((count - 1) * stride for count, stride in zip(region.shape, region.strides, strict=True))
        return Window(self.buffer, region.offset, None if region.grows else reach + region.dtype.itemsize)

    @cached_property
    def itemsize(self) -> int:
        return stored_as(self.dtype).itemsize

    @cached_property
    def records(self) -> int:
        return max(1, -(-self.view.span * self.itemsize // self.region.payload_bytes)) if self.region.grows else 1

    @cached_property
    def capacity(self) -> int:
        return self.records * self.region.payload_bytes // self.itemsize

    @cached_property
    def gaps(self) -> Array | None:
        """A mask of the elements that are not the view's. The rest of a last word or vector is nobody's, and free."""
        extent = self.view.span if self.region.grows else self.capacity
        if extent == self.view.size and not self.view.may_overlap:
            return None
        mask = np.arange(self.capacity) < extent
        self.view.of(mask)[...] = False
        return mask

    def fills(self, size_bytes: int) -> bool:
        """Whether a buffer of this size is its elements in their own order, and nothing else."""
        view, region = self.view, self.region
        is_dense = region.grows and region.payload_bytes == region.strides[0]
        return is_dense and view.size * self.itemsize == size_bytes and view == contiguous(view.shape)

    def image_of(self, array: Array) -> Array:
        """For one that fills its buffer. It shares the array's memory where it can."""
        return np.ascontiguousarray(encoded(array, self.dtype), stored_as(self.dtype)).reshape(-1).view(np.uint8)

    def flat(self, image: Array) -> Array:
        payload = np.ascontiguousarray(self.region.of(image, self.records)).reshape(-1).view(np.uint8)
        return payload[: self.capacity * self.itemsize].view(stored_as(self.dtype))

    def read(self, image: Array) -> Array:
        return decoded(self.view.of(self.flat(image)), self.dtype)

    def write(self, image: Array, array: Array, salt: int = 0) -> None:
        self._store(image, encoded(array, self.dtype), salt)

    def _store(self, image: Array, array: Array, salt: int = 0) -> None:
        target = self.region.of(image, self.records)
        payload = target.reshape(-1).view(np.uint8) if target.flags.c_contiguous else np.zeros(target.nbytes, np.uint8)
        flat = payload[: self.capacity * self.itemsize].view(stored_as(self.dtype))
        if self.gaps is not None:
            flat[self.gaps] = filler(self.dtype, self.capacity, salt)[self.gaps]
        each_block(_assign, self.view.of(flat), array)
        if not target.flags.c_contiguous:
            target[...] = payload.view(target.dtype).reshape(target.shape)

    def bytes_of(self, chosen: Array, size_bytes: int) -> Array:
        """Flags for the bytes of its buffer that hold the chosen elements."""
        without, marked = np.zeros((2, size_bytes), np.uint8)
        ones = np.full(self.itemsize, 0xFF, np.uint8).view(f"<u{self.itemsize}")
        for image, flags in ((without, False), (marked, chosen)):
            self._store(
                image,
                (np.broadcast_to(flags, self.view.shape) * ones).view(stored_as(self.dtype)).reshape(self.view.shape),
            )
        return np.asarray(without != marked)


def _assign(target: Array, array: Array) -> None:
    target[...] = array


def buffer_bytes(type_: DataType, tensors: Sequence[Tensor]) -> int:
    tail = runtime_array(type_)
    records = max((tensor.records for tensor in tensors), default=1)
    return round_up(max(type_.size, tail.offset + records * tail.type.size if tail else 0), 4)
