"""The operations that write archives, and change split binaries."""

from __future__ import annotations

import os
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Iterable, Iterator, List

from . import _keywords
from ._call import operate, with_keywords
from ._types import AnyPath, NewObject, Paths, Unpack, as_bytes
from .reports import ArchiveReport, JoinReport, Normalized, RelinkReport


@contextmanager
def _as_files(objects: Iterable[NewObject]) -> Iterator[list[tuple[str, str, object]]]:
    """The same objects, with each buffer in a temporary file."""
    with ExitStack() as stack:
        files: list[tuple[str, str, object]] = []
        folder = None
        for key, target, code in objects:
            if isinstance(code, (str, os.PathLike)):
                files.append((key, target, code))
                continue
            folder = folder or stack.enter_context(tempfile.TemporaryDirectory(prefix="kpack-"))
            file = Path(folder, str(len(files)))
            file.write_bytes(as_bytes(code))
            files.append((key, target, file))
        yield files


@with_keywords
def create(
    output: AnyPath, objects: Iterable[NewObject], **options: Unpack[_keywords.CreateOptions]
) -> ArchiveReport:
    """Builds an archive from triples of a key, a target, and a buffer or the path of a file.

    >>> kpack.create("a.kpack", [("a#0", "gfx1100", "scale.hsaco")]).objects
    1
    """
    arguments = dict(locals())
    with _as_files(objects) as files:
        return operate("create", ArchiveReport, {**arguments, "objects": files})


@with_keywords
def update(
    archive: AnyPath,
    *,
    add: Iterable[NewObject] = (),
    replace: Iterable[NewObject] = (),
    **options: Unpack[_keywords.UpdateOptions],
) -> ArchiveReport:
    """Adds, replaces or removes an archive's entries, or recompresses it, in one step.

    >>> _ = kpack.create("a.kpack", [("a#0", "gfx1100", b"old")])
    >>> kpack.update("a.kpack", add=[("b#0", "gfx1100", b"new")], remove="a#0").objects
    1

    `add` and `replace` take what `create` does.
    """
    arguments = dict(locals())
    with _as_files(add) as added, _as_files(replace) as replaced:
        return operate("update", ArchiveReport, {**arguments, "add": added, "replace": replaced})


@with_keywords
def relink(paths: Paths, **options: Unpack[_keywords.RelinkOptions]) -> RelinkReport:
    """Changes where split binaries look for their archives, or attaches the shim.

    >>> _ = kpack.split("libfat.so", "out")
    >>> kpack.relink("out/libfat.so", search_paths="gpu/@GFXARCH@.kpack").binaries[0].search_paths
    ['gpu/@GFXARCH@.kpack']
    """
    return operate("relink", RelinkReport, locals())


@with_keywords
def normalize(paths: Paths, **options: Unpack[_keywords.NormalizeOptions]) -> list[Normalized]:
    """Pins the program headers that AMD's tools moved, or with `check` only finds them.

    >>> _ = kpack.split("libfat.so", "out")
    >>> [binary.needed for binary in kpack.normalize("out", check=True)]
    [False]
    """
    return operate("normalize", List[Normalized], locals())


@with_keywords
def join(path: AnyPath, output: AnyPath, **options: Unpack[_keywords.JoinOptions]) -> JoinReport:
    """Makes split binaries fat again, with the code for `targets` or all that is installed.

    >>> _ = kpack.split("libfat.so", "out")
    >>> kpack.join("out", "fat", targets="gfx1100").binaries[0].targets
    ['gfx1100']
    """
    return operate("join", JoinReport, locals())
