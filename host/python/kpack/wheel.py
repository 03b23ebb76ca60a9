"""Splitting a wheel into a host wheel and one wheel for each device."""

from __future__ import annotations

from ._call import operate
from ._types import AnyPath, Listener, Names
from .reports import WheelReport

__all__ = ["split"]


def split(
    path: AnyPath,
    output: AnyPath,
    *,
    targets: Names = (),
    device_package_prefix: str | None = None,
    overlay_root: str | None = None,
    device_requires_dist: Names = (),
    rocm_bootstrap: bool = True,
    databases: Names | None = None,
    as_directories: bool = False,
    generate_variant_wheel: bool = False,
    variant_label: str = "variant",
    tmp_dir: AnyPath | None = None,
    any_hip: bool = False,
    shim: AnyPath | None = None,
    compression: str = "zstd",
    level: int | None = None,
    plain: bool = False,
    keep_going: bool = False,
    drop_signature: bool = False,
    strip_debug: bool = False,
    debug_dir: AnyPath | None = None,
    jobs: int = 0,
    progress: Listener = None,
) -> WheelReport:
    """Splits a wheel, or the folder that it unpacks to, into wheels in the folder `output`.

    >>> report = kpack.wheel.split("demo-1.0-py3-none-linux_x86_64.whl", "out", targets="gfx1100")
    >>> len(report.wheels)
    2

    The arguments are the flags of ``kpack wheel split``. Without `rocm_bootstrap`, the host wheel
    does not require that package. `as_directories` writes a folder in place of each wheel.
    """
    return operate("wheel.split", WheelReport, locals())
