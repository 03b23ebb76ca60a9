"""Recording a trace from inside a program."""

from __future__ import annotations

import ctypes
import os
import re
import threading
from contextlib import suppress
from pathlib import Path

from . import _native
from ._call import operate
from ._errors import UsageError
from ._types import AnyPath
from .reports import Trace

_LOG_VARIABLE = "ROCM_KPACK_TRACE_LOG"
_one_at_a_time = threading.Lock()


def _send_loads_to(log: str | None) -> list[str]:
    """Tells each of kpack's C libraries where to log its loads. Returns those that are too old."""
    # A library that has loaded nothing yet reads the variable.
    if log is None:
        os.environ.pop(_LOG_VARIABLE, None)
    else:
        os.environ[_LOG_VARIABLE] = log
    maps = os.fsdecode(Path("/proc/self/maps").read_bytes())
    deaf = []
    for path in sorted(
        set(re.findall(r"/.*/lib(?:kpack_hip|rocm_kpack)[^/\n]*\.so[.\d]*$", maps, re.M))
    ):
        with suppress(OSError):
            library = ctypes.CDLL(path, os.RTLD_NOLOAD)
            if hasattr(library, "kpack_set_trace_log"):
                library.kpack_set_trace_log(log and os.fsencode(log))
            else:
                deaf.append(path)
    return deaf


class record:
    """Records this process's scopes, operators, loads and GPU events into the folder `output`.

    >>> with kpack.trace.record("trace") as recording, kpack.roctx.scope("step"):
    ...     pass
    >>> recording.trace.perfetto.exists(), recording.trace.summary.scopes
    (True, 1)

    The folder must not hold an earlier trace. The files are written as the block ends, also if it
    ends with an exception.
    """

    __module__ = "kpack.trace"
    warnings: list[str]
    """Why some events will be missing, such as that there is no GPU driver."""
    trace: Trace
    """The files and their summary, once the block has ended."""

    def __init__(self, output: AnyPath) -> None:
        self._output = Path(os.fsdecode(output)).absolute()

    def __enter__(self) -> record:
        if not _one_at_a_time.acquire(blocking=False):
            raise UsageError("this process is being recorded already")
        try:
            self._capture = _native.Capture(self._output)
        except BaseException:
            _one_at_a_time.release()
            raise
        self._pid = os.getpid()
        self._outer_log = os.environ.get(_LOG_VARIABLE)
        deaf = _send_loads_to(str(self._output / "kfd.log"))
        self.warnings = self._capture.warnings()
        self.warnings += [f"{path} is AMD's or older, so its loads may be missing" for path in deaf]
        if self._outer_log:
            self.warnings.append(f"this block's scopes and loads will not be in {self._outer_log}")
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            _send_loads_to(self._outer_log)
            self._capture.stop(self._outer_log)
        finally:
            _one_at_a_time.release()
        # The child of a fork leaves the files to its parent.
        if os.getpid() == self._pid:
            arguments = {"log": self._output / "kfd.log", "output": self._output, "topology": None}
            self.trace = operate("trace.convert", Trace, {**arguments, "progress": None})
