"""A logical array at its place in a buffer."""

from functools import cache, cached_property, lru_cache

import numpy as np

from gpureport.config.names import buffer_of
from gpureport.engines.interface import Window
from gpureport.numerics.blocks import each_block
from gpureport.numerics.dtypes import BF16, Array, DType, decoded, encoded, is_bf16, stored_as
from gpureport.numerics.views import View, row_major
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
    return _poison(dtype, is_bf16(dtype), turn)


@cache
def _poison(dtype: DType, is_brain_float: bool, turn: int) -> Array:
    if is_brain_float:
        return decoded(np.array(_BF16_POISONS[turn % len(_BF16_POISONS)]), BF16)
    patterns = _POISONS[dtype.itemsize] if dtype.kind == "f" else _INTEGER_POISONS
    return np.array(patterns[turn % len(patterns)], np.uint64).astype(f"<u{dtype.itemsize}").view(dtype)


def filler(dtype: DType, count: int, salt: int, sign: int = 1) -> Array:
    """For gaps and guard zones: finite, so that a stray read times zero is harmless, and different in each buffer."""
    cycle = (5 + (np.arange(11) + 3 * salt) % 11) * (1 if dtype.kind == "u" else sign)
    return np.tile(encoded(cycle.astype(dtype), dtype), count // 11 + 1)[:count]


class Tensor:
    def __init__(self, name: str, region: Region, dtype: DType, view: View) -> None:
        """`name` is the buffer's, with the field's after a dot."""
        self.name, self.buffer, self.region, self.dtype, self.view = name, buffer_of(name), region, dtype, view
        self._stored_as, span, payload_bytes = stored_as(dtype), view.span, region.payload_bytes
        self.itemsize = self._stored_as.itemsize
        self.records = max(1, -(-span * self.itemsize // payload_bytes)) if region.grows else 1
        self.capacity = self.records * payload_bytes // self.itemsize
        if not region.grows and span > self.capacity:
            raise ValueError(f"it has {span:,} elements, but the shader's type holds {self.capacity:,}")
        self._extent = span if region.grows else self.capacity
        # Its elements follow each other in their own order.
        self._is_plain = region.is_dense and self._extent == view.size and view == row_major(view.shape)

    @property
    def window(self) -> Window:
        """From its first byte to its last."""
        region = self.region
        reach = sum((count - 1) * stride for count, stride in zip(region.shape, region.strides, strict=True))
        return Window(self.buffer, region.offset, None if region.grows else reach + region.dtype.itemsize)

    @cached_property
    def gaps(self) -> Array | None:
        """A mask of the elements that are not the view's. The rest of a last word or vector is nobody's, and free."""
        if self._is_plain or (self._extent == self.view.size and not self.view.may_overlap):
            return None
        mask = np.arange(self.capacity) < self._extent
        self.view.of(mask)[...] = False
        return mask

    def fills(self, size_bytes: int) -> bool:
        """Whether a buffer of this size is its elements in their own order, and nothing else."""
        return self._is_plain and self.view.size * self.itemsize == size_bytes

    def content_of(self, array: Array) -> Array:
        """For one that fills its buffer. It shares the array's memory where it can."""
        return np.ascontiguousarray(encoded(array, self.dtype), self._stored_as).reshape(-1).view(np.uint8)

    def flat(self, content: Array) -> Array:
        payload = np.ascontiguousarray(self.region.of(content, self.records)).reshape(-1).view(np.uint8)
        return payload[: self.capacity * self.itemsize].view(self._stored_as)

    def read(self, content: Array) -> Array:
        return decoded(self._in(content) if self._is_plain else self.view.of(self.flat(content)), self.dtype)

    def _in(self, content: Array) -> Array:
        return np.ndarray(self.view.shape, self._stored_as, content, self.region.offset)

    def write(self, content: Array, array: Array, salt: int = 0) -> None:
        self._store(content, encoded(array, self.dtype), salt)

    def _store(self, content: Array, array: Array, salt: int = 0) -> None:
        if self._is_plain:
            each_block(_assign, self._in(content), array)
            return
        target = self.region.of(content, self.records)
        payload = target.reshape(-1).view(np.uint8) if target.flags.c_contiguous else np.zeros(target.nbytes, np.uint8)
        flat = payload[: self.capacity * self.itemsize].view(self._stored_as)
        if self.gaps is not None:
            flat[self.gaps] = filler(self.dtype, self.capacity, salt)[self.gaps]
        each_block(_assign, self.view.of(flat), array)
        if not target.flags.c_contiguous:
            target[...] = payload.view(target.dtype).reshape(target.shape)

    def bytes_of(self, chosen: Array, size_bytes: int) -> Array:
        """Flags for the bytes of its buffer that hold the chosen elements."""
        without, marked = np.zeros((2, size_bytes), np.uint8)
        ones = np.full(self.itemsize, 0xFF, np.uint8).view(f"<u{self.itemsize}")
        for content, flags in ((without, False), (marked, chosen)):
            self._store(
                content,
                (np.broadcast_to(flags, self.view.shape) * ones).view(self._stored_as).reshape(self.view.shape),
            )
        return np.asarray(without != marked)


def _assign(target: Array, array: Array) -> None:
    target[...] = array


@lru_cache(1024)
def buffer_bytes(type_: DataType, records: int = 1) -> int:
    """With so many elements in its runtime-sized array."""
    tail = runtime_array(type_)
    return round_up(max(type_.size, tail.offset + records * tail.type.size if tail else 0), 4)
