"""Putting a marker in place of a binary's GPU code, and reading it."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from kpack import _native

from .format_detect import detect_binary_format


class NotFatBinaryError(ValueError):
    """A binary has no GPU code to take out."""


def is_fat_binary(binary_path: Path) -> bool:
    """Whether this is an executable or shared library that still holds its GPU code."""
    return _native.inspect_binary(binary_path)[0]


def read_kpack_ref_marker(binary_path: Path) -> dict[str, Any] | None:
    """A binary's ``kpack_search_paths`` and ``kernel_name``, if it has a marker."""
    detect_binary_format(binary_path)
    marker = _native.inspect_binary(binary_path)[1]
    return None if marker is None else {"kpack_search_paths": marker[1], "kernel_name": marker[0]}


def kpack_offload_binary(
    input_path: Path,
    output_path: Path,
    kpack_search_paths: list[str] | None = None,
    kernel_name: str | None = None,
    verbose: bool = False,
) -> dict[str, Any]:
    """Writes a binary without its GPU code, which the caller must pack under `kernel_name`.

    With no search paths, the binary must have a marker section already. The result has
    ``original_size``, ``new_size``, ``removed`` and ``format``.
    """
    binary_format = detect_binary_format(input_path)
    if not is_fat_binary(input_path):
        raise NotFatBinaryError(f"{input_path}: it has no .hip_fatbin section with GPU code")
    marker = None
    if kpack_search_paths is not None:
        if kernel_name is None:
            raise ValueError("kernel_name required with kpack_search_paths")
        marker = (kernel_name, kpack_search_paths)
    before = Path(input_path).stat().st_size
    _native.offload_binary(input_path, output_path, marker)
    after = Path(output_path).stat().st_size
    if verbose:
        print(f"Wrote {output_path}: {before:,} bytes before, {after:,} after")
    return {
        "removed": before - after,
        "original_size": before,
        "new_size": after,
        "format": binary_format,
    }
