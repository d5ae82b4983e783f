"""Has the C library keep freed memory while a case runs."""

import contextlib
import ctypes
import platform
from collections.abc import Iterator

_GLIBC = ctypes.CDLL(None) if platform.system() == "Linux" and platform.libc_ver()[0] == "glibc" else None
# The parameters of mallopt(3).
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4
_KEEPING = {_MMAP_MAX: 0, _TRIM_THRESHOLD: 2**31 - 1}
_USUAL = {_MMAP_MAX: 65536, _MMAP_THRESHOLD: 32 << 20, _TRIM_THRESHOLD: 64 << 20}  # where glibc's own tuning ends up


@contextlib.contextmanager
def freed_memory_kept() -> Iterator[None]:
    """Left alone, glibc fetches new pages for each large array."""
    if not _GLIBC:
        yield
        return
    for setting in _KEEPING.items():
        _GLIBC.mallopt(*setting)
    try:
        yield
    finally:
        for setting in _USUAL.items():
            _GLIBC.mallopt(*setting)
        _GLIBC.malloc_trim(0)
