"""Numbers as people read them."""

import math

_PREFIXES = {-3: "n", -2: "u", -1: "m", 0: "", 1: "k", 2: "M", 3: "G", 4: "T", 5: "P"}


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
