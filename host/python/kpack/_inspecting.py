"""The operations that look inside files, and change none of them."""

from __future__ import annotations

import builtins
from typing import List

from . import _keywords
from ._call import operate, with_keywords
from ._types import AnyPath, Paths, Unpack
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


@with_keywords
def check(path: AnyPath, **options: Unpack[_keywords.CheckOptions]) -> CheckReport:
    """Finds out, with no GPU, whether an install will run on `targets`.

    >>> _ = kpack.split("libfat.so", "out", targets="gfx1100")
    >>> report = kpack.check("out", targets="gfx1201")
    >>> report.ok, report.problems[0].cause
    (False, 'not_built_for_gpu')

    A problem is in the report, and raises nothing. One whose cause is in `allow` is only a note.
    """
    return operate("check", CheckReport, locals())


@with_keywords
def scan(path: AnyPath, **options: Unpack[_keywords.ScanOptions]) -> ScanReport:
    """Tells what a tree holds and what each target costs. `kpack.scanner` takes your own visitors.

    >>> kpack.scan("libfat.so").files[0].kind
    'bundled'
    """
    return operate("scan", ScanReport, locals())


@with_keywords
def size(
    path: AnyPath, *, svg: AnyPath | None = None, **options: Unpack[_keywords.SizeOptions]
) -> SizeReport:
    """Tells where the bytes go, and draws that in the file `svg`.

    >>> [share.name for share in kpack.size("libfat.so", targets="gfx1100").targets]
    ['gfx1100']
    """
    return operate("size", SizeReport, locals())


@with_keywords
def diff(first: AnyPath, second: AnyPath, **options: Unpack[_keywords.DiffOptions]) -> DiffReport:
    """Tells which kernels came, went or changed between two builds.

    >>> kpack.diff("libfat.so", "libfat.so").changes
    []
    """
    return operate("diff", DiffReport, locals())


@with_keywords
def list(path: AnyPath, **options: Unpack[_keywords.ListOptions]) -> ListReport:
    """Lists the code objects of an archive, bundle, binary, wheel or folder.

    >>> [found.key for found in kpack.list("libfat.so", targets="gfx1100").objects]
    ['libfat.so#0', 'libfat.so#1', 'libfat.so#2']
    """
    return operate("list", ListReport, locals())


@with_keywords
def kernels(path: AnyPath, **options: Unpack[_keywords.KernelsOptions]) -> KernelsReport:
    """Gives each kernel's size, registers, LDS and arguments.

    >>> kernel = kpack.kernels("scale.hsaco").objects[0].kernels[0]
    >>> kernel.name, [argument.size for argument in kernel.args]
    ('scale', [8, 4])
    """
    return operate("kernels", KernelsReport, locals())


@with_keywords
def extract(
    path: AnyPath, output: AnyPath, **options: Unpack[_keywords.ExtractOptions]
) -> ExtractReport:
    """Writes code objects into the folder `output`.

    >>> kpack.extract("libfat.so", "out", key="libfat.so#0", targets="gfx1100").files[0].name
    'libfat.so#0.gfx1100.hsaco'
    """
    return operate("extract", ExtractReport, locals())


@with_keywords
def unbundle(
    paths: Paths, output: AnyPath | None = None, **options: Unpack[_keywords.UnbundleOptions]
) -> builtins.list[Unbundled]:
    """Writes out every entry of offload bundles, to `output` or to a folder beside each input.

    >>> kpack.unbundle("libfat.so")[0].folder.name
    'libfat.unbundled'
    """
    return operate("unbundle", List[Unbundled], locals())


@with_keywords
def place(path: AnyPath, output: AnyPath, **options: Unpack[_keywords.PlaceOptions]) -> PlaceReport:
    """Writes the image of one code object for `base`. `define` has its external symbols' addresses.

    >>> placed = kpack.place("scale.hsaco", "image", base=1 << 32, define={"firmware_gain": 64})
    >>> placed.kernels[0].descriptor > placed.base
    True
    """
    return operate("place", PlaceReport, locals())
