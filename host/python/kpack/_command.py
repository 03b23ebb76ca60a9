"""The ``kpack`` command. It imports little, so that it starts quickly."""

from __future__ import annotations

import os
import signal
import sys

from . import _native


def program() -> list[str]:
    """The words that start the command in a new process, whatever its folder holds."""
    packages = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))  # noqa: PTH100, PTH120
    start = f"import sys; sys.path[0:0] = [{packages!r}]; from kpack._command import main"
    return [sys.executable, "-I", "-c", f"{start}; sys.exit(main())"]


def main(words: list[str] | None = None) -> int:
    """Runs the command in this process, which it treats as its own, and returns the status."""
    # Python's own settings would keep Ctrl-C from the command, and pass to what it runs.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    if sys.platform != "win32":
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    return _native.command(["kpack", *(sys.argv[1:] if words is None else words)], program())
