"""Puts the recorder into each page and worker before its first script, and writes what they send as recordings."""

import base64
import json
import sys
import time
import uuid
from dataclasses import dataclass
from pathlib import Path

from gpureport.capture.pages.devtools import Browser, Message
from gpureport.capture.source_maps import SourceMaps

DOCUMENTS = {"page", "iframe"}
_WORKERS = {"worker", "shared_worker", "service_worker"}
_BINDING = "gpureportSend"
_ATTACH = {"autoAttach": True, "waitForDebuggerOnStart": True, "flatten": True}
_SCRIPTS = Path(__file__).parents[1] / "javascript"


@dataclass
class Recording:
    """Of one document or worker."""

    path: Path
    frames: int = 0
    is_settled: bool = False
    is_stuck: bool = False  # its work did not end when it was waited for


class Tap:
    """Unless it is told to `attach`, another client of the pipe enables `Runtime` and `Page`, and lets targets run."""

    def __init__(self, browser: Browser, folder: Path, maps: SourceMaps, frames: int | None = None) -> None:
        self._browser, self._folder, self._maps = browser, folder, maps
        settings = json.loads((folder / "settings.json").read_text())["limits"]
        recorder, host = ((_SCRIPTS / name).read_text(encoding="utf-8") for name in ("recorder.js", "page.js"))
        given = json.dumps({"settings": settings, "frames": frames})
        self._script = f"((given) => {{ const load = () => {{ {recorder} }}; {host} }})({given});\n"
        self._script += "//# sourceURL=gpureport-recorder.js"
        self._targets: dict[str, str] = {}  # by session
        self._all: list[Recording] = []
        self._has_failed = self._is_attaching = False
        self.recordings: dict[tuple[str, int], Recording] = {}  # by session and context
        self.heard_s = time.monotonic()

    def attach(self) -> None:
        self._is_attaching = True
        self._browser.send("Target.setAutoAttach", None, **_ATTACH)

    def takes(self, message: Message) -> bool:
        """Whether the message was for the tap alone."""
        params = message.get("params", {})
        match message.get("method"):
            case "Target.attachedToTarget":
                self._enter(params["sessionId"], params["targetInfo"])
                if self._is_attaching:
                    self._let_run(params["sessionId"], params["targetInfo"]["type"])
            case "Target.detachedFromTarget":
                self._targets.pop(params["sessionId"], None)
            case "Runtime.bindingCalled" if params["name"] == _BINDING:
                self._receive((message["sessionId"], params["executionContextId"]), params["payload"])
                return True
        return False

    def _enter(self, session: str, target: Message) -> None:
        if target["type"] not in DOCUMENTS | _WORKERS or target["targetId"] in self._targets.values():
            return
        self._targets[session] = target["targetId"]
        self._browser.send("Runtime.addBinding", session, name=_BINDING)
        if target["type"] in DOCUMENTS:
            self._browser.send(
                "Page.addScriptToEvaluateOnNewDocument", session, source=self._script, runImmediately=True
            )
        else:
            self._browser.send("Runtime.evaluate", session, expression=self._script)

    def _let_run(self, session: str, kind: str) -> None:
        for domain in ("Runtime", "Page") if kind in DOCUMENTS else ("Runtime",):
            self._browser.send(f"{domain}.enable", session)
        self._browser.send("Target.setAutoAttach", session, **_ATTACH)
        self._browser.send("Runtime.runIfWaitingForDebugger", session)

    def _receive(self, context: tuple[str, int], payload: str) -> None:
        """`page.js` has the other end."""
        kind, _, body = payload.partition(" ")
        if kind == "open":  # a context's number may be used again after a navigation
            self.recordings[context] = Recording(self._folder / f"{time.time_ns()}-{uuid.uuid4()}.recording")
            self._all.append(self.recordings[context])
        if not (recording := self.recordings.get(context)):
            return
        self.heard_s, recording.is_settled = time.monotonic(), False
        if kind == "data":
            self._append(recording.path, base64.b64decode(body))
        elif kind == "frames":
            recording.frames = int(body)
        elif kind == "site":  # now, since a development server has gone by the time that the recording is read
            self._append(recording.path, self._maps.follow(json.loads(body)))

    def _append(self, path: Path, data: bytes) -> None:
        if self._has_failed:
            return
        try:
            with path.open("ab") as file:
                file.write(data)
        except OSError as error:
            self._has_failed = True
            (self._folder / "whole").unlink(missing_ok=True)  # as every recorder says so
            print(f"gpureport: the recording stops here: {error.strerror}", file=sys.stderr)

    def settle(self, timeout_s: float) -> None:
        """Waits for the work that has been submitted, and for its snapshots."""
        asked = {key: each for key, each in self.recordings.items() if not each.is_settled and key[0] in self._targets}
        question = {"expression": "gpureport.settle()", "awaitPromise": True}
        ids = [self._browser.send("Runtime.evaluate", session, contextId=id_, **question) for session, id_ in asked]
        for ((session, _), recording), reply in zip(asked.items(), self._browser.replies(ids, timeout_s), strict=True):
            recording.is_settled, recording.is_stuck = True, not reply and session in self._targets

    def close(self) -> None:
        for recording in self._all:
            if not recording.is_stuck:
                self._append(recording.path, b'{"record":"end"}\n')
