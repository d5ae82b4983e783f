"""Runs in place of a browser that Playwright starts, and passes their messages on while a tap records the pages."""

import json
import os
import select
import sys
from pathlib import Path

from gpureport.capture import source_maps
from gpureport.capture.pages.devtools import COMMANDS_FD, REPLIES_FD, Browser, Message, Pipe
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
_PATIENCE_S = 5


def main() -> None:
    folder, *command = sys.argv[1:]
    for end in (COMMANDS_FD, REPLIES_FD):
        os.set_blocking(end, True)
    client = Pipe(COMMANDS_FD, REPLIES_FD)
    try:
        browser = Browser(command)
    except OSError as error:
        sys.exit(f"cannot run '{command[0]}': {error.strerror}")
    tap = Tap(browser, Path(folder), source_maps.SourceMaps(fetch=source_maps.download))

    def pass_on(message: Message, raw: bytes) -> None:
        # The tap sees a new target first, so its commands come before the one that lets the target run.
        if not tap.takes(message):
            client.send(raw)

    browser.listener = pass_on
    while not (client.is_closed or browser.pipe.is_closed):
        if client in select.select([client, browser.pipe], [], [])[0]:
            for raw in client.receive():
                if json.loads(raw).get("method") in _ENDINGS:
                    tap.settle(_PATIENCE_S)
                browser.pipe.send(raw)
        browser.listen(0)
    tap.settle(_PATIENCE_S)
    tap.close()
    sys.exit(browser.close(_PATIENCE_S))
