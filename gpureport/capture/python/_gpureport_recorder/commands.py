"""What the program encodes, other than render passes."""

from __future__ import annotations

import json
import operator
import sys
from dataclasses import dataclass, field
from typing import Any

from . import snapshots
from .log import Log
from .objects import BindGroup, Facts, Resource, Use, as_made, facts, older_bind_group, texture_facts
from .refusals import note_refusal
from .snapshots import Encoder

_OLDER = "compute work used a pipeline, a shader or an encoder that is older than the recorder"


@dataclass(eq=False)
class Pass(Facts):
    encoder: Encoder
    owner: Any  # wgpu-py's command encoder
    timestamp_writes: Any
    pipeline: Any = None
    groups: dict[int, tuple[Any, BindGroup, list[int]]] = field(default_factory=dict)  # with their dynamic offsets
    immediates: bytearray = field(default_factory=bytearray)
    debug_groups: list[str] = field(default_factory=list)
    is_counted: bool = False  # by a statistics query, which cannot span two passes


def encoder_of(log: Log, owner: Any) -> Encoder:
    if not (encoder := facts(log, owner)):
        encoder = owner._gpureport = Encoder(log, log.new_id())
    found: Encoder = encoder
    return found


def note_finish(log: Log, commands: Any, owner: Any, **_: Any) -> None:
    commands._gpureport, owner._gpureport = getattr(owner, "_gpureport", None), None


def note_failed_encoding(log: Log, error: Exception, owner: Any, **_: Any) -> None:
    """Of an encoder, or of a pass, which older versions of wgpu check when it ends."""
    found = facts(log, owner)
    encoder = found.encoder if isinstance(found, Pass) else found
    if encoder and encoder.dispatches and not log.is_full:
        note_refusal(log, error, encoder=encoder.number)
        encoder.dispatches = 0


def note_pass(log: Log, made: Any, owner: Any, *, timestamp_writes: Any = None, **_: Any) -> None:
    made._gpureport = Pass(log, encoder_of(log, owner), owner, timestamp_writes)


def note_end(log: Log, _: None, target: Any) -> None:
    target._gpureport = None


def note_pipeline(log: Log, _: None, target: Any, pipeline: Any) -> None:
    state: Pass = target._gpureport
    if state.immediates and type(pipeline).__module__.startswith("wgpu."):
        old, new = facts(log, state.pipeline), facts(log, pipeline)
        if old and new and old.layout is not new.layout:
            state.immediates.clear()  # as wgpu-native does, and Dawn does not
    state.pipeline = pipeline


def note_bind_group(
    log: Log,
    _: None,
    target: Any,
    index: int,
    bind_group: Any,
    dynamic_offsets_data: Any = (),
    dynamic_offsets_data_start: int | None = None,
    dynamic_offsets_data_length: int | None = None,
) -> None:
    offsets = [*dynamic_offsets_data]
    if offsets:
        offsets = list(map(int, offsets[dynamic_offsets_data_start:][:dynamic_offsets_data_length]))
    target._gpureport.groups[int(index)] = bind_group, facts(log, bind_group) or older_bind_group(log), offsets


def note_immediates(
    log: Log, _: None, target: Any, range_offset: int, data: Any, data_offset: int = 0, data_size: int | None = None
) -> None:
    state: Pass = target._gpureport
    at, given = int(range_offset), bytes(memoryview(data))[data_offset:][:data_size]
    state.immediates = state.immediates.ljust(at + len(given), b"\0")
    state.immediates[at : at + len(given)] = given


def note_push(log: Log, _: None, target: Any, group_label: str) -> None:
    target._gpureport.debug_groups.append(group_label)


def note_pop(log: Log, _: None, target: Any) -> None:
    del target._gpureport.debug_groups[-1:]


def note_statistics(log: Log, _: None, target: Any, *query: Any) -> None:
    target._gpureport.is_counted = bool(query)


def before_dispatch(
    log: Log, target: Any, workgroup_count_x: int, workgroup_count_y: int = 1, workgroup_count_z: int = 1
) -> None:
    counts = [operator.index(workgroup_count_x), operator.index(workgroup_count_y), operator.index(workgroup_count_z)]
    if min(counts) >= 0:  # or else wgpu-py raises, and encodes nothing
        _dispatch(log, target, f'"groups":{counts}', log.site())


def before_indirect_dispatch(log: Log, target: Any, indirect_buffer: Any, indirect_offset: int) -> None:
    if not (found := facts(log, indirect_buffer)):
        raise LookupError("a dispatch took its counts from a buffer that is older than the recorder")
    counts = f'"indirect":{{"buffer":{found.id},"offset":{int(indirect_offset)}}}'
    _dispatch(log, target, counts, log.site(), Use(found, indirect_buffer))


def _dispatch(log: Log, target: Any, fields: str, site: int | None, *counts: Use) -> None:
    if not (state := facts(log, target)):
        raise LookupError(_OLDER)
    encoder = state.encoder
    encoder.dispatches += 1
    if state.pipeline is None:  # the device refuses it
        return
    if not ((pipeline := facts(log, state.pipeline)) and pipeline.shader):
        raise LookupError(_OLDER)
    encoder.pipelines.add(pipeline)
    if log.is_full:
        return
    used: list[BindGroup | Use] = [*counts]
    is_replayable = pipeline.shader.wgsl is not None
    ids, has_offsets = ["null"] * (max(state.groups) + 1 if state.groups else 0), False
    for index, (_, group, offsets) in state.groups.items():
        ids[index] = str(group.declare())
        used.append(group)
        is_replayable &= group.is_replayable
        has_offsets |= bool(offsets)
    fields += f',"pipeline":{pipeline.declare()},"bind_groups":[{",".join(ids)}]'
    if has_offsets:
        fields += f',"offsets":{[state.groups[index][2] if index in state.groups else [] for index in range(len(ids))]}'
    if state.immediates:
        fields += f',"immediates":{log.data(bytes(state.immediates))}'
    if label := target.label:
        fields += f',"label":{json.dumps(str(label))}'
    if not is_replayable:
        for use in snapshots.uses_in(used[len(counts) :]):
            if use.is_storage:
                encoder.spoil(use.resource)
    elif log.has_unknown and (unknown := encoder.unknown_among(snapshots.uses_in(used))):
        with log.quiet():
            _interrupt(target, state, unknown)
    for each in used:
        encoder.used[each] = None
    log.write(f'{{"record":"dispatch",{fields},"encoder":{encoder.number},"site":{site}}}')


def _interrupt(target: Any, state: Pass, unknown: list[Use]) -> None:
    """A copy cannot be made inside a pass, so the pass is ended and another takes its place."""
    if state.is_counted:
        snapshots.take(state.encoder, state.owner, unknown, "it is inside a pipeline statistics query")
        return
    for _ in state.debug_groups:
        target.pop_debug_group()
    target.end()
    try:
        snapshots.take(state.encoder, state.owner, unknown)
    finally:
        given = {"label": target.label}
        # Each later part writes the closing timestamp again, so the pair still spans the whole pass.
        if (writes := state.timestamp_writes) and writes.get("end_of_pass_write_index") is not None:
            given["timestamp_writes"] = {key: writes[key] for key in ("query_set", "end_of_pass_write_index")}
        sequel = state.owner.begin_compute_pass(**given)
        target._internal, sequel._internal = sequel._internal, target._internal
        for label in state.debug_groups:
            target.push_debug_group(label)
        target.set_pipeline(state.pipeline)
        for index, (group, _, offsets) in state.groups.items():
            target.set_bind_group(index, group, offsets)
        if state.immediates:
            target.set_immediates(0, bytes(state.immediates), 0, len(state.immediates))


def write_draw(encoder: Encoder, reads: list[Resource], writes: list[Resource], site: int | None) -> None:
    read, written = [each.id for each in reads], [each.id for each in writes]
    encoder.write({"record": "draw", "reads": read, "writes": written, "site": site})
    encoder.held += reads
    for resource in writes:
        encoder.spoil(resource)


def note_clear(log: Log, _: None, owner: Any, buffer: Any, offset: int = 0, size: int | None = None) -> None:
    if found := facts(log, buffer):
        encoder, size = encoder_of(log, owner), buffer.size - offset if size is None else size
        encoder.write({"record": "clear", "buffer": found.id, "offset": int(offset), "size": int(size)})
        encoder.held.append(found)


def note_resolve(
    log: Log,
    _: None,
    owner: Any,
    query_set: Any,
    first_query: int,
    query_count: int,
    destination: Any,
    *__: Any,
    **___: Any,
) -> None:
    if found := facts(log, destination):
        write_draw(encoder_of(log, owner), [], [found], log.site())


def deny_copy(
    log: Log, owner: Any, source: Any, source_offset: int, destination: Any, destination_offset: int, size: Any = None
) -> tuple[Any, ...]:
    return owner, as_made(log, source), source_offset, destination, destination_offset, size


def deny_copy_to_texture(log: Log, owner: Any, source: Any, destination: Any, copy_size: Any) -> tuple[Any, ...]:
    if (buffer := as_made(log, source["buffer"])) is not source["buffer"]:
        source = {**{key: value for key, value in source.items() if value}, "buffer": buffer}
    return owner, source, destination, copy_size


def note_copy(
    log: Log,
    _: None,
    owner: Any,
    source: Any,
    source_offset: int,
    destination: Any,
    destination_offset: int,
    size: int | None = None,
) -> None:
    start, end = facts(log, source), facts(log, destination)
    record = {"record": "copy", "source": start and start.id, "source_offset": int(source_offset)}
    record.update(target=end and end.id, target_offset=int(destination_offset))
    _copy(
        encoder_of(log, owner),
        start,
        end,
        {**record, "size": int(source.size - source_offset if size is None else size)},
    )


def note_texture_copy(log: Log, _: None, owner: Any, source: Any, destination: Any, copy_size: Any) -> None:
    size = extent(owner, copy_size)
    (start, read), (end, written) = (place(log, each, size) for each in (source, destination))
    _copy(
        encoder_of(log, owner), start, end, {"record": "copy_texture", "source": read, "target": written, "size": size}
    )


def _copy(encoder: Encoder, source: Resource | None, target: Resource | None, record: dict[str, Any]) -> None:
    if source and target:
        encoder.write(record)
        encoder.note_copy(source, target)
    else:  # a buffer that is older than the recorder cannot be replayed
        write_draw(encoder, [source] if source else [], [target] if target else [], encoder.log.site())


def extent(owner: Any, given: Any) -> list[int]:
    return [int(each) for each in sys.modules[type(owner).__module__]._tuple_from_extent3d(given)]


def rows(layout: Any, size: list[int]) -> dict[str, int]:
    return {
        "bytes_per_row": int(layout["bytes_per_row"]),
        "rows_per_image": int(layout.get("rows_per_image") or size[1]),
    }


def place(log: Log, given: Any, size: list[int]) -> tuple[Resource | None, dict[str, Any]]:
    """One end of a copy. wgpu-py passes on no aspect."""
    if (texture := given.get("texture")) is None:
        found = facts(log, given["buffer"])
        return found, {"buffer": found and found.id, "offset": int(given.get("offset") or 0), **rows(given, size)}
    found = texture_facts(log, texture)
    origin = [int(each) for each in sys.modules[type(texture).__module__]._tuple_from_origin3d(given)]
    return found, {"texture": found.id, "level": int(given.get("mip_level") or 0), "origin": origin}
