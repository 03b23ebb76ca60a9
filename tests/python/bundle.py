"""Reading clang offload bundles."""

import struct
import zlib
from collections.abc import Iterator

import zstandard

MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
COMPRESSED_HEADERS = {2: struct.Struct("<4sHHIIQ"), 3: struct.Struct("<4sHHQQQ")}


def decompress(data: memoryview) -> memoryview:
    header = COMPRESSED_HEADERS[data[4]]
    _, _, method, total, size, _ = header.unpack_from(data)
    stream = data[header.size : total]
    return memoryview(zstandard.decompress(stream, size) if method else zlib.decompress(stream))


def code_objects(data: memoryview) -> Iterator[tuple[str, bytes]]:
    """The target and bytes of each device entry in the bundle that starts `data`."""
    if bytes(data[:4]) == b"CCOB":
        data = decompress(data)
    magic, count = struct.unpack_from("<24sQ", data)
    if magic != MAGIC:
        raise ValueError(f"not a bundle: {magic!r}")
    position = 32
    for _ in range(count):
        offset, size, length = struct.unpack_from("<3Q", data, position)
        position += 24 + length
        name = bytes(data[position - length : position]).decode()
        if not name.startswith("host"):
            yield name.rpartition("--")[2], bytes(data[offset : offset + size])
