"""Walking a tree, with your own visitor and your own kinds of kernel database.

>>> from kpack.scanner import Artifact, Database, Recognizer, Scanner
>>> class Loose(Recognizer):
...     def recognize(self, root, relative):
...         if relative.suffix == ".hsaco":
...             return Database("loose", [Artifact(relative, "gfx1100")])
>>> found = []
>>> Scanner(recognizers=[Loose()]).scan(".", found.append)
>>> [(str(it.relative), it.kind) for it in found[-2:]]
[('libfat.so', 'bundled'), ('scale.hsaco', 'database')]
"""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Iterable, List, Sequence, Tuple

from . import _native
from ._errors import UsageError
from ._types import AnyPath, Names

__all__ = ["Artifact", "Database", "Found", "Recognizer", "Scanner"]

_DatabaseFields = Tuple[str, List[Tuple[Path, str, str]]]


@dataclass(frozen=True)
class Artifact:
    """One file of a `Database`."""

    path: Path
    """Its path under the root of the scan."""
    target: str
    kind: str = ""
    """Its type, such as ``hsaco``. A recognizer may leave it to the file's extension."""


@dataclass(frozen=True)
class Database:
    """Files that a library reads at run time. The scanner does not report them again."""

    name: str
    artifacts: Sequence[Artifact]


@dataclass(frozen=True)
class Found:
    """One thing in a tree. Files are told apart by their contents."""

    root: Path
    relative: Path
    kind: str
    """``directory``, ``symlink``, ``bundled``, ``split``, ``archive``, ``bundle``, ``database``,
    ``special`` or ``opaque``."""
    link: Path | None
    """The text of a symbolic link, which is not followed."""
    database: Database | None

    @property
    def path(self) -> Path:
        """The root and the relative path, joined."""
        return self.root / self.relative


class Recognizer(ABC):
    """Knows one kind of database. It is offered each folder and unclaimed file, in order."""

    def may_match(self, relative: Path, is_folder: bool) -> bool:
        """A cheap test of the path alone."""
        return True

    @abstractmethod
    def recognize(self, root: Path, relative: Path) -> Database | None:
        """The full test. It may claim this path, and any that sort after it."""


def _to_fields(database: Database) -> _DatabaseFields:
    files = [(Path(os.fsdecode(file.path)), file) for file in database.artifacts]
    for path, _ in files:
        if path.is_absolute() or ".." in path.parts:
            raise UsageError(f"{path}: an artifact's path must be relative to the scan's root")
    return database.name, [
        (path, file.target, file.kind or path.suffix[1:]) for path, file in files
    ]


class Scanner:
    """Knows the built-in `databases`, all of them by default, and after them `recognizers`."""

    def __init__(
        self,
        *,
        databases: Names | None = None,
        recognizers: Iterable[Recognizer] = (),
        jobs: int = 0,
    ) -> None:
        names = databases if databases is None or isinstance(databases, str) else list(databases)
        self._options = {"databases": names, "jobs": jobs}
        self._recognizers = list(recognizers)

    def scan(self, path: AnyPath, visitor: Callable[[Found], object]) -> None:
        """Tells `visitor` of everything in a folder, in sorted order, or of one file.

        It and the recognizers run on the caller's thread. An exception from any of them ends the
        scan, and so does a file that cannot be read.
        """

        def visit(
            root: Path, relative: Path, kind: str, link: Path | None, fields: _DatabaseFields | None
        ) -> None:
            database = (
                None if fields is None else Database(fields[0], [Artifact(*it) for it in fields[1]])
            )
            visitor(Found(root, relative, kind, link, database))

        recognize = self._recognize if self._recognizers else None
        _native.scan({**self._options, "path": path}, recognize, visit)

    def _recognize(self, root: Path, relative: Path, is_folder: bool) -> _DatabaseFields | None:
        for recognizer in self._recognizers:
            if recognizer.may_match(relative, is_folder):
                database = recognizer.recognize(root, relative)
                if database is not None:
                    return _to_fields(database)
        return None
