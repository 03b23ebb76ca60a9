"""Code-object loads, page faults and migrations on one timeline."""

from __future__ import annotations

import errno
import os
import shutil
import subprocess
from pathlib import Path
from typing import Sequence

from . import _command
from ._call import operate
from ._errors import UsageError, from_native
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

    The folder must not hold an earlier trace. Notes and the summary go to standard error.
    """
    if isinstance(command, (str, bytes)):
        raise TypeError("command is a list of words")
    # The child could tell of these only by a status, which would pass for the command's.
    if not command:
        raise UsageError("the command has no words")
    if shutil.which(os.fsdecode(command[0])) is None:
        raise FileNotFoundError(errno.ENOENT, "no such program", os.fsdecode(command[0]))
    log = Path(os.fsdecode(output), "kfd.log")
    if log.exists():
        cause = "an earlier trace is there; choose another folder"
        raise from_native("Refused", f"{log}: {cause}", cause, log, None, None)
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
