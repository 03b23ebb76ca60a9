"""Reading and writing one archive."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator

from . import _native
from ._errors import UsageError
from ._types import AnyPath, Buffer, Names, as_bytes


@dataclass(frozen=True)
class Entry:
    """One code object for one target."""

    __module__ = "kpack"
    key: str
    target: str
    ordinal: int
    """Which stored object it is. Identical objects may share one."""
    size: int
    """Its size once decoded."""
    metadata: bytes
    """What AMD's tools noted about it, as MessagePack, or nothing."""


class Archive:
    """An open archive. Opening reads only its table of contents, and many threads may fetch.

    >>> _ = kpack.create("a.kpack", [("a#0", "gfx1100", b"code")])
    >>> with kpack.Archive("a.kpack") as archive:
    ...     [(entry.key, archive.fetch(entry.key, entry.target)) for entry in archive]
    [('a#0', b'code')]
    """

    __module__ = "kpack"
    path: Path
    group: str
    """The name of the binaries that it serves."""
    family: str
    compression: str
    targets: list[str]

    def __init__(self, path: AnyPath) -> None:
        self._file: _native.Archive | None = _native.Archive({"path": path})
        self.path = Path(os.fsdecode(path))
        self.group, self.family, self.compression, self.targets = self._file.labels()

    @property
    def _open(self) -> _native.Archive:
        if self._file is None:
            raise UsageError(f"{self.path}: the archive is closed")
        return self._file

    def fetch(self, key: str, target: str) -> bytes:
        """The verified object with exactly this key and target. Raises `NotFoundError`."""
        return self._open.fetch(key, target)

    def close(self) -> None:
        """Closes the file, once the fetches that are under way have ended."""
        self._file = None

    def __iter__(self) -> Iterator[Entry]:
        return (Entry(*fields) for fields in self._open.entries())

    def __len__(self) -> int:
        return self._open.count()

    def __contains__(self, key_and_target: tuple[str, str]) -> bool:
        return self._open.has(*key_and_target)

    def __enter__(self) -> Archive:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"kpack.Archive({str(self.path)!r})"


class ArchiveWriter:
    """Streams objects into a new archive, which replaces `path` only when it is whole.

    >>> with kpack.ArchiveWriter("a.kpack", group="demo", family="gfx110X") as writer:
    ...     writer.add("lib/libdemo.so#0", "gfx1100", bytearray(b"code"))
    >>> kpack.Archive("a.kpack").targets
    ['gfx1100']

    An exception in the ``with`` block leaves no file. `targets` are declared even if they get no
    entry. The other arguments are as for `kpack.split`.
    """

    __module__ = "kpack"

    def __init__(
        self,
        path: AnyPath,
        *,
        group: str,
        family: str,
        targets: Names = (),
        compression: str = "zstd",
        level: int | None = None,
        plain: bool = False,
    ) -> None:
        self._writer = _native.ArchiveWriter(dict(locals()))
        self._is_finished = False

    def add(self, key: str, target: str, code: Buffer) -> None:
        """Compresses and appends an object. A key may have each target once."""
        self._writer.add(key, target, as_bytes(code))

    def finish(self) -> int:
        """Gives the file its name, and returns its size. Leaving the ``with`` block does this."""
        self._is_finished = True
        return self._writer.finish()

    def __enter__(self) -> ArchiveWriter:
        return self

    def __exit__(self, kind: object, *exception: object) -> None:
        if kind is not None:
            self._writer.abandon()
        elif not self._is_finished:
            self.finish()
