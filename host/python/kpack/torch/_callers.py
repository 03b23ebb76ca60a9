"""Finding the user's line that called an operator."""

from __future__ import annotations

import sys
from types import FrameType

from .. import _profiler

_NOT_THE_USERS = frozenset(("torch", "kpack", "contextlib", "threading", "concurrent"))


def caller() -> tuple[str, int]:
    """The file and line of the innermost frame that belongs to none of the layers in between."""
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in _NOT_THE_USERS:
            return _profiler.place_of(frame)
        frame = frame.f_back
    return "python.dispatch", 0
