"""Telling ELF from PE."""

from __future__ import annotations

from pathlib import Path


class UnsupportedBinaryFormat(ValueError):
    """A file is neither ELF nor PE."""


def _format_of(path: Path) -> str | None:
    with Path(path).open("rb") as file:
        start = file.read(64)
        if start.startswith(b"MZ") and len(start) == 64:
            file.seek(int.from_bytes(start[60:], "little"))
            return "coff" if file.read(4) == b"PE\0\0" else None
    return "elf" if start.startswith(b"\x7fELF") else None


def detect_binary_format(path: Path) -> str:
    """``elf`` or ``coff``."""
    found = _format_of(path)
    if found is None:
        raise UnsupportedBinaryFormat(f"{path}: it is neither ELF nor PE")
    return found


def is_elf_binary(path: Path) -> bool:
    """Whether the file exists, and is ELF."""
    return Path(path).is_file() and _format_of(path) == "elf"


def is_pe_binary(path: Path) -> bool:
    """Whether the file exists, and is PE."""
    return Path(path).is_file() and _format_of(path) == "coff"
