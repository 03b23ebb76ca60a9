"""Code-object loads, page faults and migrations on one timeline."""

from __future__ import annotations

import os
import subprocess
from typing import Sequence

from . import _command
from ._call import operate
from ._recording import record
from ._types import AnyPath, Listener
from .reports import Trace

__all__ = ["convert", "record", "run"]


def run(
    command: Sequence[AnyPath],
    output: AnyPath,
) -> int:
    """Runs a command, records it into the folder `output`, and returns its exit status.

    >>> kpack.trace.run(["true"], "trace")
    0
    >>> kpack.trace.convert("trace/kfd.log", "again").summary.faults
    0
    """
    if isinstance(command, (str, bytes)):
        raise TypeError("command is a list of words")
    words = ["trace", "run", f"--output={os.fsdecode(output)}", "--", *map(os.fsdecode, command)]
    return subprocess.call([*_command.program(), *words])


def convert(
    log: AnyPath,
    output: AnyPath,
    *,
    topology: AnyPath | None = None,
    progress: Listener = None,
) -> Trace:
    """Turns a log into a Perfetto trace and a ROCpd database.

    `topology` is the folder that holds ``nodes``. The default is the one beside the log.
    """
    return operate("trace.convert", Trace, locals())
