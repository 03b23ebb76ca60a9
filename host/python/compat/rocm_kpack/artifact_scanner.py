"""Walking a tree, and telling a visitor of its binaries, databases and other files."""

from __future__ import annotations

from abc import ABC, abstractmethod
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Callable, Iterator

from kpack.scanner import Found, Scanner

from .binutils import BundledBinary, Toolchain


@dataclass(frozen=True)
class ArtifactPath:
    """A path under the root of a scan."""

    root_dir: Path
    relative_path: Path

    @property
    def absolute_path(self) -> Path:
        return self.root_dir / self.relative_path


@dataclass(eq=False)
class KernelArtifact:
    """One file of a database, by its path in that."""

    relative_path: Path
    gfx_target: str
    artifact_type: str


class KernelDatabase(ABC):
    """A folder of files that each serve one target."""

    def __init__(self, artifact_path: ArtifactPath) -> None:
        self.artifact_path = artifact_path

    @property
    def root_dir(self) -> Path:
        return self.artifact_path.root_dir

    @property
    def relative_path(self) -> Path:
        return self.artifact_path.relative_path

    @property
    def absolute_path(self) -> Path:
        return self.artifact_path.absolute_path

    @abstractmethod
    def get_architectures(self) -> list[str]:
        """The targets that it has files for."""

    @abstractmethod
    def get_kernel_artifacts(self) -> Iterator[KernelArtifact]:
        """Its files."""


class ArtifactVisitor:
    """Is told what a scan finds. Each method does nothing until it is overridden."""

    def visit_opaque_file(self, artifact_path: ArtifactPath) -> None:
        """Any other file, or a link to a file."""

    def visit_bundled_binary(
        self, artifact_path: ArtifactPath, bundled_binary: BundledBinary
    ) -> None:
        """A fat binary, if the scanner has a toolchain."""

    def visit_kernel_database(self, artifact_path: ArtifactPath, database: KernelDatabase) -> None:
        """A folder that was recognized. Nothing in it is visited."""


class DatabaseRecognizer(ABC):
    """Knows one kind of database."""

    @abstractmethod
    def can_recognize(self, artifact_path: ArtifactPath) -> bool:
        """A cheap test of a folder."""

    @abstractmethod
    def recognize(self, artifact_path: ArtifactPath) -> KernelDatabase | None:
        """The full test."""


class RecognizerRegistry:
    """Recognizers, in the order in which they are tried."""

    def __init__(self) -> None:
        self.recognizers: list[DatabaseRecognizer] = []

    def register(self, recognizer: DatabaseRecognizer) -> None:
        """Adds one, to be tried last."""
        self.recognizers.append(recognizer)

    def try_recognize(self, artifact_path: ArtifactPath) -> KernelDatabase | None:
        """What the first to know this folder makes of it."""
        willing = (it for it in self.recognizers if it.can_recognize(artifact_path))
        return next(filter(None, (it.recognize(artifact_path) for it in willing)), None)


class ArtifactScanner:
    """Walks in sorted order. With an `executor`, the visitor runs on that."""

    def __init__(
        self,
        recognizer_registry: RecognizerRegistry,
        toolchain: Toolchain | None = None,
        executor: Executor | None = None,
    ) -> None:
        self.registry = recognizer_registry
        self.toolchain = toolchain
        self.executor = executor

    def scan_tree(self, root_dir: Path, visitor: ArtifactVisitor) -> None:
        """Visits everything under `root_dir`, and raises the first exception of a visit."""
        databases: set[Path] = set()
        visits: list[Future[None]] = []

        def visit_for(found: Found) -> Callable[[], None] | None:
            path = ArtifactPath(Path(root_dir), found.relative)
            if found.path.is_dir():
                database = self.registry.try_recognize(path)
                if database is None:
                    return None
                databases.add(found.relative)
                return partial(visitor.visit_kernel_database, path, database)
            if found.kind == "bundled" and self.toolchain is not None:
                binary = BundledBinary(found.path, toolchain=self.toolchain)
                return partial(visitor.visit_bundled_binary, path, binary)
            return partial(visitor.visit_opaque_file, path) if found.path.is_file() else None

        def start(found: Found) -> None:
            visit = visit_for(found) if databases.isdisjoint(found.relative.parents) else None
            if visit is not None and self.executor is not None:
                visits.append(self.executor.submit(visit))
            elif visit is not None:
                visit()

        Scanner(databases=()).scan(root_dir, start)
        for visit in visits:
            visit.result()
