"""Follows which contents no replay can make, and copies those out for a dispatch that is about to use them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from .log import Log
from .objects import BindGroup, Facts, Pipeline, Resource, Use
from .texels import reading, texels_of

_MAP_READ, _COPY_DST = 1, 8


@dataclass(eq=False)
class Encoder(Facts):
    """A command encoder, and then its command buffer. What it holds is not dropped before it is submitted."""

    number: int
    has_commands: bool = False
    dispatches: int = 0
    pipelines: set[Pipeline] = field(default_factory=set)
    used: dict[BindGroup | Use, None] = field(default_factory=dict)  # by its dispatches
    held: list[Resource] = field(default_factory=list)
    copies: list[tuple[Resource, Resource]] = field(default_factory=list)
    known: dict[Resource, frozenset[Any]] = field(default_factory=dict)  # where its commands change `Resource.known`
    spoiled: set[Resource] = field(default_factory=set)
    trusted: list[Use] = field(default_factory=list)  # used with no snapshot, before its commands spoiled them
    snapshots: list[tuple[dict[str, Any], Any]] = field(default_factory=list)  # each record of contents, and its buffer

    def write(self, record: dict[str, Any]) -> None:
        self.has_commands = True
        record["encoder"] = self.number
        if "site" not in record:
            record["site"] = self.log.site()
        self.log.write(record)

    def spoil(self, resource: Resource) -> None:
        if resource not in self.known:
            self.trusted += (use for use in uses_in(self.used) if use.resource is resource)
        self.known[resource], self.log.has_unknown = frozenset(), True
        self.spoiled.add(resource)
        self.log.drawing.add(self)

    def known_of(self, resource: Resource) -> frozenset[Any] | None:
        """Another encoder that is not yet submitted may run first."""
        if resource in self.known:
            return self.known[resource]
        return frozenset() if any(resource in other.spoiled for other in self.log.drawing) else resource.known

    def note_copy(self, source: Resource, target: Resource) -> None:
        self.copies.append((source, target))
        if target.is_compressed or (self.log.has_unknown and not _is_whole(self.known_of(source))):
            self.spoil(target)

    def unknown_among(self, uses: Iterable[Use]) -> list[Use]:
        unknown = (use for use in uses if _lacks(self.known_of(use.resource), use))
        return list({(use.resource, use.part): use for use in unknown}.values())


def _is_whole(known: frozenset[Any] | None) -> bool:
    return known is None or None in known


def _lacks(known: frozenset[Any] | None, use: Use) -> bool:
    return known is not None and use.part not in known and not use.resource.is_destroyed


def uses_in(used: Iterable[BindGroup | Use]) -> list[Use]:
    return [use for each in used for use in (each.uses.values() if isinstance(each, BindGroup) else [each])]


def take(encoder: Encoder, target: Any, uses: Iterable[Use], why_not: str = "") -> None:
    """Encodes the copies with `target`, which has no pass open. The log must be quiet."""
    log = encoder.log
    for use in uses:
        id_ = log.new_id()
        what = {"view": use.view.declare()} if use.view else {"buffer": use.resource.id, "offset": 0}
        encoder.write({"record": "snapshot", "id": id_, **what, **({} if use.view else {"size": use.buffer.size})})
        contents: dict[str, Any] = {"record": "contents", "snapshot": id_}
        staging = None
        try:
            if why_not:
                raise ValueError(why_not)
            staging = _copy_out(target, use, contents)
            encoder.known[use.resource] = (encoder.known_of(use.resource) or frozenset()) | {use.part}
        except Exception as error:  # such as a format that only allows stores
            contents = {"record": "contents", "snapshot": id_, "why_not": " ".join(str(error).split())}
        encoder.snapshots.append((contents, staging))


def _copy_out(target: Any, use: Use, contents: dict[str, Any]) -> Any:
    device, source = target._device, use.buffer
    if use.view:
        texels = texels_of(use.view)
        pipeline, group, source = reading(device, use.view, texels)
        contents.update(words=texels.words, is_packed=texels.is_packed)
    staging = device.create_buffer(size=source.size + 3 & ~3, usage=_MAP_READ | _COPY_DST)
    if use.view:
        width, height, depth = texels.size
        own = target.begin_compute_pass()
        own.set_pipeline(pipeline)
        own.set_bind_group(0, group, [])
        own.dispatch_workgroups(-(-width // 8), -(-height // 8), depth)
        own.end()
    target.copy_buffer_to_buffer(source, 0, staging, 0, source.size & ~3)  # nothing can write odd bytes at the end
    return staging


def catch_up(encoder: Encoder, device: Any) -> tuple[Encoder, Any] | None:
    """Commands to go before these, for what a draw has written that was encoded after them but runs first."""
    uses = [*encoder.trusted, *(use for use in uses_in(encoder.used) if use.resource not in encoder.known)]
    unknown = [use for use in uses if _lacks(use.resource.known, use)]
    if not unknown:
        return None
    own = Encoder(encoder.log, encoder.log.new_id())
    with encoder.log.quiet():
        target = device.create_command_encoder()
        take(own, target, own.unknown_among(unknown))
        return own, target.finish()


def note_submitted(encoder: Encoder) -> None:
    encoder.log.drawing.discard(encoder)
    for source, target in encoder.copies:
        if target not in encoder.known and not _is_whole(encoder.known.get(source, source.known)):
            target.known = frozenset()
    for resource, known in encoder.known.items():
        resource.known = known


def write_contents(log: Log, contents: dict[str, Any], staging: Any) -> None:
    """Waits for the device."""
    if staging:
        with log.quiet():
            (getattr(staging, "map_sync", None) or staging.map)(_MAP_READ)  # `map` before wgpu-py 0.19
            with log.lock:
                contents["data"] = log.data(staging.read_mapped(copy=False))
            staging.unmap()
            staging.destroy()
    with log.lock:
        log.write(contents)
