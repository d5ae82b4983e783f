"""Clocks for work on a device. Each does its work a given number of times, and returns the seconds that one took."""

import time
from collections.abc import Collection
from importlib import import_module
from typing import Any

import numpy as np

from gpureport.engines.webgpu.device import Device, Work
from gpureport.engines.webgpu.native import wgpu
from gpureport.engines.webgpu.textures import DeviceTexture
from gpureport.numerics.dtypes import Array

MAX_REPEATS = 256
_STAMP_BYTES = 8
_COPYABLE = wgpu.BufferUsage.COPY_SRC | wgpu.BufferUsage.COPY_DST
_READABLE = wgpu.BufferUsage.MAP_READ | wgpu.BufferUsage.COPY_DST


class KernelClock:
    """`restored` names the buffers that get their first contents back before each repeat, as in-place work needs."""

    def __init__(self, device: Device, work: Work, restored: Collection[str]) -> None:
        self._device, self._work, job = device, work, work[0]
        (self._slots,), _ = device.upload([work])
        handle = device.handle
        slots = {name: slot for name, slot in self._slots.items() if name in restored}
        self._originals = [(_original(handle, slot, job.contents[name]), slot) for name, slot in slots.items()]
        size_bytes = 2 * MAX_REPEATS * _STAMP_BYTES
        self._resolved = handle.create_buffer(size=size_bytes, usage=wgpu.BufferUsage.QUERY_RESOLVE | _COPYABLE)
        self._staging = handle.create_buffer(size=size_bytes, usage=_READABLE)
        self._queries = None
        if "timestamps" in device.features:
            self._queries = handle.create_query_set(type="timestamp", count=2 * MAX_REPEATS)
            # A tick is not a nanosecond on AMD and Intel, and wgpu-py 0.33 has no public way to ask.
            native = import_module("wgpu.backends.wgpu_native._ffi").lib
            self._tick_s = 1e-9 * float(native.wgpuQueueGetTimestampPeriod(handle.queue._internal))

    def on_device(self, repeats: int) -> float:
        """By timestamp queries, or by the host's clock where the adapter has none that work."""
        wall_s, stamps = self._submit(repeats)
        ticks = stamps[1::2] - stamps[::2]
        return (float(ticks.sum()) * self._tick_s if self._queries and (ticks > 0).all() else wall_s) / repeats

    def round_trip(self, repeats: int) -> float:
        """From submitting the work to knowing on the host that it is done."""
        return sum(self._submit(1)[0] for _ in range(repeats)) / repeats

    def _submit(self, repeats: int) -> tuple[float, Array]:
        encoder = self._device.handle.create_command_encoder()
        # A copy cannot be inside a pass, and so stays outside the timestamps.
        passes = [1] * repeats if self._originals else [repeats]
        for number, count in enumerate(passes):
            for original, slot in self._originals:
                _restore(encoder, original, slot)
            self._record(encoder, number, count)
        size_bytes = 2 * len(passes) * _STAMP_BYTES
        if self._queries:
            encoder.resolve_query_set(self._queries, 0, 2 * len(passes), self._resolved, 0)
        encoder.copy_buffer_to_buffer(self._resolved, 0, self._staging, 0, size_bytes)
        wall_s = _submit_and_map(self._device, encoder, self._staging)
        stamps = np.frombuffer(self._staging.read_mapped(0, size_bytes), np.int64)
        self._staging.unmap()
        return wall_s, stamps

    def _record(self, encoder: Any, number: int, repeats: int) -> None:
        recorder, job = self._device.recorder(encoder), self._work[0]
        first, last = {"beginning_of_pass_write_index": 2 * number}, {"end_of_pass_write_index": 2 * number + 1}
        # The job's own copies and clears count, and each ends a pass. An empty one then holds the last timestamp.
        is_one_pass = len(job.dispatches) == len(job.commands)
        recorder.begin_pass(self._queries and {"query_set": self._queries, **first, **(last if is_one_pass else {})})
        for _ in range(repeats):
            recorder.record(self._work, self._slots)
        if not is_one_pass:
            recorder.begin_pass(self._queries and {"query_set": self._queries, **last})
        recorder.end_pass()


class TransferClock:
    """Moves `sent` to a buffer on the device, and that buffer into `received`, by the host's clock."""

    def __init__(self, device: Device, sent: Array) -> None:
        self._device, self._sent = device, sent
        self.received = np.zeros_like(sent)
        self._buffer = device.handle.create_buffer(size=sent.nbytes, usage=wgpu.BufferUsage.STORAGE | _COPYABLE)
        self._staging = device.handle.create_buffer(size=sent.nbytes, usage=_READABLE)

    def upload(self, repeats: int) -> float:
        started = time.perf_counter()
        for _ in range(repeats):
            self._device.handle.queue.write_buffer(self._buffer, 0, self._sent)
            self._stage(4)  # a word that comes back shows that the write has landed
            self._staging.unmap()
        return (time.perf_counter() - started) / repeats

    def readback(self, repeats: int) -> float:
        started = time.perf_counter()
        for _ in range(repeats):
            self._stage(self._sent.nbytes)
            self.received[:] = np.frombuffer(self._staging.read_mapped(copy=False), self._sent.dtype)
            self._staging.unmap()
        return (time.perf_counter() - started) / repeats

    def _stage(self, size_bytes: int) -> None:
        encoder = self._device.handle.create_command_encoder()
        encoder.copy_buffer_to_buffer(self._buffer, 0, self._staging, 0, size_bytes)
        _submit_and_map(self._device, encoder, self._staging)


def _original(device: Any, slot: Any, content: Array) -> Any:
    if isinstance(slot, DeviceTexture):
        return DeviceTexture(device, slot.texture, content)
    return device.create_buffer_with_data(data=content, usage=_COPYABLE)


def _restore(encoder: Any, original: Any, slot: Any) -> None:
    if not isinstance(slot, DeviceTexture):
        encoder.copy_buffer_to_buffer(original, 0, *slot)
    elif not (slot.texture.format.is_depth or slot.texture.is_multisampled):  # which nothing can change
        for level in range(slot.texture.mips):
            encoder.copy_texture_to_texture(original.at(level), slot.at(level), slot.texture.extent(level))


def _submit_and_map(device: Device, encoder: Any, staging: Any) -> float:
    commands = encoder.finish()
    started = time.perf_counter()
    device.handle.queue.submit([commands])
    staging.map_sync("READ_NOSYNC")
    return time.perf_counter() - started
