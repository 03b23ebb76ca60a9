"""Checks that each wrapper of a split binary loads the bytes that it had before the split.

usage: check_split.py LIBRARY FAT SPLIT

FAT and SPLIT are two files or two trees. Prints the numbers of binaries, wrappers and loads.
"""

import ctypes
import sys
from collections import Counter
from ctypes import byref, c_char_p, c_size_t, c_uint32, c_void_p
from pathlib import Path

from bundle import code_objects
from elf import Elf, is_elf


class Loader:
    """Calls librocm_kpack as the HIP runtime does."""

    def __init__(self, library: str) -> None:
        self.library = ctypes.CDLL(library)
        self.cache = c_void_p()
        if self.library.kpack_cache_create(byref(self.cache)):
            sys.exit("no cache")

    def load(self, marker: bytes, binary: Path, index: int, target: str) -> bytes:
        targets = (c_char_p * 1)(f"amdgcn-amd-amdhsa--{target}".encode())
        data, size = c_void_p(), c_size_t()
        request = (marker, bytes(binary), c_uint32(index), targets, c_size_t(1))
        code = self.library.kpack_load_code_object(self.cache, *request, byref(data), byref(size))
        if code:
            sys.exit(f"{binary}: #{index} for {target} gives code {code}")
        loaded = ctypes.string_at(data, size.value)
        self.library.kpack_free_code_object(data)
        return loaded


def check(loader: Loader, fat_path: Path, split_path: Path) -> Counter[str]:
    fat = Elf(fat_path)
    if fat.section(b".hip_fatbin") is None:
        return Counter()
    split = Elf(split_path)
    counts = Counter(binaries=1)
    for before, after in zip(fat.wrappers(), split.wrappers(), strict=True):
        if (before.magic, after.magic) != (b"FPIH", b"HIPK"):
            sys.exit(f"{split_path}: {before} became {after}")
        counts["wrappers"] += 1
        marker = split.data[after.offset : after.offset + 65536]
        for target, expected in code_objects(memoryview(fat.data)[before.offset :]):
            if loader.load(marker, split_path, after.number, target) != expected:
                sys.exit(f"{split_path}: #{after.number} for {target} has the wrong bytes")
            counts["loads"] += 1
    return counts


def main() -> None:
    loader, fat, split = Loader(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3])
    counts: Counter[str] = Counter()
    for path in filter(is_elf, sorted(fat.rglob("*")) if fat.is_dir() else [fat]):
        counts += check(loader, path, split / path.relative_to(fat))
    print(counts["binaries"], counts["wrappers"], counts["loads"])


if __name__ == "__main__":
    main()
