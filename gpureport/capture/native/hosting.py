"""Records a library that this very process loads by ctypes, as under `pytest --gpureport`. It has no auditor."""

import contextlib
import ctypes
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from gpureport.capture.native.serving import LIBRARY_NAME, Recorders


@contextlib.contextmanager
def recording_ctypes(recorders: Recorders) -> Iterator[None]:
    original, loaded = ctypes.CDLL.__init__, set[Path]()

    def load(library: ctypes.CDLL, name: Any, *args: Any, **kwargs: Any) -> None:
        path = Path(os.fsdecode(name or ""))
        is_candidate = LIBRARY_NAME.search(path.name) and path.is_file()
        if is_candidate and (recorder := recorders.for_library(path.resolve(), os.getpid())):
            loaded.add(recorder)
            name = str(recorder)
        original(library, name, *args, **kwargs)

    with mock.patch.object(ctypes.CDLL, "__init__", load):
        yield
    for recorder in loaded:
        ctypes.CDLL(str(recorder)).gpureport_end_recording()
