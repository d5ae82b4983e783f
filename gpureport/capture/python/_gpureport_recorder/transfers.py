"""What the program writes and reads at once, outside its commands."""

from __future__ import annotations

from typing import Any

from .commands import extent, place, rows
from .log import Log
from .objects import Resource, device_id, facts
from .submits import note_ended


def _bytes(data: Any) -> memoryview:
    view = memoryview(data)
    try:
        return view.cast("B")
    except (TypeError, ValueError):  # it is in Fortran's order, or empty
        return memoryview(view.tobytes("A"))


def note_write(
    log: Log, _: None, queue: Any, buffer: Any, buffer_offset: int, data: Any, data_offset: int = 0, size: Any = None
) -> None:
    if found := facts(log, buffer):
        given = data if type(data) is bytes else _bytes(data)
        id_ = log.data(given[int(data_offset) :][: int(size) if size else None] if data_offset or size else given)
        offset, site = int(buffer_offset), log.site()
        log.write(f'{{"record":"write","buffer":{found.id},"offset":{offset},"data":{id_},"site":{site}}}')


def note_texture_write(log: Log, _: None, queue: Any, destination: Any, data: Any, data_layout: Any, size: Any) -> None:
    size = extent(queue, size)
    texture, texels = place(log, destination, size)
    if texture and texture.is_compressed:
        texture.known, log.has_unknown = frozenset(), True
    record = {"record": "write_texture", "to": texels, "size": size, "site": log.site()}
    id_ = log.data(_bytes(data)[int(data_layout.get("offset") or 0) :])
    log.write({**record, "data": id_, **rows(data_layout, size)})


def note_mapped_write(log: Log, _: None, buffer: Any, data: Any, buffer_offset: int | None = None) -> None:
    """Nothing can use the buffer until it is unmapped, so this need not wait for that."""
    if found := facts(log, buffer):
        given = _bytes(data)
        offset, size = buffer._check_range(buffer_offset, len(given) + 3 & ~3)
        if size != len(given):  # the rest of the last word keeps what it held
            with log.quiet():
                given = buffer._experimental_get_mapped_range(offset, size)
        _write_mapped(log, found, offset, given)


def note_mapped_range(log: Log, view: memoryview, buffer: Any, buffer_offset: Any = None, size: Any = None) -> None:
    if (found := facts(log, buffer)) and not buffer.usage & 1:  # MAP_READ
        found.mapped.append((buffer._check_range(buffer_offset, size)[0], view[:]))


def before_unmap(log: Log, buffer: Any) -> None:
    if found := facts(log, buffer):
        ranges, found.mapped = found.mapped, []
        for offset, view in [] if found.is_destroyed else ranges:
            _write_mapped(log, found, offset, view)


def _write_mapped(log: Log, buffer: Resource, offset: int, data: memoryview) -> None:
    record = {"record": "write", "buffer": buffer.id, "offset": offset, "data": log.data(data)}
    log.write({**record, "is_mapped": True, "site": log.site()})


def note_mapped_read(log: Log, _: Any, buffer: Any, buffer_offset: Any = None, size: Any = None, **__: Any) -> None:
    if found := facts(log, buffer):
        offset, size = buffer._check_range(buffer_offset, size)
        log.write({"record": "read", "buffer": found.id, "offset": offset, "size": size, "site": log.site()})
        note_ended(log, device_id(log, buffer._device), found.submits)


def note_read(
    log: Log, data: Any, submits: int, queue: Any, buffer: Any, buffer_offset: int = 0, size: Any = None
) -> None:
    """The first `submits` came before it."""
    if found := facts(log, buffer):
        record = {"record": "read", "buffer": found.id, "offset": int(buffer_offset), "size": len(data)}
        log.write({**record, "site": log.site()})
    note_ended(log, device_id(log, buffer._device), submits)
