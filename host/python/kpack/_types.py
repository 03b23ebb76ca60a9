"""The types of arguments."""

import array
import mmap
import os
import typing
from typing import TYPE_CHECKING, Callable, Iterable, Optional, Tuple, Union

if TYPE_CHECKING:
    from typing_extensions import Buffer as Buffer
    from typing_extensions import Required as Required
    from typing_extensions import Unpack as Unpack

    AnyPath = Union[str, bytes, os.PathLike[str], os.PathLike[bytes]]
else:
    # Python has these from 3.11. They appear only in annotations.
    Required, Unpack = (getattr(typing, name, Optional) for name in ("Required", "Unpack"))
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
