"""How a `PackedKernelArchive` stores its objects."""

from __future__ import annotations

import struct
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from itertools import accumulate

from kpack import _native


class CompressionInput(ABC):
    """An object that is ready to be stored."""

    @property
    @abstractmethod
    def stored(self) -> bytes:
        """The bytes that go into the archive."""


@dataclass
class NoOpCompressionInput(CompressionInput):
    """An object as it is."""

    data: bytes = field(repr=False)

    @property
    def stored(self) -> bytes:
        return self.data


@dataclass
class ZstdCompressionInput(CompressionInput):
    """An object as one zstd frame."""

    kernel_id: str
    compressed_frame: bytes = field(repr=False)
    original_size: int

    @property
    def stored(self) -> bytes:
        return self.compressed_frame


class Compressor(ABC):
    """One of the schemes that AMD's loader reads."""

    SCHEME_NAME: str

    @abstractmethod
    def prepare_kernel(self, kernel_data: bytes, kernel_id: str) -> CompressionInput:
        """Compresses one object. It releases the GIL, and many threads may call it at once."""

    @abstractmethod
    def finalize(
        self, inputs: list[tuple[str, CompressionInput]]
    ) -> tuple[bytes, dict[str, object]]:
        """The payload of these objects, and the fields that describe it from its own start."""


class NoOpCompressor(Compressor):
    """Stores objects as they are."""

    SCHEME_NAME = "none"

    def prepare_kernel(self, kernel_data: bytes, kernel_id: str) -> CompressionInput:
        return NoOpCompressionInput(bytes(memoryview(kernel_data)))

    def finalize(
        self, inputs: list[tuple[str, CompressionInput]]
    ) -> tuple[bytes, dict[str, object]]:
        objects = [prepared.stored for _, prepared in inputs]
        sizes = [len(code) for code in objects]
        places = zip(accumulate(sizes, initial=0), sizes)
        return b"".join(objects), {"blobs": [{"offset": at, "size": size} for at, size in places]}


class ZstdCompressor(Compressor):
    """Stores each object as a zstd frame."""

    SCHEME_NAME = "zstd-per-kernel"

    def __init__(self, compression_level: int = 3) -> None:
        self.compression_level = compression_level

    def prepare_kernel(self, kernel_data: bytes, kernel_id: str) -> CompressionInput:
        code = bytes(memoryview(kernel_data))
        return ZstdCompressionInput(
            kernel_id, _native.compress(code, self.compression_level), len(code)
        )

    def finalize(
        self, inputs: list[tuple[str, CompressionInput]]
    ) -> tuple[bytes, dict[str, object]]:
        frames = (struct.pack("<I", len(it.stored)) + it.stored for _, it in inputs)
        payload = struct.pack("<I", len(inputs)) + b"".join(frames)
        return payload, {"zstd_offset": 0, "zstd_size": len(payload)}


COMPRESSION_SCHEMES = {kind.SCHEME_NAME: kind for kind in (NoOpCompressor, ZstdCompressor)}
