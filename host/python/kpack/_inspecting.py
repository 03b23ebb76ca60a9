"""The operations that look inside files, and change none of them."""

from __future__ import annotations

import builtins
from typing import List, Mapping

from ._call import operate
from ._types import AnyPath, Listener, Names, Paths
from .reports import (
    CheckReport,
    DiffReport,
    ExtractReport,
    KernelsReport,
    ListReport,
    PlaceReport,
    ScanReport,
    SizeReport,
    Unbundled,
)


def check(
    path: AnyPath,
    *,
    targets: Names = (),
    allow: Names = (),
    jobs: int = 0,
    progress: Listener = None,
) -> CheckReport:
    """Finds out, with no GPU, whether an install will run on `targets`.

    >>> _ = kpack.split("libfat.so", "out", targets="gfx1100")
    >>> report = kpack.check("out", targets="gfx1201")
    >>> report.ok, report.problems[0].cause
    (False, 'not_built_for_gpu')

    A problem is in the report, and raises nothing. One whose cause is in `allow` is only a note.
    """
    return operate("check", CheckReport, locals())


def scan(
    path: AnyPath,
    *,
    jobs: int = 0,
    progress: Listener = None,
) -> ScanReport:
    """Tells what a tree holds and what each target costs. `kpack.scanner` takes your own visitors.

    >>> kpack.scan("libfat.so").files[0].kind
    'bundled'
    """
    return operate("scan", ScanReport, locals())


def size(
    path: AnyPath,
    *,
    targets: Names = (),
    svg: AnyPath | None = None,
    progress: Listener = None,
) -> SizeReport:
    """Tells where the bytes go, and draws that in the file `svg`.

    >>> [share.name for share in kpack.size("libfat.so", targets="gfx1100").targets]
    ['gfx1100']
    """
    return operate("size", SizeReport, locals())


def diff(
    first: AnyPath,
    second: AnyPath,
    *,
    targets: Names = (),
    progress: Listener = None,
) -> DiffReport:
    """Tells which kernels came, went or changed between two builds.

    >>> kpack.diff("libfat.so", "libfat.so").changes
    []
    """
    return operate("diff", DiffReport, locals())


def list(
    path: AnyPath,
    *,
    targets: Names = (),
    progress: Listener = None,
) -> ListReport:
    """Lists the code objects of an archive, bundle, binary, wheel or folder.

    >>> [found.key for found in kpack.list("libfat.so", targets="gfx1100").objects]
    ['libfat.so#0', 'libfat.so#1', 'libfat.so#2']
    """
    return operate("list", ListReport, locals())


def kernels(
    path: AnyPath,
    *,
    key: str | None = None,
    targets: Names = (),
    progress: Listener = None,
) -> KernelsReport:
    """Gives each kernel's size, registers, LDS and arguments.

    >>> kernel = kpack.kernels("scale.hsaco").objects[0].kernels[0]
    >>> kernel.name, [argument.size for argument in kernel.args]
    ('scale', [8, 4])
    """
    return operate("kernels", KernelsReport, locals())


def extract(
    path: AnyPath,
    output: AnyPath,
    *,
    key: str | None = None,
    targets: Names = (),
    strip_debug: bool = False,
    progress: Listener = None,
) -> ExtractReport:
    """Writes code objects into the folder `output`.

    >>> kpack.extract("libfat.so", "out", key="libfat.so#0", targets="gfx1100").files[0].name
    'libfat.so#0.gfx1100.hsaco'
    """
    return operate("extract", ExtractReport, locals())


def unbundle(
    paths: Paths,
    output: AnyPath | None = None,
    *,
    target: str | None = None,
    skip_host: bool = False,
    progress: Listener = None,
) -> builtins.list[Unbundled]:
    """Writes out every entry of offload bundles, to `output` or to a folder beside each input.

    >>> kpack.unbundle("libfat.so")[0].folder.name
    'libfat.unbundled'

    `skip_host` leaves out the host's entries, and numbers the others as AMD's tool does.
    """
    return operate("unbundle", List[Unbundled], locals())


def place(
    path: AnyPath,
    output: AnyPath,
    *,
    base: int,
    key: str | None = None,
    target: str | None = None,
    define: Mapping[str, int] | None = None,
) -> PlaceReport:
    """Writes the image of one code object for `base`. `define` has its external symbols' addresses.

    >>> placed = kpack.place("scale.hsaco", "image", base=1 << 32, define={"firmware_gain": 64})
    >>> placed.kernels[0].descriptor > placed.base
    True
    """
    return operate("place", PlaceReport, {**locals(), "define": dict(define or {})})
