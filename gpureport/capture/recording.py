"""What passes between gpureport and its recorders: the limits that they are given, and the recordings that they write.

Those of format 2 are logs, to be replayed. Format 1 is read here: each record is one line of JSON, followed by as many
raw bytes as its field `bytes` says.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from msgspec import MsgspecError, Struct, convert, field

from gpureport.errors import ConfigError, display_path
from gpureport.places import Place
from gpureport.recording.dispatches import Call, Dispatch, Recorded, Snapshot
from gpureport.recording.reading import is_log, note_abort
from gpureport.recording.records import Lacking
from gpureport.recording.requests import Unwatched
from gpureport.records import replace

MIB = 1 << 20
USUAL_CHECKS = 500
FORMAT = 1
_MAX_LINE_BYTES = 16 << 20
_START = {"record": "start", "format": FORMAT}


@dataclass(frozen=True)
class Limits:
    """How much a capture keeps."""

    sizes: int = 4  # checks of one kernel under one set of overrides
    variants: int = 8  # sets of overrides of one kernel
    checks: int | None = None  # USUAL_CHECKS, or more where some kernel would get none
    dispatch_mib: float = 2048
    total_mib: float = 4096
    recording_mib: float = 4096  # of each process
    replay_seconds: int = 120  # for a batch of dispatches, with its compiling

    def for_recorders(self) -> dict[str, float]:
        return {"recordingMib": self.recording_mib}

    def explained(self, name: str) -> str:
        return f"over the limit --max-{name.replace('_', '-')} {getattr(self, name):g}"


class Recordings(Struct):
    dispatches: list[Recorded] = field(default_factory=list)  # those that the recorders did not drop as repeats
    submitted: int = 0
    troubles: dict[str, bool] = field(default_factory=dict)  # the recorders' own faults, and whether each cost work
    in_submit: list[Recorded] = field(default_factory=list)  # those that their process died in the act of submitting
    is_cut: bool = False  # one stops short of what its program did
    logs: list[Path] = field(default_factory=list)  # those of format 2, of which the above say nothing yet
    unwatched: list[Unwatched] = field(default_factory=list)
    past_limit: list[Recorded] = field(default_factory=list)  # kernels that ran once their recording was full
    missing: list[str] = field(default_factory=list)  # work that a log lacks, in words
    lacking: dict[Lacking, tuple[Call, ...]] = field(default_factory=dict)  # what a log says itself that it lacks

    def add(self, path: Path) -> None:
        """A recording may stop in the middle of a record, since its program may crash."""
        try:
            if is_log(path):
                self.logs.append(path.absolute())
                return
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
            raise ValueError("it does not start with format 1 or 2")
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
        for path in self.logs:
            note_abort(path)
