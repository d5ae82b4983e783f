"""Numbers, and text from users and drivers, as people read them. Each format then applies its own escaping."""

import math
import re
import unicodedata
from collections.abc import Collection
from itertools import islice

_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")
_BEYOND_PLAIN_ASCII = re.compile(r"[^\t\n -~]")
_CODE_SPAN = re.compile(r"(?<![\w`])`([^`\s](?:[^`\n]{0,78}[^`\s])?)`(?![\w`])")
_PREFIXES = {-3: "n", -2: "u", -1: "m", 0: "", 1: "k", 2: "M", 3: "G", 4: "T", 5: "P"}


def printable(text: str) -> str:
    """Drop colour codes, and spell out control characters, lone surrogates and the like as `\\x1b`."""
    if text.isprintable():
        return text
    return _BEYOND_PLAIN_ASCII.sub(_spell_out, _COLOUR_CODE.sub("", text).replace("\r\n", "\n"))


def _spell_out(match: re.Match[str]) -> str:
    character = match[0]
    visible = character.isprintable() or unicodedata.category(character) == "Zs"
    return character if visible else ascii(character)[1:-1]


def clip(text: str, limit: int) -> str:
    """Cut the middle: a compiler's message starts with its point, and a traceback ends with it."""
    if len(text) <= limit:
        return text
    head = limit * 2 // 3
    return f"{text[:head]} [... {len(text) - limit:,} characters left out ...] {text[head - limit :]}"


def one_line(text: str, limit: int = 600) -> str:
    return printable(clip(text, limit)).replace("\n", " ").replace("\t", " ").strip()


def code_spans(advice: str) -> list[tuple[str, bool]]:
    """Its pieces, with whether each stood in backticks. For sentences, never for names."""
    return [(piece, index % 2 == 1) for index, piece in enumerate(_CODE_SPAN.split(advice)) if piece]


def listed(names: Collection[str], limit: int = 6) -> str:
    shown = ", ".join(clip(name, 120) for name in islice(names, limit))
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit:,} more"


def left_out(count: int, noun: str) -> str:
    """What a report says where it cuts a list short; nothing where it did not."""
    return f"Left out for size: {counted(count, f'more {noun}')}. All are in report.json." if count > 0 else ""


def si(value: float, unit: str) -> str:
    """Three significant digits under an SI prefix, in ASCII: `si(1.234e9, "B/s")` is "1.23 GB/s"."""
    if value == 0 or not math.isfinite(value):
        return f"{value:g} {unit}".rstrip()
    # Rounding comes first, so that 999.7 moves up to 1.00 k.
    digits, _, power = f"{value:.2e}".partition("e")
    thousands, shift = divmod(int(power), 3)
    if thousands not in _PREFIXES:
        return f"{value:.2e} {unit}".rstrip()
    return f"{float(digits) * 10**shift:.{2 - shift}f} {_PREFIXES[thousands]}{unit}".rstrip()


def percent(share: float) -> str:
    """A share that is not quite 0 or 1 never reads as 0% or 100%."""
    if 0 < share < 0.01:
        return "<1%"
    if 0.99 < share < 1:
        return "99%"
    if 1 < share < 1.01:
        return "101%"
    return f"{share:.0%}" if share < 10 else f"{share:.3g}x"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def number(value: int | float | str, digits: int = 9) -> str:
    """An element's value. Nine digits tell any two f32 apart."""
    return f"{value:.{digits}g}" if isinstance(value, float) else str(value)
