"""How fast the host's threads read from L1 and from main memory."""

import itertools
import statistics
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from gpureport.hardware.host import Host
from gpureport.results.report import HostBandwidth

_MIB = 1 << 20
_ROUNDS = 3
_EVERY_COUNT_UP_TO = 16
# One NumPy call reads this much with the interpreter's lock released, so that threads rarely wait for it.
_L1_CALL_BYTES = 128 * _MIB
_MEMORY_CALL_BYTES = 16 * _MIB

Words = NDArray[np.int32]


def thread_counts(cpus: int) -> list[int]:
    """From one thread to the CPU count (by doubling, on a large machine), then two, three and four times it."""
    doubled = (1 << power for power in range(cpus.bit_length()))
    return sorted({*range(1, min(cpus, _EVERY_COUNT_UP_TO) + 1), *doubled, *range(cpus, 4 * cpus + 1, cpus)})


def measure_bandwidth(host: Host, round_s: float) -> tuple[HostBandwidth, ...]:
    sources: dict[Literal["l1", "memory"], Iterator[Words]] = {
        "l1": itertools.repeat(_l1_block(host)),
        # The threads share one cursor, so a block is read again only after all the others have evicted it.
        "memory": itertools.cycle(_memory_blocks(host)),
    }
    results = []
    for level, blocks in sources.items():
        for threads in thread_counts(host.usable_cpus):
            rate = statistics.median(_read_rate(blocks, threads, round_s) for _ in range(_ROUNDS))
            results.append(
                HostBandwidth(level=level, threads=threads, bytes_per_s=rate, bytes_per_s_per_thread=rate / threads)
            )
    return tuple(results)


def _l1_block(host: Host) -> Words:
    """Three quarters of the smallest L1, seen many times over through a stride of zero."""
    sizes = (cache.size_bytes for cache in host.caches if cache.level == 1 and cache.kind != "instruction")
    count = min(sizes, default=32 * 1024) * 3 // 4 // 4
    padded = np.arange(count + 16, dtype=np.int32)
    start = -padded.ctypes.data % 64 // 4  # a load that straddles two cache lines costs two
    return np.broadcast_to(padded[start : start + count], (_L1_CALL_BYTES // (4 * count), count))


def _memory_blocks(host: Host) -> list[Words]:
    cached_bytes = max((cache.size_bytes * (cache.instances or 1) for cache in host.caches), default=0)
    size_bytes = min(max(4 * cached_bytes, 256 * _MIB), 2048 * _MIB, host.memory_bytes // 8)
    # Written, not just allocated: untouched pages all map to one page of zeros.
    return list(np.ones((max(1, size_bytes // _MEMORY_CALL_BYTES), 1, _MEMORY_CALL_BYTES // 4), np.int32))


def _read_rate(blocks: Iterator[Words], threads: int, duration_s: float) -> float:
    starts: list[float] = []
    ready = threading.Barrier(threads, action=lambda: starts.append(time.perf_counter()))

    def read(_: int) -> tuple[int, float]:
        ready.wait()
        read_bytes = 0
        while not read_bytes or time.perf_counter() < starts[0] + duration_s:
            block = next(blocks)
            block.max(axis=1)  # the integer maximum is a plain SIMD loop, which keeps up with L1
            read_bytes += block.nbytes
        return read_bytes, time.perf_counter()

    with ThreadPoolExecutor(threads) as pool:
        sizes, ends = zip(*pool.map(read, range(threads)), strict=True)
    return float(sum(sizes) / (max(ends) - starts[0]))
