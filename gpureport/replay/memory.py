"""The program's buffers and textures as they stand in a replay, and all that changes them other than a dispatch.

Buffers are on the adapter. A texture's texels are there too, until something needs them that it cannot do.
"""

import itertools
from collections.abc import Iterable

import numpy as np

from gpureport.engines.interface import Clear, Copy, Engine, Extent, Texture, TextureView, Window
from gpureport.engines.webgpu.engine import WebGpuEngine
from gpureport.engines.webgpu.resident import Resident, RowsEnd, TexelEnd
from gpureport.numerics.dtypes import Array
from gpureport.recording import records
from gpureport.recording.dispatches import View, format_for, is_compressed
from gpureport.recording.reading import DamageError, Recording
from gpureport.recording.steps import Step, plane_format, view_of
from gpureport.wgsl.types import round_up

MAX_RESOURCE_BYTES = 8 << 30
_STORAGE_BINDING = 8
_ROW_ALIGNMENT = 256


class Memory:
    """A buffer's name is its id. Its methods raise DamageError for work that a device would have refused."""

    def __init__(self, recording: Recording, engine: Engine) -> None:
        self._recording, self._engine = recording, engine
        self.resident = Resident(engine) if isinstance(engine, WebGpuEngine) else None
        self.sizes: dict[str, int] = {}
        self.textures: dict[str, Texture] = {}
        self.versions: dict[str, int] = {}  # each differs whenever the contents may
        self.unknown: set[str] = set()  # those that may not hold what they did in the program
        self._on_host: dict[str, Array] = {}
        self._opaque: set[str] = set()  # textures whose bytes are not their texels here
        self._recast_at: dict[str, int] = {}  # the version of its texture that a view in another format has
        self._clock = itertools.count(1)

    def add_buffer(self, name: str, size: int) -> None:
        if size > MAX_RESOURCE_BYTES:
            raise DamageError(f"it uses a buffer over the limit of {MAX_RESOURCE_BYTES >> 30} GiB")
        self.sizes[name] = size
        if self.resident and size <= self._engine.adapter.max_buffer_size:
            self.resident.add_buffer(name, size)
        else:
            self._on_host[name] = np.zeros(round_up(size, 4), np.uint8)

    def window(self, id_: int | None, offset: int, size: int) -> Window:
        if (name := str(id_)) not in self.sizes:
            self.add_buffer(name, self._recording.get(records.Buffer, id_).size)
        if offset + size > round_up(self.sizes[name], 4):
            raise DamageError(f"it uses {size:,} bytes at {offset:,} of a buffer of {self.sizes[name]:,}")
        return Window(name, offset, size)

    def plane(self, id_: int | None, format_name: str) -> str | None:
        """The name of a texture as seen in this format. None if gpureport does not know the format."""
        record, format_ = self._recording.get(records.Texture, id_), format_for(format_name)
        if not format_:
            return None
        if (name := f"{id_} {format_name}") not in self.textures:
            size = (*record.size[:2], record.samples) if record.samples > 1 else record.size
            is_storage = bool(record.usage & _STORAGE_BINDING) and not format_.is_depth
            texture = Texture(format_, int(record.dimension[0]), size, record.levels, record.samples > 1, is_storage)
            if 0 in size or not record.levels or texture.starts[-1] * texture.stride > MAX_RESOURCE_BYTES:
                raise DamageError(f"it uses a texture that is empty, or over {MAX_RESOURCE_BYTES >> 30} GiB")
            self.textures[name] = texture
            if is_compressed(format_name) or format_name == "depth24plus":
                self._opaque.add(name)
        return name

    def view(self, id_: int, view: View) -> tuple[str, TextureView] | None:
        if not (name := self.plane(id_, view.format)):
            return None
        texture, levels = self.textures[name], range(view.level, view.level + view.levels)
        is_whole = texture.dimensions == 3 or texture.is_multisampled
        layers = range(texture.size[2]) if is_whole else range(view.layer, view.layer + view.size[2])
        if not (levels and layers) or levels.stop > texture.mips or layers.stop > texture.size[2]:
            raise DamageError("it uses a view that lies outside its texture")
        return name, TextureView(texture, levels, layers)

    def _own_plane(self, name: str) -> str:
        """That in the texture's own format, where a view differs from it in being sRGB or not."""
        id_, format_name = name.split()
        own = self._recording.get(records.Texture, int(id_)).format
        is_recast = own.removesuffix("-srgb") == format_name.removesuffix("-srgb") and name not in self._opaque
        return (is_recast and self.plane(int(id_), own)) or name

    def refresh(self, name: str) -> None:
        """Before a view is read."""
        own = self._own_plane(name)
        if own != name and self._recast_at.get(name) != self.versions.get(own, 0):
            self._recast(own, name)

    def _recast(self, source: str, target: str) -> None:
        before, after = self.textures[source].format, self.textures[target].format
        texels = after.decoded(before.encoded(self.texels(source).view(before.dtype).reshape(-1, before.channels)))
        self.write(Window(target), np.ascontiguousarray(texels).reshape(-1).view(np.uint8))
        self._set_known(target, source not in self.unknown)
        self._recast_at |= {source: self.versions[target], target: self.versions.get(source, 0)}

    def bring(self, name: str) -> bool:
        """Whether it is on the adapter now."""
        if not self.resident or name in self.resident or name not in self.textures:
            return bool(self.resident and name in self.resident)
        self.resident.add_texture(name, self.textures[name], self._on_host.get(name))
        return True

    def texels(self, name: str) -> Array:
        if name not in self._on_host:
            texture = self.textures[name]
            if self.resident and name in self.resident and name in self.versions:
                self._on_host[name] = self.resident.read_texture(name)
            else:
                self._on_host[name] = np.zeros(texture.starts[-1] * texture.stride, np.uint8)
        return self._on_host[name]

    def read(self, window: Window) -> Array:
        if window.buffer in self.textures:
            return window.of(self.texels(window.buffer)).copy()
        if self.resident and window.buffer in self.resident:
            return self.resident.read(window)
        return window.of(self._on_host[window.buffer]).copy()

    def write(self, window: Window, content: Array) -> None:
        name = window.buffer
        if name in self.textures:
            window.of(self.texels(name))[:] = content
            self._changed_on_host(name)
            return
        self.versions[name] = next(self._clock)
        if not (self.resident and name in self.resident):
            window.of(self._on_host[name])[:] = content
        elif window.offset % 4 or len(content) % 4:
            start = window.offset & ~3
            whole = self.resident.read(Window(name, start, round_up(window.offset + len(content), 4) - start))
            whole[window.offset - start :][: len(content)] = content
            self.resident.write(name, start, whole)
        elif len(content):
            self.resident.write(name, window.offset, content)

    def _changed_on_host(self, name: str) -> None:
        self.versions[name] = next(self._clock)
        if self.resident:
            self.resident.drop(name)

    def changed_on_adapter(self, names: Iterable[str]) -> None:
        for name in names:
            self.versions[name] = next(self._clock)
            self._on_host.pop(name, None)

    def transfer(self, command: Copy | Clear) -> None:
        source, target = command.source if isinstance(command, Copy) else None, command.target
        ends = (target, source) if source else (target,)
        is_plain = all(self.bring(end.buffer) and not (end.offset | (end.size or 0)) % 4 for end in ends)
        if self.resident and is_plain and not (source and source.buffer == target.buffer):
            if target.size:
                self.resident.record(command)
            self.changed_on_adapter([target.buffer])
        else:
            self.write(target, self.read(source) if source else np.zeros(target.size or 0, np.uint8))
        self._settle(target, is_known=not (source and source.buffer in self.unknown))

    def _settle(self, written: Window, is_known: bool = True) -> None:
        if not is_known:
            self.unknown.add(written.buffer)
        elif (written.size or 0) >= self.sizes[written.buffer]:
            self.unknown.discard(written.buffer)

    def _set_known(self, name: str, is_known: bool) -> None:
        if is_known:
            self.unknown.discard(name)
        else:
            self.unknown.add(name)

    def apply(self, step: Step) -> None:
        """What a draw leaves is unknown until the recorder's snapshot of it."""
        match step:
            case records.Write():
                self._settle(self._upload(step.buffer, step.offset, step.data))
            case records.Copy():
                source = self.window(step.source, step.source_offset, step.size)
                self.transfer(Copy(source, self.window(step.target, step.target_offset, step.size)))
            case records.Clear():
                self.transfer(Clear(self.window(step.buffer, step.offset, step.size)))
            case records.WriteTexture():
                self._write_texture(step)
            case records.CopyTexture():
                self._copy_texture(step)
            case records.Snapshot():
                self._restore(step)
            case records.Draw():
                self.unknown.update(filter(None, map(self._name_of, step.writes)))
            case records.Destroy():
                planes = (name for name in {*self.textures, *self.unknown} if name.startswith(f"{step.id} "))
                for name in [str(step.id), *planes]:
                    self.drop(name)

    def _name_of(self, id_: int) -> str | None:
        """None for a canvas's texture, of which each frame has a new one."""
        if isinstance(record := self._recording.get(records.Object, id_), records.Texture):
            return None if record.is_foreign else f"{id_} {plane_format(record.format, 'all')}"
        return str(id_)

    def drop(self, name: str) -> None:
        for table in (self.sizes, self.textures, self.versions, self._on_host, self._recast_at):
            table.pop(name, None)
        self.unknown.discard(name)
        self._opaque.discard(name)
        if self.resident:
            self.resident.drop(name)

    def _upload(self, buffer: int | None, offset: int, data: int) -> Window:
        whole = self.window(buffer, offset, self._recording.get(records.Bytes, data).bytes)
        for piece in self._recording.pieces(data):
            self.write(Window(whole.buffer, offset, len(piece)), np.frombuffer(piece, np.uint8))
            offset += len(piece)
        return whole

    def _restore(self, snapshot: records.Snapshot) -> None:
        contents = self._recording.contents_of(snapshot)
        if snapshot.view is None:
            name = self.window(snapshot.buffer, snapshot.offset, 0).buffer
            if contents and contents.data is not None:
                self._upload(snapshot.buffer, snapshot.offset, contents.data)
        else:
            record = self._recording.get(records.View, snapshot.view)
            seen = view_of(record, self._recording.get(records.Texture, record.texture))
            if not (found := self.view(record.texture, seen)):
                return
            self.refresh(name := found[0])
            if contents and contents.data is not None:
                self._restore_texels(name, found[1], contents)
        self._set_known(name, bool(contents and contents.data is not None))
        if name in self.textures and (own := self._own_plane(name)) != name:
            self._recast(name, own)

    def _restore_texels(self, name: str, view: TextureView, contents: records.Contents) -> None:
        texture, data = view.texture, self._recording.data(contents.data)
        levels = [texture.level_of(self.texels(name), level) for level in view.levels]
        levels = [level[view.layers.start : view.layers.stop] for level in levels]
        width, channels = 4 if contents.is_packed else contents.words, texture.format.channels
        count = sum(level.size for level in levels) // channels
        if len(data) != count * (4 if contents.is_packed else 4 * width) or width < channels:
            raise DamageError("a snapshot's contents do not fit its view")
        values = np.frombuffer(data, np.uint8) / 255 if contents.is_packed else np.frombuffer(data, levels[0].dtype)
        for level in levels:
            used = level.size // channels * width
            level[...], values = values[:used].reshape(*level.shape[:3], width)[..., :channels], values[used:]
        self._changed_on_host(name)

    # Copies of texels. The adapter makes those whose textures it has, and NumPy the rest.

    def _texel_end(self, end: records.End, size: Extent) -> TexelEnd | None:
        """None where a replay cannot tell what the bytes stand for."""
        format_name = plane_format(self._recording.get(records.Texture, end.texture).format, end.aspect)
        if not (name := self.plane(end.texture, format_name)) or is_compressed(format_name):
            return None
        texture = self.textures[name]
        extent = texture.extent(end.level) if end.level < texture.mips else (0, 0, 0)
        if any(start + count > side for start, count, side in zip(end.origin, size, extent, strict=True)):
            raise DamageError("it copies texels that lie outside their texture")
        return name, end.level, end.origin

    def _box(self, end: TexelEnd, size: Extent) -> Array:
        name, level, (x, y, z) = end
        width, height, depth = size
        texture = self.textures[name]
        depth = texture.size[2] if texture.is_multisampled else depth
        return texture.level_of(self.texels(name), level)[z : z + depth, y : y + height, x : x + width]

    def _can_copy(self, name: str) -> bool:
        if not (texture := self.textures.get(name)):
            return self.bring(name)
        return bool(self.resident and name in self.resident) and not (
            texture.format.is_depth or texture.is_multisampled
        )

    def _fill_box(self, end: TexelEnd, size: Extent, rows: Array) -> None:
        format_ = self.textures[end[0]].format
        box = self._box(end, size)
        box[...] = format_.decoded(rows.reshape(-1, format_.texel_bytes)).reshape(box.shape)
        self._changed_on_host(end[0])

    def _lose(self, end: records.End) -> None:
        if end.texture is None:
            self.unknown.add(self.window(end.buffer, 0, 0).buffer)
        elif name := self.plane(end.texture, self._recording.get(records.Texture, end.texture).format):
            self.unknown.add(name)

    def _write_texture(self, step: records.WriteTexture) -> None:
        if 0 in step.size:
            return
        if not (to := self._texel_end(step.to, step.size)) or to[0] in self._opaque:
            self._lose(step.to)
            return
        data = np.frombuffer(self._recording.data(step.data), np.uint8)
        layout = _Rows(self.textures[to[0]], step.size, step.bytes_per_row, step.rows_per_image)
        rows = layout.of(data)
        if self.resident and self._can_copy(to[0]):
            self.resident.write_texels(to, data, layout.pitch, layout.height, step.size)
            self.changed_on_adapter([to[0]])
        else:
            self._fill_box(to, step.size, rows)

    def _copy_texture(self, step: records.CopyTexture) -> None:
        size, ends = step.size, (step.source, step.target)
        if 0 in size:
            return
        found = [self._texel_end(end, size) for end in ends if end.texture is not None]
        texels = [end for end in found if end]
        if not found or len(texels) < len(found) or (len(found) == 1 and texels[0][0] in self._opaque):
            self._lose(step.target)
            return
        source: TexelEnd | RowsEnd = texels[0]
        target: TexelEnd | RowsEnd = texels[-1]
        texture, is_aligned = self.textures[texels[0][0]], True
        if len(texels) == 1:
            end = step.source if step.source.texture is None else step.target
            layout = _Rows(texture, size, end.bytes_per_row, end.rows_per_image)
            window = self.window(end.buffer, end.offset, layout.size_bytes)
            rows = window.buffer, end.offset, layout.pitch, layout.height
            source, target = (rows, target) if end is step.source else (source, rows)
            is_aligned = not (layout.pitch % _ROW_ALIGNMENT or end.offset % max(texture.format.texel_bytes, 4))
        if source[0] in self.unknown:
            self.unknown.add(target[0])
        if self.resident and is_aligned and self._can_copy(source[0]) and self._can_copy(target[0]):
            self.resident.copy_texels(source, target, size)
            self.changed_on_adapter([target[0]])
        elif len(source) == 4:
            self._fill_box(texels[0], size, layout.of(self.read(window)))
        elif len(target) == 4:
            content = self.read(window)
            layout.of(content)[...] = texture.format.encoded(self._box(source, size)).reshape(*size[:0:-1], -1)
            self.write(window, content)
        elif texture.format == self.textures[target[0]].format:
            self._box(target, size)[...] = self._box(source, size)
            self._changed_on_host(target[0])
        else:
            self._fill_box(target, size, texture.format.encoded(self._box(source, size)))


class _Rows:
    """How texels lie among bytes."""

    def __init__(self, texture: Texture, size: Extent, pitch: int | None, height: int | None) -> None:
        self._shape = size[2], size[1], size[0] * texture.format.texel_bytes
        self.pitch, self.height = pitch or round_up(self._shape[2], _ROW_ALIGNMENT), height or size[1]
        self.size_bytes = ((size[2] - 1) * self.height + size[1] - 1) * self.pitch + self._shape[2]

    def of(self, content: Array) -> Array:
        if len(content) < self.size_bytes or self.pitch < self._shape[2] or self.height < self._shape[1]:
            raise DamageError("its data is too short for its texels")
        return np.ndarray(self._shape, np.uint8, content, 0, (self.pitch * self.height, self.pitch, 1))
