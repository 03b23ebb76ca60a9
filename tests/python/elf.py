"""Just enough of ELF64 to follow a HIP binary's wrappers."""

import mmap
import struct
from pathlib import Path
from typing import NamedTuple

PT_LOAD = 1
SHT_RELA = 4
SHT_NOBITS = 8


class Section(NamedTuple):
    name: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int


class Wrapper(NamedTuple):
    magic: bytes
    offset: int
    """Where in the file its pointer leads, once relocated."""
    number: int


class Elf:
    """A little-endian ELF64 file."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            self.data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        phoff, shoff = struct.unpack_from("<QQ", self.data, 32)
        phnum, _, shnum, shstrndx = struct.unpack_from("<4H", self.data, 56)
        self.segments = [
            struct.unpack_from("<IIQQQQ", self.data, phoff + 56 * n) for n in range(phnum)
        ]
        self.sections = [
            Section(*struct.unpack_from("<IIQQQQI", self.data, shoff + 64 * n))
            for n in range(shnum)
        ]
        self.names = self.sections[shstrndx].offset

    def section(self, name: bytes) -> Section | None:
        """The section of this name, if it has bytes in the file."""
        for section in self.sections:
            start = self.names + section.name
            if self.data[start : start + len(name) + 1] == name + b"\0":
                return section if section.type != SHT_NOBITS else None
        return None

    def file_offset(self, address: int) -> int:
        """Goes by the program headers, as the dynamic loader does."""
        for kind, _, offset, start, _, size in self.segments:
            if kind == PT_LOAD and start <= address < start + size:
                return int(offset + address - start)
        raise ValueError(f"no segment maps {address:#x}")

    def relocated_words(self) -> dict[int, int]:
        """The value that each RELA entry stores, by address, for a load at address 0."""
        words = {}
        for table in (section for section in self.sections if section.type == SHT_RELA):
            entries = self.data[table.offset : table.offset + table.size]
            symbols = self.sections[table.link].offset
            for address, _, symbol, addend in struct.iter_unpack("<QIIq", entries):
                (value,) = struct.unpack_from("<Q", self.data, symbols + 24 * symbol + 8)
                words[address] = addend + (value if symbol else 0)
        return words

    def wrappers(self) -> list[Wrapper]:
        section = self.section(b".hipFatBinSegment")
        if section is None:
            return []
        words = self.relocated_words()
        found = []
        for address in range(section.address, section.address + section.size, 24):
            record = struct.unpack_from("<4sIQQ", self.data, self.file_offset(address))
            magic, _, stored, number = record
            found.append(Wrapper(magic, self.file_offset(words.get(address + 8, stored)), number))
        return found


def is_elf(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(6) == b"\x7fELF\2\1"
