import array
import mmap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import kpack
import pytest


@pytest.mark.parametrize("compression", ["zstd", "dense", "lz4", "none"])
def test_any_buffer_comes_back_as_its_bytes(compression):
    buffers = [
        b"",
        bytearray(b"ab"),
        memoryview(b"abcdef")[::2],
        array.array("I", [1, 2]),
        mmap.mmap(-1, 9),
    ]
    objects = [(f"k#{index}", "gfx1100", code) for index, code in enumerate(buffers)]
    with kpack.ArchiveWriter("a.kpack", group="g", family="f", compression=compression) as writer:
        for each in objects:
            writer.add(*each)
    kpack.create("b.kpack", iter(objects), group="g", family="f", compression=compression)
    for archive in map(kpack.Archive, ["a.kpack", b"b.kpack"]):
        assert (archive.group, archive.family, archive.compression, len(archive)) == (
            "g",
            "f",
            compression,
            5,
        )
        assert [archive.fetch(it.key, it.target) for it in archive] == [bytes(it) for it in buffers]
        assert [entry.size for entry in archive] == [0, 2, 3, 8, 9]


def test_threads_share_a_writer_and_an_archive():
    keys = [f"k#{index}" for index in range(200)]
    with ThreadPoolExecutor(8) as pool:
        with kpack.ArchiveWriter("a.kpack", group="g", family="f") as writer:
            list(pool.map(lambda key: writer.add(key, "gfx1100", key.encode() * 999), keys))
        archive = kpack.Archive("a.kpack")
        assert all(pool.map(lambda key: archive.fetch(key, "gfx1100") == key.encode() * 999, keys))


def test_a_failed_writer_leaves_nothing():
    Path("out").mkdir()
    writer = kpack.ArchiveWriter("out/a.kpack", group="g", family="f")
    with pytest.raises(kpack.UsageError, match="twice"), writer:
        writer.add("k", "gfx1100", b"a")
        writer.add("k", "gfx1100", b"b")
    assert list(Path("out").iterdir()) == []
    with pytest.raises(kpack.UsageError, match="closed"):
        writer.add("other", "gfx1100", b"a")


def test_missing_and_damaged_objects_raise():
    kpack.create("a.kpack", [("k", "gfx1100", b"some code")], compression="none")
    Path("a.kpack").write_bytes(Path("a.kpack").read_bytes().replace(b"some code", b"same code"))
    with kpack.Archive("a.kpack") as archive:
        assert ("k", "gfx1100") in archive
        with pytest.raises(kpack.NotFoundError, match="gfx906"):
            archive.fetch("k", "gfx906")
        with pytest.raises(kpack.FormatError, match="checksum"):
            archive.fetch("k", "gfx1100")
    with pytest.raises(kpack.UsageError, match="closed"):
        len(archive)
