"""Move AMD GPU code out of HIP libraries into one archive per GPU, and load it back.

Each operation is named as the ``kpack`` command is, and returns a report from `kpack.reports`.

>>> import kpack
>>> len(kpack.split("libfat.so", "out").archives)
5
>>> kpack.check("out", targets=["gfx1100"]).ok
True

These arguments mean the same everywhere:

- A path is a ``str``, ``bytes`` or ``os.PathLike``.
- ``targets`` is one GPU or several, such as ``"gfx1100"`` or ``["gfx90a:xnack-", "native"]``.
- ``jobs`` is the number of threads, or 0 for every core.
- ``progress`` is called on the caller's thread with the bytes done and the bytes in all. An
  exception from it stops the work, as Ctrl-C does.
"""

# The command starts through this file, so the API is imported only when it is first used.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from . import torch as torch
    from ._api import *  # noqa: F403
    from ._api import __all__ as __all__

    __version__: str
else:
    _SUBMODULES = ("artifacts", "reports", "roctx", "scanner", "torch", "trace", "wheel")

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name == "__version__":
            return import_module("._native", __name__).VERSION
        if name in _SUBMODULES:
            return import_module(f".{name}", __name__)
        if not name.startswith("_") or name == "__all__":
            api = import_module("._api", __name__)
            if name == "__all__" or name in api.__all__:
                return globals().setdefault(name, getattr(api, name))
        raise AttributeError(f"module 'kpack' has no attribute {name!r}")

    def __dir__() -> "list[str]":
        return sorted({*__getattr__("__all__"), *_SUBMODULES, "__version__"})
