"""The one roctx that this process's ranges go to."""

from __future__ import annotations

import os
import sys
import threading
from pathlib import Path
from types import FrameType

from . import _native

_lock = threading.Lock()
_found: _native.Roctx | None = None


def roctx() -> _native.Roctx:
    """Searches on first use."""
    global _found
    if _found is None:
        with _lock:
            if _found is None:
                # pip's ROCm is beside the packages of this very Python.
                folders = [Path(folder) for folder in sys.path if Path(folder).is_absolute()]
                libraries = [it for folder in folders for it in folder.glob("_rocm_sdk_core*/lib")]
                _found = _native.Roctx(os.environ.get("ROCM_KPACK_ROCTX") == "build", libraries)
    return _found


def as_text(name: str) -> str:
    """A name that UTF-8 can hold, as one from a file system may not be."""
    return name if name.isascii() else name.encode(errors="backslashreplace").decode()


def place_of(frame: FrameType) -> tuple[str, int]:
    """The file and the line that a frame is running."""
    return as_text(frame.f_code.co_filename), frame.f_lineno or 0
