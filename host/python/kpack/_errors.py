"""The exceptions. A failed system call is an ``OSError`` instead, with its ``errno``."""

from __future__ import annotations

import errno
import os
import re
from pathlib import Path


class Error(Exception):
    """Any failure that is not the operating system's.

    >>> try:
    ...     kpack.Archive("libfat.so")
    ... except kpack.Error as error:
    ...     print(type(error).__name__, error.kind, error.path)
    FormatError invalid_format libfat.so
    """

    __module__ = "kpack"
    kind: str = "other"
    """What went wrong, such as ``invalid_format`` or ``target_not_found``."""
    path: Path | None = None
    """The file concerned, if there is one."""


class UsageError(Error, ValueError):
    """An argument makes no sense."""

    __module__ = "kpack"
    kind = "invalid_argument"


class FormatError(Error, ValueError):
    """A file is damaged, of another format, or newer than this release."""

    __module__ = "kpack"


class NotFoundError(Error, LookupError):
    """There is no such entry, or no archive or code for a GPU."""

    __module__ = "kpack"


class RefusedError(Error):
    """The input is sound, but going on would lose or damage something."""

    __module__ = "kpack"
    reason: str = "other"
    """Why, such as ``would_lose_code`` or ``would_overwrite``."""


_CLASSES: dict[str, type[Error]] = {
    "InvalidArgument": UsageError,
    "InvalidFormat": FormatError,
    "UnsupportedVersion": FormatError,
    "DecompressionFailed": FormatError,
    "MalformedToc": FormatError,
    "InvalidMarker": FormatError,
    "KernelNotFound": NotFoundError,
    "ArchiveNotFound": NotFoundError,
    "TargetNotFound": NotFoundError,
    "Refused": RefusedError,
}
_ERRNOS = {"FileNotFound": errno.ENOENT, "Io": errno.EIO}


def _snake_case(name: str) -> str:
    return re.sub("(?<=.)([A-Z])", r"_\1", name).lower()


def from_native(
    kind: str, message: str, cause: str, path: Path | None, reason: str | None, code: int | None
) -> Exception:
    """The exception for an error of the native module, whose names are Rust's."""
    if kind == "OutOfMemory":
        return MemoryError(message)
    # C callers expect an I/O error for these two, though no system call has failed.
    if kind == "Io" and code is None and path is not None:
        if path.is_dir():
            code = errno.EISDIR
        elif path.is_file() and path.stat().st_size == 0:
            kind = "InvalidFormat"
    if code is not None or kind in _ERRNOS:
        cause = cause.replace(f" (os error {code})", "")
        return OSError(code or _ERRNOS[kind], cause, None if path is None else os.fspath(path))
    error = _CLASSES.get(kind, Error)(message)
    error.kind = _snake_case(kind)
    error.path = path
    if isinstance(error, RefusedError) and reason is not None:
        error.reason = _snake_case(reason)
    return error
