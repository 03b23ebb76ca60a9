"""Named ranges, for AMD's profilers and for `kpack.trace`.

>>> with kpack.roctx.scope("train"), kpack.roctx.scope("a/b"):
...     pass
>>> kpack.roctx.take_recorded()[-1]
'train/a%2Fb:#1@<doctest ...>:1/#2@<doctest ...>:1'

The first use searches for roctx. If there is none, ranges stay in this process.
"""

from __future__ import annotations

import functools
import inspect
import sys
import threading
from typing import Any, Callable, TypeVar, cast

from . import _profiler, _search
from ._search import Search, Step

__all__ = ["Search", "Step", "find", "scope", "set_callbacks", "stats", "take_recorded"]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def find() -> Search:
    """The tier that ranges go to, and the trail of its search.

    >>> kpack.roctx.find().tier in ("prebuilt", "jit", "fallback")
    True
    """
    return _search.from_native(*_profiler.roctx().describe())


class scope:
    """A range around a ``with`` block, or around each call of a decorated function.

    >>> @kpack.roctx.scope("step")
    ... def step():
    ...     return 7
    >>> step()
    7

    Its text is the thread's whole stack of scopes, and ends in ``|backend`` unless that is empty.
    A range belongs to its thread, so it must not span an ``await`` or a ``yield``.
    """

    def __init__(self, marker: str, backend: str = "") -> None:
        if not isinstance(marker, str):
            raise TypeError('a scope needs a name, as in @scope("step")')
        self._marker = _profiler.as_text(marker)
        self._backend = _profiler.as_text(backend)
        self._open: dict[int, list[int]] = {}

    def __enter__(self) -> None:
        file, line = _profiler.place_of(sys._getframe(1))
        opened = _profiler.roctx().open_scope(self._marker, file, line, self._backend)
        self._open.setdefault(threading.get_ident(), []).append(opened)

    def __exit__(self, *exception: object) -> None:
        opened = self._open.get(threading.get_ident())
        if opened:
            _profiler.roctx().close(opened.pop())

    def __call__(self, function: _Function) -> _Function:
        suspends = (
            inspect.iscoroutinefunction,
            inspect.isgeneratorfunction,
            inspect.isasyncgenfunction,
        )
        if any(test(function) for test in suspends):
            raise TypeError(f"{function!r} returns before its body runs; put the scope inside it")
        file, line = _profiler.place_of(sys._getframe(1))

        @functools.wraps(function)
        def scoped(*arguments: object, **keywords: object) -> object:
            roctx = _profiler.roctx()
            opened = roctx.open_scope(self._marker, file, line, self._backend)
            try:
                return function(*arguments, **keywords)
            finally:
                roctx.close(opened)

        return cast(_Function, scoped)


def stats() -> dict[str, int] | None:
    """Counts of the calls to the roctx library. The fallback has none.

    They are ``pushes``, ``pops``, ``user_scope_pushes``, ``user_scope_pops`` and
    ``callback_errors``.
    """
    return _profiler.roctx().counts() if find().is_native else None


def take_recorded() -> list[str]:
    """The texts that the fallback has recorded since the last call: the first 4,096."""
    return _profiler.roctx().take_recorded()


def set_callbacks(push: Callable[[str], object], pop: Callable[[], object]) -> None:
    """Makes the fallback call these in place of recording, on the thread of each range."""
    if not (callable(push) and callable(pop)):
        raise TypeError("push and pop must be functions")
    _profiler.roctx().set_callbacks(push, pop)
