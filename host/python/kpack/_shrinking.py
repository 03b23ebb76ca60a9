"""The operations that make an install smaller."""

from __future__ import annotations

from . import _keywords
from ._call import operate, with_keywords
from ._types import AnyPath, Names, Unpack
from .reports import PruneReport, SlimReport, SplitReport


@with_keywords
def split(path: AnyPath, output: AnyPath, **options: Unpack[_keywords.SplitOptions]) -> SplitReport:
    """Moves the GPU code of a binary or a tree into one archive per target.

    >>> report = kpack.split("libfat.so", "out", targets="gfx1100")
    >>> [str(archive.path) for archive in report.archives]
    ['out/.kpack/libfat.so_gfx1100.kpack']

    `output` mirrors `path`.
    """
    return operate("split", SplitReport, locals())


@with_keywords
def pack_tree(
    path: AnyPath, output: AnyPath, **options: Unpack[_keywords.PackTreeOptions]
) -> SplitReport:
    """Like `split`, with one archive for a whole family. It declares `targets`, and keeps all code.

    >>> kpack.pack_tree("libfat.so", "out", group="blas", family="all").archives[0].path.name
    'blas-all.kpack'
    """
    return operate("pack_tree", SplitReport, locals())


@with_keywords
def slim(path: AnyPath, targets: Names, **options: Unpack[_keywords.SlimOptions]) -> SlimReport:
    """Makes an install, library or wheel smaller, by keeping only the code for `targets`.

    >>> report = kpack.slim("libfat.so", "gfx1100", yes=True)
    >>> report.bytes_after < report.bytes_before
    True

    It changes the files only with `yes`, or writes a copy to `output`. With neither, the report
    is a plan. `compress=True` means version 2. `compression`, `level` and `debug_dir` need `pack`.
    """
    return operate("slim", SlimReport, locals())


@with_keywords
def prune(path: AnyPath, targets: Names, **options: Unpack[_keywords.PruneOptions]) -> PruneReport:
    """Deletes the archives and database files that `targets` cannot use, but only with `yes`.

    >>> _ = kpack.split("libfat.so", "out")
    >>> len(kpack.prune("out", "gfx1100", yes=True).removals)
    4
    """
    return operate("prune", PruneReport, locals())
