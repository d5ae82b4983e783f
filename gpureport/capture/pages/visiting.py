"""`capture --page`: opens a page in headless Chromium, and keeps it open until it has done its work."""

import contextlib
import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import quote

from gpureport.capture import source_maps
from gpureport.capture.pages import serving
from gpureport.capture.pages.devtools import Browser, Message
from gpureport.capture.pages.tap import DOCUMENTS, Tap
from gpureport.errors import ConfigError
from gpureport.report.text import printable

_BROWSER_VARIABLE = "CHROME_PATH"
_BROWSERS = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "microsoft-edge",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
)
_FLAGS = (
    "--headless",
    "--enable-unsafe-webgpu",
    # Without these four, a page that draws loses its device.
    "--enable-features=Vulkan",
    "--use-vulkan=swiftshader",
    "--use-angle=swiftshader",
    "--use-webgpu-adapter=swiftshader",
    "--disable-gpu-watchdog",  # SwiftShader is slow, which is no hang
    "--disable-dev-shm-usage",  # a container has little there
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)
_IDLE_S, _IDLE_AT_FIRST_S = 3, 10
_REPLY_S, _SETTLE_S, _LIMIT_S = 60, 120, 600
_MAX_COMPLAINTS = 10


def visit(page: str, frames: int, folder: Path, say: Callable[[str], None], window: tuple[int, int] | None) -> int:
    """Writes its recordings into `folder`. Returns an exit code, as a program would."""
    with contextlib.ExitStack() as stack:
        cookies = []
        if re.match("https?://", page):
            url, maps = page, source_maps.SourceMaps(fetch=source_maps.download)
        else:
            roots, address = _place(page)
            origin, secret = stack.enter_context(serving.served(roots))
            url, maps = f"{origin}/{address}", source_maps.SourceMaps(roots)
            cookies = [{"name": serving.COOKIE, "value": secret, "url": origin, "httpOnly": True}]
        browser = stack.enter_context(_started())
        tap = Tap(browser, folder, maps, frames)
        stack.callback(tap.close)
        browser.replies([browser.send("Storage.setCookies", cookies=cookies)], _REPLY_S)
        return _Visit(browser, tap, say).run(url, page, frames, window)


def _place(page: str) -> tuple[list[Path], str]:
    """The folders to serve, and the page's address among them. A built page names its files from its own folder."""
    name, rest = (page, "") if os.path.exists(page) else re.findall(r"([^?#]*)(.*)", page)[0]
    path = Path(os.path.abspath(name))
    if os.path.isdir(path):
        path /= "index.html"
    if not os.path.isfile(path):
        raise ConfigError(f"--page takes a file, or a URL that starts with http:// or https://; there is no '{name}'")
    roots = [Path.cwd(), path.parent] if path.is_relative_to(Path.cwd()) else [path.parent]
    return roots, quote(path.relative_to(roots[0]).as_posix()) + rest


def _executable() -> str:
    if named := os.environ.get(_BROWSER_VARIABLE):
        if found := shutil.which(named):
            return found
        raise ConfigError(f"{_BROWSER_VARIABLE} is '{named}', which is no program")
    if found := next(filter(None, map(shutil.which, _BROWSERS)), None):
        return found
    raise ConfigError(
        f"--page needs Chromium or Chrome, and neither is on PATH. Install one, as with `apt-get install chromium`, "
        f"or set {_BROWSER_VARIABLE} to its program"
    )


@contextlib.contextmanager
def _started() -> Iterator[Browser]:
    executable = _executable()
    with (
        tempfile.TemporaryDirectory(prefix="gpureport-", ignore_cleanup_errors=True) as profile,
        tempfile.TemporaryFile() as log,
    ):
        as_root = ["--no-sandbox"] if os.geteuid() == 0 else []  # it will not start otherwise
        try:
            browser = Browser(
                [executable, *_FLAGS, *as_root, f"--user-data-dir={profile}", "about:blank"], log.fileno()
            )
        except OSError as error:
            raise ConfigError(f"cannot run '{executable}': {error.strerror}") from None
        try:
            if not browser.replies([browser.send("Browser.getVersion")], _REPLY_S)[0]:
                log.seek(0)
                last_lines = log.read().decode(errors="replace").splitlines()[-5:]
                raise ConfigError("\n".join([f"'{executable}' did not start", *last_lines]))
            yield browser
        finally:
            browser.send("Browser.close")
            browser.close(patience_s=5)


class _Visit:
    def __init__(self, browser: Browser, tap: Tap, say: Callable[[str], None]) -> None:
        self._browser, self._tap, self._say = browser, tap, say
        self._session: str | None = None  # of the first page
        self._loaded_s = time.monotonic()  # when it last loaded anything
        self._status: int | None = None
        self._complaints: set[str] = set()
        self._has_crashed = False
        browser.listener = self._hear

    def run(self, url: str, name: str, frames: int, window: tuple[int, int] | None) -> int:
        self._open(url, name, window)
        deadline = time.monotonic() + _LIMIT_S
        while not (self._has_crashed or self._browser.pipe.is_closed or self._is_done(frames)):
            if time.monotonic() > deadline:
                self._say(f"gpureport: the page was still busy after {_LIMIT_S // 60} minutes, and was closed.")
                break
            self._browser.listen(0.1)
        if self._has_crashed or self._browser.pipe.is_closed:
            self._say("gpureport: the page crashed.")
            return 1
        self._tap.settle(_SETTLE_S)
        return 0

    def _open(self, url: str, name: str, window: tuple[int, int] | None) -> None:
        self._tap.attach()
        deadline = time.monotonic() + _REPLY_S
        while not (self._session or self._browser.pipe.is_closed or time.monotonic() > deadline):
            self._browser.listen(0.1)
        if window:
            metrics = {"width": window[0], "height": window[1], "deviceScaleFactor": 1, "mobile": False}
            self._browser.send("Emulation.setDeviceMetricsOverride", self._session, **metrics)
        self._ping()  # the recorder is then in place
        [reply] = self._browser.replies([self._browser.send("Page.navigate", self._session, url=url)], _REPLY_S)
        self._ping()
        if self._status and self._status >= 400:
            raise ConfigError(f"cannot open {name}: its server answered {self._status}")
        if not reply:
            raise ConfigError(f"cannot open {name}: no answer came")
        if failure := reply["error"]["message"] if "error" in reply else reply["result"].get("errorText"):
            raise ConfigError(f"cannot open {name}: {failure}")

    def _ping(self) -> None:
        self._browser.replies([self._browser.send("Runtime.evaluate", self._session, expression="0")], _SETTLE_S)

    def _is_done(self, frames: int) -> bool:
        """The recorder stops each animation at its last frame. One that is behind another is waited for."""
        counts = [each.frames for each in self._tap.recordings.values() if each.frames]
        if counts and min(counts) >= frames:
            return True
        if not self._is_idle():
            return False
        # It may only be waiting for the device or a compiler, or be in a long script.
        before = time.monotonic()
        self._tap.settle(_SETTLE_S)
        self._ping()
        if 0.5 < time.monotonic() - before < _SETTLE_S:
            self._loaded_s = time.monotonic()
        return self._is_idle()

    def _is_idle(self) -> bool:
        quiet_s = time.monotonic() - max(self._loaded_s, self._tap.heard_s)
        return quiet_s > (_IDLE_S if self._tap.recordings else _IDLE_AT_FIRST_S)

    def _hear(self, message: Message, _: bytes) -> None:
        params = message.get("params", {})
        match message.get("method"):
            case "Target.attachedToTarget":
                self._enter(params["sessionId"], params["targetInfo"]["type"])
            case "Network.requestWillBeSent" | "Network.dataReceived":
                self._loaded_s = time.monotonic()
            case "Network.responseReceived" if params["type"] == "Document":
                self._status = self._status or params["response"]["status"]
            case "Page.javascriptDialogOpening":
                self._browser.send("Page.handleJavaScriptDialog", message["sessionId"], accept=True)
            case "Inspector.targetCrashed" if message.get("sessionId") == self._session:
                self._has_crashed = True
            case "Runtime.exceptionThrown":
                details = params["exceptionDetails"]
                self._complain(details.get("exception", {}).get("description") or details["text"])
            case "Runtime.consoleAPICalled" if params["type"] == "error":
                self._complain(" ".join(str(each.get("value", each.get("description"))) for each in params["args"]))
            case "Log.entryAdded":
                entry = params["entry"]
                is_of_webgpu = entry["source"] == "rendering"
                if (entry["level"] == "error" or is_of_webgpu) and not entry.get("url", "").endswith("/favicon.ico"):
                    self._complain(f"{entry['text']} {entry.get('url', '') if entry['source'] == 'network' else ''}")
        self._tap.takes(message)  # last, since it lets a new target run

    def _enter(self, session: str, kind: str) -> None:
        if kind == "page":
            self._session = self._session or session
        for domain in ("Log", "Inspector") if kind in DOCUMENTS else ("Log",):
            self._browser.send(f"{domain}.enable", session)
        self._browser.send("Network.enable", session, maxTotalBufferSize=1, maxResourceBufferSize=1)

    def _complain(self, text: str) -> None:
        line = printable(text.partition("\n")[0].strip())[:300]
        if line not in self._complaints and len(self._complaints) < _MAX_COMPLAINTS:
            self._complaints.add(line)
            self._say(f"gpureport: the page says: {line}")
