"""The operations that start AMD's runtime. Each runs in a process of its own."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Mapping

from ._call import operate_in_child
from ._types import AnyPath
from .reports import DoctorReport, LoadReport


def doctor() -> DoctorReport:
    """Reports the GPUs, HIP, HSA, roctx and the variables, and explains each miss.

    >>> all(finding["message"] for finding in kpack.doctor().driver["trail"])
    True
    """
    return operate_in_child(DoctorReport, ["doctor", "--json"])


def load(
    path: AnyPath,
    *,
    key: str | None = None,
    gpu: int | None = None,
    define: Mapping[str, int] | None = None,
) -> LoadReport:
    """Loads code onto the GPUs present, through HSA, and times each step.

    Code that does not load is in the report. With no GPU or no runtime, it raises `Error`.
    """
    Path(os.fsdecode(path)).stat()
    flags = [f"--define={name}={address}" for name, address in (define or {}).items()]
    flags += [f"--key={key}"] if key is not None else []
    flags += [f"--gpu={gpu}"] if gpu is not None else []
    return operate_in_child(LoadReport, ["load", "--json", *flags, "--", os.fspath(path)])
