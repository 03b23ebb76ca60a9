"""PyTorch's operators as ranges, so that a load or a page fault shows which one caused it.

Importing this changes nothing, and does not import torch.
"""

from __future__ import annotations

import atexit
import re
import sys
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

from .. import _native, _profiler, _search
from .._search import Search, Step
from ._callers import caller

__all__ = ["install", "is_installed", "location", "stats", "uninstall"]


@dataclass(frozen=True)
class _Installation:
    search: Search
    remove: Callable[[], object]


_lock = threading.RLock()
_installation: _Installation | None = None


def install(*, native: bool = True) -> Search:
    """Makes each forward and backward operator a range, until `uninstall`.

    The first call may build a small extension with CMake, which takes some seconds. If that fails,
    or without `native`, a slower fallback in Python is used. With no working torch, nothing is
    labelled. None of this raises: print the result to see what was tried, with hints.

    A second call changes nothing, and returns the same.
    """
    global _installation
    with _lock:
        if _installation is None:
            trail: list[Step] = []
            try:
                _installation = (native and _install_native(trail)) or _install_fallback(trail)
            except Exception as error:
                message = f"the fallback labels nothing, as torch does not work: {error!r}"
                is_absent = isinstance(error, ModuleNotFoundError) and error.name == "torch"
                hint = "install PyTorch 2.1 or later, and see that `import torch` works"
                trail.append(Step("log" if is_absent else "warning", message, hint))
                return Search("fallback", None, tuple(trail))
            atexit.register(uninstall)
        return _installation.search


def _install_native(trail: list[Step]) -> _Installation | None:
    import torch

    # The extension's CMakeLists.txt spells this in the same way.
    version = re.sub("[^A-Za-z0-9.+]", "-", torch.__version__)
    versions = f"py{sys.version_info[0]}.{sys.version_info[1]}_torch{version}"
    parent = Path(torch.__file__).absolute().parents[1]
    flags = [f"-DTORCH_TRACE_PYTHON={sys.executable}", f"-DKPACK_TORCH_PARENT={parent}"]
    extension = _native.TorchExtension(versions, sys.prefix, flags)
    found = _search.from_native(*extension.describe())
    trail.extend(found.trail)
    if not found.is_native:
        return None
    if not extension.send_to(_profiler.roctx()):
        trail.append(Step("warning", "torch refused the extension", f"delete {found.library}"))
        return None
    trail.append(Step("log", f"using the {found.tier} tier: {found.library}"))
    return _Installation(
        Search(found.tier, found.library, tuple(trail)), lambda: extension.send_to(None)
    )


def _install_fallback(trail: list[Step]) -> _Installation:
    from . import _fallback

    _fallback.install()
    trail.append(Step("log", "using the fallback, a Python-only injector"))
    return _Installation(Search("fallback", None, tuple(trail)), _fallback.uninstall)


def uninstall() -> None:
    """Stops labelling operators. Ranges that are open still end."""
    global _installation
    with _lock:
        if _installation is not None:
            _installation.remove()
            _installation = None
            atexit.unregister(uninstall)


def is_installed() -> bool:
    """Whether operators are being labelled.

    >>> kpack.torch.is_installed()
    False
    """
    return _installation is not None


def stats() -> dict[str, int] | None:
    """Like `kpack.roctx.stats`, while the extension is installed. The fallback has none."""
    installation = _installation
    return _profiler.roctx().counts() if installation and installation.search.is_native else None


def location() -> str:
    """The ``file:line`` that the fallback would give an operator that was called here.

    That is the innermost caller outside torch and kpack, or else ``python.dispatch:0``.
    """
    file, line = caller()
    return f"{Path(file).name}:{line}"
