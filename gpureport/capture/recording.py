"""What passes between gpureport and its recorders: the limits that they are given, and the recordings that they write.

A recording is a run of records. Each is one line of JSON, followed by as many raw bytes as its field `bytes` says.
Unknown records and fields are passed over, so a later recorder can add both.
"""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

from msgspec import MsgspecError, Struct, convert, field

from gpureport.errors import ConfigError, display_path
from gpureport.places import Place
from gpureport.records import replace

MIB = 1 << 20
FORMAT = 1
_MAX_LINE_BYTES = 16 << 20
_LIBRARY_FOLDERS = {"node_modules", "site-packages", "dist-packages"}
_START = {"record": "start", "format": FORMAT}


@dataclass(frozen=True)
class Limits:
    """How much a capture keeps."""

    sizes: int = 4  # checks of one kernel under one set of overrides
    variants: int = 8  # sets of overrides of one kernel
    checks: int = 500
    dispatch_mib: float = 64
    total_mib: float = 512

    def for_recorders(self) -> dict[str, float]:
        return {"sizes": self.sizes, "dispatchMib": self.dispatch_mib, "totalMib": self.total_mib}

    def explained(self, name: str) -> str:
        return f"over the limit --max-{name.replace('_', '-')} {getattr(self, name):g}"


class View(Struct, frozen=True):
    """Of a texture. A snapshot has what `textureLoad` gave for it, level after level, by layer and then by row."""

    format: str
    dimension: str  # in WebGPU's words, such as "2d-array"
    size: tuple[int, int, int]  # of its first level: the width, the height, and the depth, layers or samples
    level: int = 0  # the first that it has of its texture
    levels: int = 1
    layer: int = 0
    is_multisampled: bool = False
    words: int = 4  # for each texel, one a channel
    is_packed: bool = False  # its four channels are the bytes of one word


class Sampler(Struct, frozen=True):
    address_mode_u: str = "clamp-to-edge"
    address_mode_v: str = "clamp-to-edge"
    address_mode_w: str = "clamp-to-edge"
    mag_filter: str = "nearest"
    min_filter: str = "nearest"
    mipmap_filter: str = "nearest"
    lod_min_clamp: float = 0
    lod_max_clamp: float = 32
    compare: str | None = None
    max_anisotropy: float = 1

    @property
    def mixes_texels(self) -> bool:
        return not self.compare and "linear" in (self.mag_filter, self.min_filter, self.mipmap_filter)


class Binding(Struct, frozen=True):
    group: int
    binding: int
    kind: str  # "buffer", "texture", "sampler", "swizzled", or "unreadable" for what is older than the recorder
    buffer: int = 0  # the same number for the same buffer or texture
    offset: int = 0
    size: int = 0
    label: str = ""
    at: int | None = None  # where its bytes are in the snapshot, if they fitted
    view: View | None = None
    is_unreadable: bool = False  # the device lets no kernel load from that view
    sampler: Sampler = Sampler()

    @property
    def shape(self) -> tuple[object, ...]:
        """What it has in common with the binding of a repeat."""
        return self.size, self.view and (self.view.format, self.view.size, self.view.levels), self.sampler


class Call(Struct, frozen=True):
    file: str  # a path or a URL
    line: int
    column: int = 1

    @property
    def is_own(self) -> bool:
        return not _LIBRARY_FOLDERS & {*Path(self.file).parts}

    def located(self) -> Path | str:
        """A page's script is taken to be the file of that path under the working folder, if there is one."""
        scheme, is_url, rest = self.file.partition("://")
        if not is_url:
            return Path(self.file) if os.path.isabs(self.file) else self.file
        path = urlsplit(f"{scheme}://host/{rest.partition('/')[2]}").path
        if scheme == "file":
            return Path(url2pathname(path))
        served = Path(os.path.abspath(unquote(path).lstrip("/")))
        return served if served.is_relative_to(Path.cwd()) and os.path.isfile(served) else self.file.partition("?")[0]


class Snapshot(Struct, frozen=True):
    """Four bytes of the recorder's own, twelve of indirect counts, and then what the dispatch binds."""

    path: Path
    start: int
    size: int

    def read(self, at: int, size: int) -> bytes:
        if not 0 <= at <= at + size <= self.size:
            raise ConfigError(f"{display_path(self.path)} is damaged: a binding lies outside its snapshot")
        with self.path.open("rb") as file:
            file.seek(self.start + at)
            return file.read(size)


class Dispatch(Struct, frozen=True, kw_only=True):
    id: int
    shader: int | None  # None if it is not WGSL
    entry: str | None = None
    constants: dict[str, float] = field(default_factory=dict)
    labels: tuple[str, ...] = ()  # of the pipeline, the module and the pass
    groups: tuple[int, int, int] | None = None  # None if they are indirect
    immediates: tuple[int, ...] = ()
    bindings: tuple[Binding, ...] = ()
    calls: tuple[Call, ...] = ()  # innermost first
    limits: dict[str, float] = field(default_factory=dict)  # the device's
    subgroup_sizes: tuple[int, int] | None = None  # the adapter's least and greatest, if the program asked for them
    left_out: str = ""  # why it has no snapshot, or one of its indirect counts alone
    is_watched: bool = False  # the recorder read the indirect counts of every repeat, until some were not zero


class Recorded(Struct):
    dispatch: Dispatch
    code: str | None
    snapshot: Snapshot | None = None
    is_refused: bool = False
    is_caught: bool = False  # the program handled the refusal


class Recordings(Struct):
    dispatches: list[Recorded] = field(default_factory=list)  # those that the recorders did not drop as repeats
    submitted: int = 0
    troubles: dict[str, bool] = field(default_factory=dict)  # the recorders' own faults, and whether each cost work
    in_submit: list[Recorded] = field(default_factory=list)  # those that their process died in the act of submitting
    is_cut: bool = False  # one stops short of what its program did

    def add(self, path: Path) -> None:
        """A recording may stop in the middle of a record, since its program may crash."""
        try:
            with path.open("rb") as file:
                self._add_records(path, file)
        except OSError as error:
            raise ConfigError(f"cannot read {display_path(path)}: {error.strerror}") from None
        except (KeyError, TypeError, ValueError, AttributeError, MsgspecError) as error:
            cause = f"this is not a recording that this gpureport can read ({error})"
            raise ConfigError(cause, Place(display_path(path), 0)) from None

    def _add_records(self, path: Path, file: BinaryIO) -> None:
        shaders: dict[int | None, str | None] = {None: None}
        by_id: dict[int, Recorded] = {}
        submitting: dict[int, list[int]] = {}
        end, opening = path.stat().st_size, file.readline(_MAX_LINE_BYTES)
        if json.dumps(_START).encode().replace(b" ", b"").startswith(opening.replace(b" ", b"")):
            self.is_cut = True
            return
        if json.loads(opening) != _START:
            raise ValueError(f"it does not start with format {FORMAT}")
        while (line := file.readline(_MAX_LINE_BYTES)).endswith(b"\n"):
            record: dict[str, Any] = json.loads(line)
            start, size = file.tell(), max(record.get("bytes", 0), 0)
            if start + size > end:
                break
            match record["record"]:
                case "shader":
                    shaders[record["id"]] = file.read(size).decode()
                case "dispatch":
                    dispatch = convert(record, Dispatch)
                    by_id[dispatch.id] = Recorded(dispatch, shaders[dispatch.shader])
                case "contents":
                    by_id[record["id"]].snapshot = Snapshot(path, start, size)
                case "folded":
                    del by_id[record["id"]]
                case "refused":  # a later one of these settles whether the error was caught
                    by_id[record["id"]].is_refused = True
                    by_id[record["id"]].is_caught = bool(record.get("is_caught"))
                case "submit":
                    self.submitted += record["dispatches"]
                    submitting[record.get("id", -1)] = record.get("like", [])
                case "returned":
                    del submitting[record["id"]]
                case "trouble":
                    message = str(record["message"])
                    self.troubles[message] = self.troubles.get(message) or not record.get("is_harmless")
            file.seek(start + size)
        self.is_cut |= bool(line)
        self.dispatches += by_id.values()
        self.in_submit += [by_id[each] for ids in submitting.values() for each in ids if each in by_id]

    def refuse_in_submit(self) -> None:
        """wgpu-native aborts the process when it refuses a submit, so no recorder can say that it did."""
        self.dispatches += [replace(each, is_refused=True) for each in self.in_submit]
