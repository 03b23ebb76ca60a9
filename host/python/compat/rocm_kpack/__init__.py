"""The names of AMD's ``rocm_kpack``, on top of kpack. This is independent of AMD."""

from .format_detect import (
    UnsupportedBinaryFormat,
    detect_binary_format,
    is_elf_binary,
    is_pe_binary,
)
from .kpack_transform import (
    NotFatBinaryError,
    is_fat_binary,
    kpack_offload_binary,
    read_kpack_ref_marker,
)

__all__ = [
    "NotFatBinaryError",
    "UnsupportedBinaryFormat",
    "detect_binary_format",
    "is_elf_binary",
    "is_fat_binary",
    "is_pe_binary",
    "kpack_offload_binary",
    "read_kpack_ref_marker",
]
