"""The operations that make an install smaller."""

from __future__ import annotations

from ._call import operate
from ._types import AnyPath, Listener, Names
from .reports import PruneReport, SlimReport, SplitReport


def split(
    path: AnyPath,
    output: AnyPath,
    *,
    targets: Names = (),
    name: str | None = None,
    archive_dir: AnyPath | None = None,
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
) -> SplitReport:
    """Moves the GPU code of a binary or a tree into one archive per target.

    >>> report = kpack.split("libfat.so", "out", targets="gfx1100")
    >>> [str(archive.path) for archive in report.archives]
    ['out/.kpack/libfat.so_gfx1100.kpack']

    `output` mirrors `path`. Archives go to `archive_dir` in it, ``.kpack`` by default, and their
    names start with `name`. `targets` keeps only the code that those GPUs could load.

    `any_hip` attaches the shim, or the one at `shim`, so that the result runs on a HIP without
    kpack support. `compression` is ``zstd``, ``dense``, ``lz4`` or ``none``. `plain` writes AMD's
    layout, without checksums or stamps. `keep_going` copies a binary that cannot be split, with a
    note. `drop_signature` lets a signed Windows binary change.

    `strip_debug` removes the debug sections of the code objects. `debug_dir` then keeps the
    originals, as archives that ``ROCM_KPACK_PATH_PREFIX`` can name.
    """
    return operate("split", SplitReport, locals())


def pack_tree(
    path: AnyPath,
    output: AnyPath,
    *,
    group: str,
    family: str,
    targets: Names = (),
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
) -> SplitReport:
    """Like `split`, with one archive for a whole family. It declares `targets`, and keeps all code.

    >>> kpack.pack_tree("libfat.so", "out", group="blas", family="all").archives[0].path.name
    'blas-all.kpack'
    """
    return operate("pack_tree", SplitReport, locals())


def slim(
    path: AnyPath,
    targets: Names,
    *,
    output: AnyPath | None = None,
    yes: bool = False,
    compress: bool | int = False,
    pack: bool = False,
    shim: AnyPath | None = None,
    compression: str = "zstd",
    level: int | None = None,
    drop_signature: bool = False,
    strip_debug: bool = False,
    debug_dir: AnyPath | None = None,
    jobs: int = 0,
    progress: Listener = None,
) -> SlimReport:
    """Makes an install, library or wheel smaller, by keeping only the code for `targets`.

    >>> report = kpack.slim("libfat.so", "gfx1100", yes=True)
    >>> report.bytes_after < report.bytes_before
    True

    It changes the files only with `yes`, or writes a copy to `output`. With neither, the report
    is a plan. `compress` compresses the bundles: ``True`` or 2 needs HIP 6.2, and 3 needs HIP 7.
    `pack` splits each binary instead, and attaches the shim. `strip_debug` is as for `split`, and
    so are `compression`, `level` and `debug_dir`, which need `pack`.
    """
    return operate("slim", SlimReport, locals())


def prune(
    path: AnyPath,
    targets: Names,
    *,
    yes: bool = False,
    jobs: int = 0,
    progress: Listener = None,
) -> PruneReport:
    """Deletes the archives and database files that `targets` cannot use, but only with `yes`.

    >>> _ = kpack.split("libfat.so", "out")
    >>> len(kpack.prune("out", "gfx1100", yes=True).removals)
    4
    """
    return operate("prune", PruneReport, locals())
