"""Points the errors of wgpu-native 29 at the author's own file. It only knows the lines of the rewritten text."""

import re

from gpureport.engines.interface import RefusedError
from gpureport.engines.webgpu.device import DriverError
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.source import Source

_POSITION = re.compile(r"┌─ wgsl:(\d+):(\d+)")
_UNDERLINED_LINE = re.compile(r"^\s*(\d+) │.*\n\s*│[ │]*\^", re.MULTILINE)
_QUOTED_LINE = re.compile(r"^ *(\d+)(?= │)", re.MULTILINE)


def located(error: DriverError, source: Source, kernel: Kernel) -> RefusedError:
    place, detail = kernel.module.source.place(kernel.entry.syntax.name.start), error.detail
    if position := _POSITION.search(detail):
        line, column = int(position[1]), int(position[2])
        # A validation error starts at the enclosing function. The underlined line is the one at fault.
        if (underlined := _UNDERLINED_LINE.search(detail)) and "╭" in detail and int(underlined[1]) != line:
            line, column = int(underlined[1]), 1
        place = source.place_at(line, column)
        detail = _POSITION.sub(lambda _: f"┌─ {place}", detail)
        detail = _QUOTED_LINE.sub(lambda found: str(source.place_at(int(found[1])).line).rjust(len(found[0])), detail)
    headline = re.search(r"Shader .*?error: (.*)", detail)
    notes = re.findall(r"^\s*= (?!note)(.*)", detail, re.MULTILINE)
    return RefusedError(": ".join([headline[1], *notes[-1:]]) if headline else error.cause, place, detail)
