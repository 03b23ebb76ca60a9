"""Reading and writing archives in AMD's plain layout."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import kpack
import msgpack
from kpack import _native

from .compression import CompressionInput, Compressor, NoOpCompressor, ZstdCompressor

_COMPRESSIONS = {NoOpCompressor.SCHEME_NAME: "none", ZstdCompressor.SCHEME_NAME: "zstd"}


@dataclass
class PreparedKernel:
    """An object that has been compressed, and not yet added."""

    relative_path: str
    gfx_arch: str
    compression_input: CompressionInput
    kernel_id: str
    original_size: int
    metadata: dict[str, Any] | None = None


def _key(relative_path: str) -> str:
    return relative_path.replace("\\", "/")


class PackedKernelArchive:
    """An archive that is built in memory and then written, or one that was read.

    `toc` has each key, under it each target, and under that the entry's fields.
    """

    MAGIC = b"KPAK"
    FORMAT_VERSION = 1
    HEADER_SIZE = 16
    BLOB_ALIGNMENT = 64

    def __init__(
        self,
        group_name: str,
        gfx_arch_family: str,
        gfx_arches: list[str],
        output_path: Path | None = None,
        compressor: Compressor | None = None,
    ) -> None:
        if output_path is not None:
            # Scripts match on the first words.
            raise ValueError("Streaming write mode not yet supported; kpack.ArchiveWriter streams")
        self._compressor = compressor or NoOpCompressor()
        if self._compressor.SCHEME_NAME not in _COMPRESSIONS:
            raise ValueError(f"no loader reads the scheme {self._compressor.SCHEME_NAME}")
        self.group_name = group_name
        self.gfx_arch_family = gfx_arch_family
        self.gfx_arches = gfx_arches
        self.toc: dict[str, dict[str, dict[str, Any]]] = {}
        self._added: list[PreparedKernel] = []
        self._is_finalized = False
        self._file: kpack.Archive | None = None

    def prepare_kernel(
        self,
        relative_path: str,
        gfx_arch: str,
        hsaco_data: bytes,
        metadata: dict[str, Any] | None = None,
    ) -> PreparedKernel:
        """Compresses an object. Many threads may call this at once."""
        key = _key(relative_path)
        name = f"{key}@{gfx_arch}"
        stored = self._compressor.prepare_kernel(hsaco_data, name)
        return PreparedKernel(key, gfx_arch, stored, name, memoryview(hsaco_data).nbytes, metadata)

    def add_kernel(self, prepared: PreparedKernel) -> None:
        """Adds an object. A key may have each target once."""
        if self._is_finalized:
            raise RuntimeError("the archive is already finalized")
        if prepared.gfx_arch in self.toc.get(prepared.relative_path, {}):
            raise ValueError(f"Kernel already exists: {prepared.kernel_id}")
        self._list(
            prepared.relative_path,
            prepared.gfx_arch,
            len(self._added),
            prepared.original_size,
            prepared.metadata,
        )
        self._added.append(prepared)

    def _list(self, key: str, target: str, ordinal: int, size: int, metadata: object) -> None:
        entry: dict[str, object] = {"type": "hsaco", "ordinal": ordinal, "original_size": size}
        self.toc.setdefault(key, {})[target] = (
            {**entry, "metadata": metadata} if metadata else entry
        )

    def finalize_archive(self) -> None:
        """Ends the adding of objects."""
        if self._is_finalized:
            raise RuntimeError("the archive is already finalized")
        self._is_finalized = True

    def write(self, output_path: Path) -> None:
        """Writes the archive, which gets its name only when it is whole."""
        if not self._is_finalized:
            raise RuntimeError("the archive is not finalized; call finalize_archive() first")
        if self._file is not None and not self._added and self.toc:
            raise RuntimeError("an archive that was read cannot be written; use kpack.update")
        Path(output_path).parent.mkdir(parents=True, exist_ok=True)
        writer = _native.ArchiveWriter(
            {
                "path": output_path,
                "group": self.group_name,
                "family": self.gfx_arch_family,
                "targets": self.gfx_arches,
                "compression": _COMPRESSIONS[self._compressor.SCHEME_NAME],
                "level": None,
                "plain": True,
            }
        )
        try:
            for added in self._added:
                metadata = self.toc[added.relative_path][added.gfx_arch].get("metadata")
                writer.add_stored(
                    added.relative_path,
                    added.gfx_arch,
                    added.compression_input.stored,
                    added.original_size,
                    msgpack.packb(metadata) if metadata else b"",
                )
            writer.finish()
        finally:
            writer.abandon()
        self._file = kpack.Archive(output_path)

    @staticmethod
    def read(input_path: Path) -> PackedKernelArchive:
        """Opens an archive of AMD's or of kpack's, and reads only its table of contents."""
        file = kpack.Archive(input_path)
        archive = PackedKernelArchive(file.group, file.family, file.targets)
        archive._file = file
        archive._is_finalized = True
        for entry in file:
            metadata = msgpack.unpackb(entry.metadata) if entry.metadata else None
            archive._list(entry.key, entry.target, entry.ordinal, entry.size, metadata)
        return archive

    def get_kernel(self, relative_path: str, gfx_arch: str) -> bytes | None:
        """The object with exactly this key and target, if there is one."""
        key = _key(relative_path)
        if gfx_arch not in self.toc.get(key, {}):
            return None
        if self._file is None:
            raise RuntimeError("an archive gives objects only once it is finalized and written")
        return self._file.fetch(key, gfx_arch)

    @staticmethod
    def compute_pack_filename(group_name: str, gfx_arch_family: str) -> str:
        """The usual name of a family's archive."""
        return f"{group_name}-{gfx_arch_family}.kpack"

    def __repr__(self) -> str:
        counts = f"binaries={len(self.toc)}, kernels={sum(map(len, self.toc.values()))}"
        return (
            f"PackedKernelArchive(group={self.group_name}, family={self.gfx_arch_family}, {counts})"
        )
