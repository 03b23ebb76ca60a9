"""The names of the package."""

from . import artifacts, reports, roctx, scanner, trace, wheel
from ._archive import Archive, ArchiveWriter, Entry
from ._editing import create, join, normalize, relink, update
from ._errors import Error, FormatError, NotFoundError, RefusedError, UsageError
from ._inspecting import check, diff, extract, kernels, list, place, scan, size, unbundle
from ._machine import doctor, load
from ._shrinking import pack_tree, prune, slim, split

# `torch` is left out, so that a star import does not hide the real one.
__all__ = [
    "Archive",
    "ArchiveWriter",
    "Entry",
    "Error",
    "FormatError",
    "NotFoundError",
    "RefusedError",
    "UsageError",
    "artifacts",
    "check",
    "create",
    "diff",
    "doctor",
    "extract",
    "join",
    "kernels",
    "list",
    "load",
    "normalize",
    "pack_tree",
    "place",
    "prune",
    "relink",
    "reports",
    "roctx",
    "scan",
    "scanner",
    "size",
    "slim",
    "split",
    "trace",
    "unbundle",
    "update",
    "wheel",
]
