"""Render passes and bundles, of which only what they may read and write is recorded."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass, field
from typing import Any

from .commands import encoder_of, write_draw
from .log import Log
from .objects import BindGroup, Facts, Resource, facts, texture_facts
from .snapshots import Encoder

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_WRITABLE = re.compile(r"\bvar\b.*,\s*(read_)?write\b", re.DOTALL)


@dataclass(eq=False)
class Drawing(Facts):
    encoder: Encoder | None = None  # a bundle has none
    site: int | None = None
    reads: dict[Resource, None] = field(default_factory=dict)
    writes: dict[Resource, None] = field(default_factory=dict)
    groups: dict[tuple[int, BindGroup], None] = field(default_factory=dict)
    shaders: set[str | None] = field(default_factory=set)

    def settle(self) -> None:
        writable = [_writable(code) for code in self.shaders]
        for index, group in self.groups:
            for binding, use in group.uses.items():
                self.reads[use.resource] = None
                if use.is_storage and any(each is None or (index, binding) in each for each in writable):
                    self.writes[use.resource] = None


@functools.lru_cache(maxsize=256)
def _writable(wgsl: str | None) -> frozenset[tuple[int, int]] | None:
    """The groups and bindings that a shader declares as writable, or None if the text does not plainly say."""
    if wgsl is None:
        return None
    found = set()
    for statement in filter(_WRITABLE.search, _COMMENT.sub(" ", wgsl).split(";")):
        group, binding = (re.search(rf"@{name}\s*\(\s*(\d+)[iu]?\s*\)", statement) for name in ("group", "binding"))
        if not (group and binding):
            return None
        found.add((int(group[1]), int(binding[1])))
    return None if re.search(r"\balias\b[^;]*texture_storage", wgsl) else frozenset(found)


def note_pass(
    log: Log, made: Any, owner: Any, *, color_attachments: Any, depth_stencil_attachment: Any = None, **_: Any
) -> None:
    state = made._gpureport = Drawing(log, encoder_of(log, owner), log.site())
    for attachment in filter(None, (*color_attachments, depth_stencil_attachment)):
        for view in filter(None, (attachment.get("view"), attachment.get("resolve_target"))):
            texture = getattr(view, "texture", view)
            resource = texture_facts(log, texture)
            aspects = [aspect for aspect in ("depth", "stencil") if aspect in texture.format]
            state.reads[resource] = None
            if not (aspects and all(attachment.get(f"{aspect}_read_only") for aspect in aspects)):
                state.writes[resource] = None


def note_bundle_encoder(log: Log, made: Any, device: Any, **_: Any) -> None:
    made._gpureport = Drawing(log)


def note_pipeline(log: Log, _: None, target: Any, pipeline: Any) -> None:
    found = facts(log, pipeline)
    target._gpureport.shaders.add(found.shader.wgsl if found and found.shader else None)


def note_bind_group(log: Log, _: None, target: Any, index: int, bind_group: Any, *__: Any, **___: Any) -> None:
    if found := facts(log, bind_group):
        target._gpureport.groups[int(index), found] = None


def note_buffers(log: Log, _: None, target: Any, *args: Any, **kwargs: Any) -> None:
    """For any call that reads the buffers that it is given."""
    for each in (*args, *kwargs.values()):
        if found := facts(log, each):
            target._gpureport.reads[found] = None


def note_bundles(log: Log, _: None, target: Any, bundles: Any) -> None:
    for found in filter(None, (facts(log, bundle) for bundle in bundles)):
        target._gpureport.reads.update(found.reads)
        target._gpureport.writes.update(found.writes)


def note_bundle(log: Log, bundle: Any, target: Any, **_: Any) -> None:
    bundle._gpureport = vars(target).pop("_gpureport")
    bundle._gpureport.settle()


def note_end(log: Log, _: None, target: Any) -> None:
    state = vars(target).pop("_gpureport")
    state.settle()
    write_draw(state.encoder, list(state.reads), list(state.writes), state.site)
