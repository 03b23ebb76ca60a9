"""The types of arguments."""

import array
import mmap
import os
from typing import TYPE_CHECKING, Callable, Iterable, Optional, Tuple, Union

if TYPE_CHECKING:
    from typing_extensions import Buffer as Buffer

    AnyPath = Union[str, bytes, os.PathLike[str], os.PathLike[bytes]]
else:
    Buffer = Union[bytes, bytearray, memoryview, array.array, mmap.mmap]
    AnyPath = Union[str, bytes, os.PathLike]

Paths = Union[AnyPath, Iterable[AnyPath]]
Names = Union[str, Iterable[str]]
Listener = Optional[Callable[[int, int], object]]
# A key, a target, and the code or its file. Here `bytes` are code.
NewObject = Tuple[str, str, Union[str, "os.PathLike[str]", Buffer]]


def as_bytes(buffer: Buffer) -> bytes:
    """What a buffer holds now. Another thread cannot change that while kpack reads it."""
    return buffer if isinstance(buffer, bytes) else memoryview(buffer).tobytes()
