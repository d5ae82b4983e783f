"""Where a texture's wrong texels lie, in the terms of an image: x, y, layers and channels."""

import numpy as np

from gpureport.numerics.dtypes import Array
from gpureport.results.texels import CHANNELS, Axes, coordinate, texel_name

# Of a bad row, column or block. The rest of it may be right by chance.
MOSTLY = 0.75
_NOUNS = {"x": "column", "y": "row", "z": "slice"}


def as_layers(values: Array, axes: Axes) -> Array:
    """By layer, row, column and channel, whichever of those axes it has."""
    sizes = dict(zip(axes, values.shape, strict=True))
    return values.reshape(-1, sizes.get("y", 1), sizes["x"], sizes.get("channel", 1))


def worst_layer(wrong: Array) -> int | None:
    """Of an array by layers: the one that a report draws, or None if there is no other."""
    return int(wrong.sum(axis=(1, 2, 3)).argmax()) if len(wrong) > 1 else None


def describe_texels(wrong: Array, axes: Axes) -> str:
    layers = as_layers(wrong, axes)
    texels, channels = np.asarray(layers.any(axis=3)), _channels(wrong_shares(layers, 3) > 0)
    if texels.all() and not channels:
        return "every texel"
    if np.count_nonzero(texels) == 1 < texels.size:
        index = np.unravel_index(texels.argmax(), texels.shape)[-sum(axis != "channel" for axis in axes) :]
        places = [f"the texel at {texel_name(axes, [int(each) for each in index])}"]
    else:
        bad_layers = wrong_shares(texels, 0) > 0
        places = [_within_layer(texels[bad_layers], "y" in axes), _along(bad_layers, axes[0])]
    words = ", in ".join(filter(None, [*places, channels]))
    return words and f"only {words}"


def wrong_shares(wrong: Array, axis: int) -> Array:
    """How much is wrong at each index of that axis."""
    return np.asarray(wrong.mean(axis=tuple(other for other in range(wrong.ndim) if other != axis)))


def _channels(is_bad: Array) -> str:
    if is_bad.all():
        return ""
    *others, last = (CHANNELS[each] for each in np.flatnonzero(is_bad))
    return f"the {', '.join(others)} and {last} channels" if others else f"the {last} channel"


def _within_layer(texels: Array, has_rows: bool) -> str:
    """A block of rows and columns, or else whole rows and whole columns, as the edges of an image are."""
    of_rows, of_columns = wrong_shares(texels, 1), wrong_shares(texels, 2)
    rows, columns = of_rows > 0, of_columns > 0
    if not has_rows:
        return _along(columns, "x", "texel")
    if texels[:, rows][:, :, columns].mean() >= MOSTLY and not (rows.all() and columns.all()):
        return ", in ".join(filter(None, [_along(columns, "x"), _along(rows, "y")]))
    for least in (1, MOSTLY):
        rows, columns = of_rows >= least, of_columns >= least
        if not texels[:, ~rows][:, :, ~columns].any():
            if (width := _border_width(rows)) and width == _border_width(columns):
                return f"the border, {width} texel{'s' if width > 1 else ''} wide"
            both = _along(columns, "x"), _along(rows, "y")
            return ", and ".join(both) if all(both) else ""
    return ""


def _border_width(is_bad: Array) -> int:
    """Zero unless the bad ones are the same number at each end."""
    width = int(is_bad.argmin())
    return width if is_bad[len(is_bad) - width :].all() and np.count_nonzero(is_bad) == 2 * width else 0


def _along(is_bad: Array, axis: str, noun: str = "") -> str:
    """Empty where all are bad or none is, and where they have no simple form."""
    indexes, noun = np.flatnonzero(is_bad), noun or _NOUNS.get(axis, axis)
    if len(indexes) in (0, len(is_bad)):
        return ""
    first, last, end = int(indexes[0]), int(indexes[-1]), len(is_bad) - 1
    start = coordinate(axis, first)
    if first == last:
        if noun == axis:
            return start
        return f"the {'last' if last else 'first'} {noun}, {start}" if last in (0, end) else f"the {noun} at {start}"
    if len(indexes) == last - first + 1:
        if noun == axis:
            return f"{noun}s {first} to {last}"
        return f"the {noun}s from {start}" + ("" if last == end else f" to {last}")
    if width := _border_width(is_bad):
        return f"the first and last {noun}s" if width == 1 else f"the first and last {width} {noun}s"
    period = int(np.gcd.reduce(np.diff(indexes)))
    if period > 1 and len(indexes) > 2 and len(indexes) >= MOSTLY * len(range(first % period, end + 1, period)):
        return f"the {noun}s whose {'index' if noun == axis else axis} is {first % period} modulo {period}"
    return ""
