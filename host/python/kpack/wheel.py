"""Splitting a wheel into a host wheel and one wheel for each device."""

from __future__ import annotations

from . import _keywords
from ._call import operate, with_keywords
from ._types import AnyPath, Unpack
from .reports import WheelReport

__all__ = ["split"]


@with_keywords
def split(
    path: AnyPath,
    output: AnyPath,
    *,
    as_directories: bool = False,
    **options: Unpack[_keywords.WheelOptions],
) -> WheelReport:
    """Splits a wheel, or the folder that it unpacks to, into wheels in the folder `output`.

    >>> report = kpack.wheel.split("demo-1.0-py3-none-linux_x86_64.whl", "out", targets="gfx1100")
    >>> len(report.wheels)
    2

    `as_directories` is short for ``output_format="directory"``.
    """
    if as_directories:
        options["output_format"] = "directory"
    return operate("wheel.split", WheelReport, locals())
