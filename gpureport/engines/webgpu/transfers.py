"""Moves a large buffer's bytes a piece at a time, since wgpu would stage a whole second copy of them."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpureport.numerics.dtypes import Array

PIECE_BYTES = 4 << 20


def write(queue: Any, buffer: Any, content: Array) -> None:
    if len(content) <= PIECE_BYTES:
        queue.write_buffer(buffer, 0, content)
        return
    for start in range(0, len(content), PIECE_BYTES):
        queue.write_buffer(buffer, start, content[start : start + PIECE_BYTES])
        queue.on_submitted_work_done_sync()  # for the piece before, which the adapter has copied meanwhile
        queue.submit([])


def read(device: Any, buffer: Any, size: int, stagings: Sequence[Any]) -> Array:
    """Each of the two `stagings` holds a piece, so that the adapter fills one while the other is emptied."""
    content = np.empty(size, np.uint8)
    pieces = list(zip(range(0, size, PIECE_BYTES), itertools.cycle(stagings), strict=False))

    def fetch(start: int, staging: Any) -> None:
        encoder = device.create_command_encoder()
        encoder.copy_buffer_to_buffer(buffer, start, staging, 0, min(PIECE_BYTES, size - start))
        device.queue.submit([encoder.finish()])

    fetch(*pieces[0])
    for (start, staging), following in itertools.zip_longest(pieces, pieces[1:]):
        piece = content[start : start + PIECE_BYTES]
        staging.map_sync("READ_NOSYNC", 0, len(piece))
        if following:
            fetch(*following)
        piece[:] = np.frombuffer(staging.read_mapped(0, len(piece), copy=False), np.uint8)
        staging.unmap()
    return content
