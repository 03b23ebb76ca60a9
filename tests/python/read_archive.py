"""Reads an archive that kpack wrote, checking the layout and every addition to it.

usage: read_archive.py ARCHIVE DIR

Writes the objects to DIR/0, DIR/1, ... and prints the key, target and ordinal of each.
"""

import struct
import sys
from pathlib import Path
from typing import Any

import dense
import lz4.block
import msgpack
import xxhash
import zstandard

Map = dict[str, Any]


def require(condition: bool, what: str) -> None:
    if not condition:
        sys.exit(f"wrong {what}")


def read_toc(data: bytes) -> Map:
    magic, version, offset, extension, zero, checksum = struct.unpack_from("<4sIQ4sIQ", data)
    require((magic, version, extension, zero) == (b"KPAK", 1, b"KPX1", 0), "header")
    require(checksum == xxhash.xxh64_intdigest(data[offset:]), "TOC checksum")
    toc: Map = msgpack.unpackb(data[offset:])
    return toc


def stored_ranges(data: bytes, toc: Map) -> list[tuple[int, int]]:
    """The offset and size of each ordinal, found as AMD's readers find them."""
    if toc["compression_scheme"] == "none":
        return [(blob["offset"], blob["size"]) for blob in toc["blobs"]]
    require("blobs" not in toc, "blobs in a compressed archive")
    start = toc["zstd_offset"]
    position, ranges = start + 4, []
    for _ in range(struct.unpack_from("<I", data, start)[0]):
        (size,) = struct.unpack_from("<I", data, position)
        ranges.append((position + 4, size))
        position += 4 + size
    require(position == start + toc["zstd_size"], "region size")
    return ranges


def decode(data: bytes, scheme: str, entry: Map, offset: int, size: int) -> bytes:
    stored = data[offset : offset + size]
    if scheme == "none":
        require(offset % 256 == 0, "alignment")
        return stored
    require((entry["frame_offset"], entry["frame_size"]) == (offset, size), "frame range")
    if scheme == "dense-v1":
        return dense.decode(data, offset, size, entry["original_size"])
    if scheme == "lz4-per-kernel":
        return bytes(lz4.block.decompress(stored, entry["original_size"]))
    frame = zstandard.get_frame_parameters(stored)
    require(frame.has_checksum and frame.content_size == entry["original_size"], "frame header")
    return zstandard.decompress(stored)


def main() -> None:
    data, out = Path(sys.argv[1]).read_bytes(), Path(sys.argv[2])
    toc = read_toc(data)
    ranges = stored_ranges(data, toc)
    entries = [(key, *item) for key, targets in toc["toc"].items() for item in targets.items()]
    for number, (key, target, entry) in enumerate(entries):
        content = decode(data, toc["compression_scheme"], entry, *ranges[entry["ordinal"]])
        require(target in toc["gfx_arches"], "gfx_arches")
        require(len(content) == entry["original_size"], "size")
        require(xxhash.xxh64_intdigest(content) & 0xFFFFFFFF == entry["checksum"], "checksum")
        (out / str(number)).write_bytes(content)
        print(key, target, entry["ordinal"])


if __name__ == "__main__":
    main()
