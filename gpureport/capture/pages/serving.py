"""Serves a page's files on loopback, to the one browser that has been given the secret."""

import contextlib
import hmac
import os
import secrets
import threading
from collections.abc import Iterator, Sequence
from http import HTTPStatus
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

COOKIE = "gpureport"
_TYPES = {".js": "text/javascript", ".mjs": "text/javascript", ".wasm": "application/wasm", ".wgsl": "text/plain"}


class _Server(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, roots: Sequence[Path]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.roots, self.secret = roots, secrets.token_hex(16)

    def handle_error(self, *_: Any) -> None:
        """A browser hangs up whenever it likes."""


class _Handler(SimpleHTTPRequestHandler):
    server: _Server
    extensions_map = _TYPES

    def send_head(self) -> Any:
        wanted = f"{COOKIE}={self.server.secret}".encode()
        cookies = self.headers.get("Cookie", "").split("; ")
        if any(hmac.compare_digest(cookie.encode(), wanted) for cookie in cookies):
            return super().send_head()
        return self.send_error(HTTPStatus.FORBIDDEN)

    def translate_path(self, path: str) -> str:
        for root in self.server.roots:
            self.directory = str(root)
            if os.path.exists(found := super().translate_path(path)):
                break
        return found

    def log_message(self, *_: Any) -> None:
        """The browser tells of what it could not load."""


@contextlib.contextmanager
def served(roots: Sequence[Path]) -> Iterator[tuple[str, str]]:
    """Yields the origin, and the value of the cookie. A path is looked for under each root in turn."""
    with _Server(roots) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", server.secret
        finally:
            server.shutdown()
