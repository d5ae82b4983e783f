"""A texture as engines are given it. Its content has each channel as the scalar that a shader would load."""

import math
from functools import cached_property
from itertools import accumulate

from msgspec import Struct

from gpureport.numerics.dtypes import Array
from gpureport.numerics.textures.formats import Format

Extent = tuple[int, int, int]  # the width, the height, and the depth or the count of layers or samples
SAMPLES = 4  # the only count for a multisampled texture that WebGPU has


class Texture(Struct, frozen=True, dict=True):
    """Its content is one mip level after another, each by layer, then by row."""

    format: Format
    dimensions: int
    size: Extent
    mips: int = 1
    is_multisampled: bool = False
    is_storage: bool = False  # in some pass

    def extent(self, level: int) -> Extent:
        width, height, depth = (max(1, each >> level) for each in self.size)
        return width, height, depth if self.dimensions == 3 else self.size[2]

    @property
    def stride(self) -> int:
        """From one texel to the next in its content, in bytes."""
        return self.format.channels * self.format.dtype.itemsize

    @cached_property
    def starts(self) -> list[int]:
        """In texels: where each level starts, and where the last ends."""
        return [0, *accumulate(math.prod(self.extent(level)) for level in range(self.mips))]

    def level_of(self, content: Array, level: int) -> Array:
        """A view by layer, row, column and channel."""
        part = content[self.starts[level] * self.stride : self.starts[level + 1] * self.stride]
        return part.view(self.format.dtype).reshape(*self.extent(level)[::-1], self.format.channels)


class TextureView(Struct, frozen=True):
    texture: Texture
    levels: range
    layers: range  # all of the depth, in three dimensions, and all of the samples

    @property
    def extent(self) -> Extent:
        """Of its first level."""
        width, height, depth = self.texture.extent(self.levels.start)
        return width, height, depth if self.texture.dimensions == 3 else len(self.layers)

    @property
    def span(self) -> tuple[int, int]:
        """The offset and the size of its first level in the texture's content."""
        (width, height, depth), texture = self.extent, self.texture
        start = texture.starts[self.levels.start] + self.layers.start * height * width
        return start * texture.stride, width * height * depth * texture.stride

    @property
    def description(self) -> str:
        """Of all that the two ends of a copy have to agree in."""
        sizes = self.extent[: 3 if self.extent[2] > 1 else self.texture.dimensions]
        return f"{self.texture.dimensions}D {self.texture.format} of {' x '.join(map(str, sizes))}"
