"""A browser that speaks the DevTools protocol on its descriptors 3 and 4: JSON messages, each ended by a zero byte."""

import contextlib
import fcntl
import json
import os
import select
import signal
import time
from collections.abc import Callable, Sequence
from typing import Any

from gpureport.capture.pages import TAPPED_FLAG

Message = dict[str, Any]
PIPE_FLAG = "--remote-debugging-pipe"
COMMANDS_FD, REPLIES_FD = 3, 4
_FIRST_ID = 2_000_000_000  # far from those of another client on the same pipe


class Pipe:
    def __init__(self, incoming: int, outgoing: int) -> None:
        self._incoming, self._outgoing = incoming, outgoing
        self._unended = bytearray()
        self.is_closed = False

    def fileno(self) -> int:
        return self._incoming

    def receive(self) -> list[bytes]:
        """The messages that one read completes."""
        try:
            data = os.read(self._incoming, 1 << 20)
        except ConnectionError:
            data = b""
        self.is_closed = not data
        *ended, rest = data.split(b"\0")
        if ended:
            ended[0] = bytes(self._unended) + ended[0]
            self._unended.clear()
        self._unended += rest
        return ended

    def send(self, message: bytes) -> None:
        rest = memoryview(message + b"\0")
        with contextlib.suppress(ConnectionError):  # the next read says that it has closed
            while rest:
                rest = rest[os.write(self._outgoing, rest) :]


class Browser:
    """`listener` gets every message but the replies to this object's own commands, both parsed and as it came."""

    def __init__(self, command: Sequence[str], log: int | None = None) -> None:
        """With `log` for its output, it is kept from the terminal and its signals too."""
        (its_input, commands), (replies, its_output) = os.pipe(), os.pipe()
        ends = [fcntl.fcntl(end, fcntl.F_DUPFD_CLOEXEC, REPLIES_FD + 1) for end in (its_input, its_output)]
        moves = [(log, 1), (log, 2)] if log is not None else []
        moves += [(ends[0], COMMANDS_FD), (ends[1], REPLIES_FD)]
        actions = [(os.POSIX_SPAWN_DUP2, *move) for move in moves]
        words = [*command, *(flag for flag in (PIPE_FLAG, TAPPED_FLAG) if flag not in command)]
        try:
            self._pid = os.posix_spawnp(words[0], words, os.environ, file_actions=actions, setsid=log is not None)
        finally:
            for end in (its_input, its_output, *ends):
                os.close(end)
        self.pipe = Pipe(replies, commands)
        self.listener: Callable[[Message, bytes], object] = lambda message, raw: None
        self._ends = (replies, commands)
        self._last_id = _FIRST_ID
        self._sessions: dict[int, str | None] = {}  # of the commands that have had no reply
        self._replies: dict[int, Message] = {}

    def send(self, method: str, session: str | None = None, **params: object) -> int:
        self._last_id += 1
        self._sessions[self._last_id] = session
        message = {"id": self._last_id, "method": method, "params": params}
        self.pipe.send(json.dumps(message | ({"sessionId": session} if session else {})).encode())
        return self._last_id

    def listen(self, timeout_s: float) -> None:
        if self.pipe.is_closed or not select.select([self.pipe], [], [], max(timeout_s, 0))[0]:
            return
        for raw in self.pipe.receive():
            message = json.loads(raw.decode(errors="replace"))
            if message.get("id", 0) > _FIRST_ID:
                self._sessions.pop(message["id"], None)
                self._replies[message["id"]] = message
                continue
            if message.get("method") == "Target.detachedFromTarget":  # it will never reply
                gone = message["params"]["sessionId"]
                self._sessions = {id_: session for id_, session in self._sessions.items() if session != gone}
            self.listener(message, raw)

    def replies(self, ids: Sequence[int], timeout_s: float) -> list[Message | None]:
        """None for each that does not come in time. Replies to other commands are dropped."""
        deadline = time.monotonic() + timeout_s
        while self._sessions.keys() & ids and not self.pipe.is_closed and time.monotonic() < deadline:
            self.listen(deadline - time.monotonic())
        replies, self._replies = self._replies, {}
        return [replies.get(each) for each in ids]

    def close(self, patience_s: float) -> int:
        """Returns its exit code. Chromium ends by itself once its pipe is closed."""
        for end in self._ends:
            os.close(end)
        deadline = time.monotonic() + patience_s
        while not (ended := os.waitpid(self._pid, os.WNOHANG))[0]:
            if time.monotonic() > deadline:
                os.kill(self._pid, signal.SIGKILL)
            time.sleep(0.02)
        return os.waitstatus_to_exitcode(ended[1])
