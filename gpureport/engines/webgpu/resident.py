"""Buffers and textures that stay on the adapter, and commands on them that are submitted many at a time."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gpureport.engines.interface import Clear, Command, Copy, Extent, Job, Texture, Window
from gpureport.engines.webgpu.device import PIECE_BYTES, Recorder
from gpureport.engines.webgpu.engine import WebGpuEngine
from gpureport.engines.webgpu.textures import DeviceTexture
from gpureport.numerics.dtypes import Array
from gpureport.wgsl.types import round_up

_STAGED_BYTES = 1 << 20
_UPLOADS = "gpureport_uploads"
TexelEnd = tuple[str, int, Extent]  # a texture, a level and an origin
RowsEnd = tuple[str, int, int, int]  # a buffer, an offset, the bytes of a row and the rows of an image


class Resident:
    """Offsets and sizes are multiples of four, except to read."""

    def __init__(self, engine: WebGpuEngine) -> None:
        self._engine, self._device = engine, engine.device.handle
        self._slots: dict[str, Any] = {}
        self._encoder: Any = None
        self._recorder: Recorder | None = None
        self._uploads = bytearray()
        self._presets: list[tuple[Window, Array]] = []
        self._dropped: list[Any] = []
        self.add_buffer(_UPLOADS, _STAGED_BYTES)

    def __contains__(self, name: str) -> bool:
        return name in self._slots

    def add_buffer(self, name: str, size: int) -> None:
        usage = "STORAGE|UNIFORM|INDIRECT|COPY_SRC|COPY_DST"
        self._slots[name] = self._device.create_buffer(size=round_up(max(size, 4), 4), usage=usage), 0, size

    def add_texture(self, name: str, texture: Texture, content: Array | None) -> None:
        self._slots[name] = DeviceTexture(self._device, texture, content)

    def drop(self, name: str) -> None:
        if slot := self._slots.pop(name, None):
            self._dropped.append(slot.handle if isinstance(slot, DeviceTexture) else slot[0])

    def close(self) -> None:
        for name in list(self._slots):
            self.drop(name)
        self._uploads, self._presets, self._recorder = bytearray(), [], None
        self.submit()

    def _recording(self) -> Recorder:
        if not self._recorder:
            self._encoder = self._device.create_command_encoder()
            self._recorder = self._engine.device.recorder(self._encoder)
        return self._recorder

    def record(self, command: Command, immediates: Mapping[str, Array] | None = None) -> None:
        job = Job(immediates or {}, [command])
        pipelines = () if isinstance(command, Copy | Clear) else self._engine.pipelines(job)
        self._recording().record((job, pipelines), self._slots)

    def write(self, name: str, offset: int, content: Array) -> None:
        """A small one becomes a copy among the other commands, so that it needs no submit of its own."""
        if len(self._uploads) + len(content) > _STAGED_BYTES:
            self.submit()
        if len(content) <= _STAGED_BYTES:
            self.record(Copy(Window(_UPLOADS, len(self._uploads), len(content)), Window(name, offset, len(content))))
            self._uploads += content.data
            return
        for start in range(0, len(content), PIECE_BYTES):
            self._device.queue.write_buffer(self._slots[name][0], offset + start, content[start : start + PIECE_BYTES])
            self._device.queue.on_submitted_work_done_sync()
            self._device.queue.submit([])

    def preset(self, window: Window, opening: Array) -> None:
        """Fills it with these bytes and then zeros, with no command. The windows rise through one buffer."""
        self._presets.append((window, opening))

    def write_texels(self, to: TexelEnd, rows: Array, pitch: int, height: int, size: Extent) -> None:
        self.submit()
        self._device.queue.write_texture(self._end(to), rows, {"bytes_per_row": pitch, "rows_per_image": height}, size)

    def copy_texels(self, source: TexelEnd | RowsEnd, target: TexelEnd | RowsEnd, size: Extent) -> None:
        self._recording().end_pass()
        origin, goal = ("texture" if len(end) == 3 else "buffer" for end in (source, target))
        getattr(self._encoder, f"copy_{origin}_to_{goal}")(self._end(source), self._end(target), size)

    def _end(self, end: TexelEnd | RowsEnd) -> dict[str, Any]:
        if len(end) == 3:
            return {"texture": self._slots[end[0]].handle, "mip_level": end[1], "origin": end[2]}
        return {"buffer": self._slots[end[0]][0], "offset": end[1], "bytes_per_row": end[2], "rows_per_image": end[3]}

    def submit(self) -> None:
        queue = self._device.queue
        if self._uploads:
            queue.write_buffer(self._slots[_UPLOADS][0], 0, self._uploads)
        if self._presets:
            first, last = self._presets[0][0], self._presets[-1][0]
            content = np.zeros(last.offset + (last.size or 0) - first.offset, np.uint8)
            for window, opening in self._presets:
                content[window.offset - first.offset :][: len(opening)] = opening
            queue.write_buffer(self._slots[first.buffer][0], first.offset, content)
        if self._recorder:
            self._recorder.end_pass()
            queue.submit([self._encoder.finish()])
        elif self._presets or self._dropped:
            queue.submit([])
        for handle in self._dropped:
            handle.destroy()  # cached bind groups would keep its memory
        self._uploads, self._presets, self._dropped, self._recorder = bytearray(), [], [], None

    def wait(self) -> None:
        self.read(Window(_UPLOADS, 0, 4))

    def read(self, window: Window) -> Array:
        buffer, _, total = self._slots[window.buffer]
        start, size = window.offset & ~3, window.size_in(total)
        content = np.empty(round_up(window.offset + size, 4) - start, np.uint8)
        for at in range(0, len(content), 4 * PIECE_BYTES):
            piece = content[at : at + 4 * PIECE_BYTES]
            staging = self._device.create_buffer(size=len(piece), usage="MAP_READ|COPY_DST")
            self._recording().end_pass()
            self._encoder.copy_buffer_to_buffer(buffer, start + at, staging, 0, len(piece))
            self.submit()
            staging.map_sync("READ_NOSYNC")
            piece[:] = np.frombuffer(staging.read_mapped(copy=False), np.uint8)
            staging.destroy()
        return content[window.offset - start :][:size]

    def read_texture(self, name: str) -> Array:
        texture: DeviceTexture = self._slots[name]
        self._recording().end_pass()
        texture.stage(self._encoder)
        self.submit()
        return texture.read()
