"""Imports wgpu with its C declarations precompiled.

Left to itself, wgpu-py 0.33 has cffi parse the C header at import, and all of its typedefs again for each new type
string. That is most of a short run. cffi's own out-of-line mode does the parsing once, and the result is cached.
"""

import contextlib
import hashlib
import io
import os
import runpy
import tempfile
from pathlib import Path
from typing import Any

import cffi
import wgpu


class _PrecompiledFFI:
    """Stands in for `cffi.FFI` while wgpu's backend is imported."""

    def cdef(self, header: str) -> None:
        ffi = _precompiled(header)
        vars(self).update({name: getattr(ffi, name) for name in dir(ffi) if not name.startswith("_")})

    def set_source(self, name: str, source: None) -> None:
        pass


def _precompiled(header: str) -> Any:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "gpureport")
    cached = folder / f"wgpu_{hashlib.sha256((cffi.__version__ + header).encode()).hexdigest()[:16]}.py"
    if os.access(cached, os.R_OK):
        return runpy.run_path(str(cached))["ffi"]
    builder = _FFI()
    builder.cdef(header)
    builder.set_source("wgpu_declarations", None)
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(io.StringIO()):
        built = Path(scratch, cached.name)
        builder.emit_python_code(str(built))
        with contextlib.suppress(OSError):  # without a cache, the next start is merely slower
            folder.mkdir(parents=True, exist_ok=True)
            partial = cached.with_suffix(f".{os.getpid()}")
            partial.write_bytes(built.read_bytes())
            partial.replace(cached)
        return runpy.run_path(str(built))["ffi"]


_FFI, cffi.FFI = cffi.FFI, _PrecompiledFFI
try:
    import wgpu.backends.wgpu_native
finally:
    cffi.FFI = _FFI

__all__ = ["wgpu"]
