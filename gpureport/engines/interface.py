"""Work goes into an engine, and buffers come out, or the reason why there are none."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from typing import ClassVar

from msgspec import Struct, field
from msgspec.structs import astuple

from gpureport.errors import ShaderError
from gpureport.numerics.dtypes import Array
from gpureport.numerics.textures.formats import Format
from gpureport.numerics.textures.sampling import Sampler
from gpureport.places import Place
from gpureport.records import replace
from gpureport.results.adapters import Adapter
from gpureport.results.kinds import Kind
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics.tree import Variable
from gpureport.wgsl.types import HandleType

Extent = tuple[int, int, int]  # the width, the height, and the depth or the count of layers or samples
SAMPLES = 4  # the only count for a multisampled texture that WebGPU has
Buffers = dict[str, Array]  # the bytes of each, by its name
Groups = tuple[int, int, int]
COUNTS_BYTES = 12  # of the three workgroup counts in a buffer
MAX_GROUPS_ON_AN_AXIS = 65535


class Texture(Struct, frozen=True, dict=True):
    """Its content is one mip level after another, by layer and row. A channel is the scalar that a shader loads."""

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


class Window(Struct, frozen=True):
    """Bytes of a buffer."""

    buffer: str
    offset: int = 0
    size: int | None = None  # None for all that follow, however many a run gives the buffer
    place: Place | None = None  # where the config asks for it
    texels: TextureView | None = None  # the one mip level that these bytes are, in a copy or a clear

    def size_in(self, total: int) -> int:
        return total - self.offset if self.size is None else self.size

    def of(self, content: Array) -> Array:
        """Along the last axis."""
        return content[..., self.offset : None if self.size is None else self.offset + self.size]

    def overlaps(self, other: "Window") -> bool:
        first, second = sorted((self, other), key=lambda window: window.offset)
        return self.buffer == other.buffer and (first.size is None or first.offset + first.size > second.offset)


class Dispatch(Struct, frozen=True):
    kernel: Kernel
    groups: Groups | Window  # or where they are read from. Counts there that are over the limit run nothing.
    buffers: Mapping[str, str]  # variable to buffer, or to texture
    windows: Mapping[str, Window] = field(default_factory=dict)  # for the variables that get only a part of theirs
    textures: Mapping[str, TextureView] = field(default_factory=dict)  # by variable
    samplers: Mapping[str, Sampler] = field(default_factory=dict)

    @property
    def filtering(self) -> frozenset[str]:
        """The samplers that mix texels, and the textures that they are used on."""
        if not self.samplers:
            return frozenset()
        mixing = {name for name, sampler in self.samplers.items() if sampler.mixes_texels}
        return frozenset(mixing | {each.texture.name for each in self.kernel.sampled if each.sampler.name in mixing})

    def window(self, variable: Variable) -> Window:
        return self.windows.get(variable.name) or Window(self.buffers[variable.name])

    def aliases_of(self, variable: Variable) -> list[Variable]:
        """The other variables that share bytes with it."""
        own = self.window(variable)
        beside = (each for each in self.kernel.buffers if self.buffers[each.name] == own.buffer)
        return [each for each in beside if each is not variable and self.window(each).overlaps(own)]


class Copy(Struct, frozen=True):
    source: Window
    target: Window  # of the same size, in another buffer. A buffer has a texture's texels in its format's own bytes.


class Clear(Struct, frozen=True):
    target: Window


Command = Dispatch | Copy | Clear


def dispatches_in(commands: Iterable[Command]) -> list[Dispatch]:
    return [command for command in commands if isinstance(command, Dispatch)]


def buffers_in(commands: Iterable[Command]) -> dict[str, bool]:
    """Each buffer that they use, and whether they can write it."""
    used: dict[str, bool] = {}
    for command in commands:
        if isinstance(command, Dispatch):
            uses = [(command.buffers[variable.name], variable.writable) for variable in command.kernel.resources]
            uses += [(command.groups.buffer, False)] if isinstance(command.groups, Window) else []
        else:
            uses = [(command.target.buffer, True)]
            uses += [(command.source.buffer, False)] if isinstance(command, Copy) else []
        for name, is_written in uses:
            used[name] = used.get(name, False) or is_written
    return used


def textures_in(commands: Iterable[Command]) -> dict[str, Texture]:
    textures: dict[str, Texture] = {}
    for command in commands:
        if isinstance(command, Dispatch):
            textures |= {command.buffers[variable]: view.texture for variable, view in command.textures.items()}
        else:
            textures |= {end.buffer: end.texels.texture for end in astuple(command) if end.texels}
    return textures


class Job(Struct, frozen=True):
    """Commands that run in order on buffers that start as `contents`."""

    contents: Mapping[str, Array]
    commands: Sequence[Command]
    subgroup_sizes: Sequence[int] = ()  # an engine that can choose its size takes one of these
    is_audited: bool = False  # the engine is to look for faults of its own, which takes longer
    can_wait: bool = True  # False where it is known that no workgroup waits for another

    @property
    def dispatches(self) -> list[Dispatch]:
        """To look at. What runs is `commands`."""
        return dispatches_in(self.commands)

    def with_dispatches(self, dispatches: Iterable[Dispatch]) -> "Job":
        """One in place of each of its own, between the same copies and clears."""
        new = iter(dispatches)
        return replace(self, commands=[next(new) if isinstance(each, Dispatch) else each for each in self.commands])


class Halt(Struct, frozen=True, kw_only=True):
    """Why a run did not get to its kernel's end, so that its buffers mean nothing."""

    kind: ClassVar[Kind]
    places: tuple[Place, ...] = ()  # of loops


class LoopsCut(Halt, frozen=True):
    kind = "driver"
    most_passes: int


class Outcome(Struct, frozen=True):
    buffers: Buffers  # those that the job could write
    halt: Halt | None = None


class RefusedError(ShaderError):
    """An engine does not compile a kernel. That may be for a gap in the engine, whether it knows so or not."""

    def __init__(self, cause: str, location: Place | None = None, detail: str = "", is_engines_fault: bool = False):
        super().__init__(cause, location, detail)
        self.is_engines_fault = is_engines_fault


class CompilerCrashError(RefusedError):
    """An engine's compiler ends the process over this kernel, and so cannot say whether it is valid."""


class Engine(ABC):
    adapter: Adapter
    features: frozenset[str]  # under the names that `requires` takes

    def lacking(self, texture: Texture, kind: HandleType | None, is_filtered: bool) -> str | None:
        """What it has not got for a texture of this sort, bound to a variable of this type."""
        return None

    def most_loop_passes(self) -> int | None:
        """After which it ends every loop, if it does. An audit tells whether that happened."""
        return None

    @abstractmethod
    def prepare(self, kernel: Kernel) -> None:
        """Compiles the kernel, or raises RefusedError."""

    @abstractmethod
    def execute(self, jobs: Sequence[Job]) -> Iterator[Outcome]:
        """Many small jobs at once cost little more than one."""

    @abstractmethod
    def subgroup_size(self, wanted: Sequence[int] = ()) -> int | None:
        """The one that it runs at, where it has subgroups. If it can choose, that is one of the wanted."""
