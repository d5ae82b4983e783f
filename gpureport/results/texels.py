"""The names of a texture's axes and channels, by which a finding says where in an image it lies."""

from collections.abc import Sequence

# One for each axis of a texture's array: "layer", "sample" or "z"; "y"; "x"; and "channel". Empty for a buffer.
Axes = tuple[str, ...]

CHANNELS = ("red", "green", "blue", "alpha")
_IN_A_SHADER = ("x", "y", "z", "layer", "sample", "channel")


def coordinate(axis: str, at: int) -> str:
    if axis == "channel" and 0 <= at < len(CHANNELS):  # a report that is merged may hold anything
        return CHANNELS[at]
    return f"{axis} = {at}" if axis in ("x", "y", "z") else f"{axis} {at}"


def texel_name(axes: Axes, index: Sequence[int]) -> str:
    """In a shader's order, which is the reverse of the array's: "x = 19, y = 11, layer 1, blue"."""
    at = dict(zip(axes, index, strict=False))
    return ", ".join(coordinate(axis, at[axis]) for axis in _IN_A_SHADER if axis in at)


def index_name(axes: Axes, index: Sequence[int]) -> str:
    """The index that the saved arrays and `trace` take, and what that is in a texture."""
    return f"{list(index)} ({texel_name(axes, index)})" if axes else str(list(index))
