"""Runs in place of a Chromium that a Node program starts, and starts that with a tap on its pages."""

import json
import os
import select
import signal
import sys
from collections.abc import Iterator
from pathlib import Path

from gpureport.capture import source_maps
from gpureport.capture.pages.devtools import COMMANDS_FD, PIPE_FLAG, REPLIES_FD, Browser, Message, Pipe
from gpureport.capture.pages.tap import Tap

# These wait for the work that a page has submitted, which would otherwise count as unfinished.
_ENDINGS = {
    "Browser.close",
    "Page.close",
    "Page.navigate",
    "Page.navigateToHistoryEntry",
    "Page.reload",
    "Target.closeTarget",
    "Target.disposeBrowserContext",
}
_PATIENCE_S, _TURN_S = 5, 0.2


def main() -> None:
    folder, *command = sys.argv[1:]
    signalled: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: signalled.append(number))
    try:
        browser = Browser(command)
    except OSError as error:
        sys.exit(f"cannot run '{command[0]}': {error.strerror}")
    tap = Tap(browser, Path(folder), source_maps.SourceMaps(fetch=source_maps.download))
    for _ in _pass_on(browser, tap) if PIPE_FLAG in command else _listen(browser, tap):
        if signalled or browser.pipe.is_closed:
            break
    tap.settle(_PATIENCE_S)
    tap.close()
    sys.exit(browser.close(_PATIENCE_S))


def _pass_on(browser: Browser, tap: Tap) -> Iterator[None]:
    """Between the browser and a program that drives it over the pipe. Yields after each turn."""
    for end in (COMMANDS_FD, REPLIES_FD):
        os.set_blocking(end, True)
    client = Pipe(COMMANDS_FD, REPLIES_FD)

    def hear(message: Message, raw: bytes) -> None:
        # The tap sees a new target first, so its commands come before the one that lets the target run.
        if not tap.takes(message):
            client.send(raw)

    browser.listener = hear
    while not client.is_closed:
        if client in select.select([client, browser.pipe], [], [], _TURN_S)[0]:
            for raw in client.receive():
                if json.loads(raw).get("method") in _ENDINGS:
                    tap.settle(_PATIENCE_S)
                browser.pipe.send(raw)
        browser.listen(0)
        yield


def _listen(browser: Browser, tap: Tap) -> Iterator[None]:
    """The program drives the browser over a port, so the tap has the pipe to itself."""
    browser.listener = lambda message, _: tap.takes(message)
    tap.attach()
    while True:
        browser.listen(_TURN_S)
        yield
