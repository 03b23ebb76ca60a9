"""Labelling operators from Python: a mode sees each call, and hooks see its backward nodes."""

from __future__ import annotations

import functools
import itertools
import sys
import threading
from typing import Any, Callable, Iterator

import torch
from torch.overrides import TorchFunctionMode, resolve_name

from .. import _native, _profiler
from ._callers import caller

_is_on = False
_forward_numbers = itertools.count()
_earlier_profile: Any = None
# Importing this fails on a torch that lacks one of these, and no operator does.
_next_sequence_number = torch._C._autograd._get_sequence_nr
_is_compiling = getattr(torch.compiler, "is_compiling", bool)


class _Thread(threading.local):
    membership: _Membership | None = None
    # The node whose range is open, and that range.
    backward: tuple[_BackwardNode, int] | None = None


_thread = _Thread()


@functools.lru_cache(maxsize=4096)
def _name_of(function: Callable[..., object]) -> str:
    return str(resolve_name(function) or getattr(function, "__name__", function))


class _Mode(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(
        self,
        function: Callable[..., object],
        types: object,
        args: tuple[object, ...] = (),
        kwargs: dict[str, object] | None = None,
    ) -> object:
        # Reading an attribute such as `shape` is no operator.
        if (
            _is_compiling()
            or not _is_on
            or getattr(function, "__name__", "") in ("__get__", "__set__")
        ):
            return function(*args, **(kwargs or {}))
        roctx = _profiler.roctx()
        place = caller()
        first_node = _next_sequence_number()
        opened = roctx.open_operator(_name_of(function), *place, None)
        try:
            result = function(*args, **(kwargs or {}))
            if _next_sequence_number() != first_node:
                _hook_new_nodes([result, *args[:1]], first_node, place)
            return result
        finally:
            # An exception in a backward node skips its second hook.
            if _thread.backward is not None and _thread.backward[1] > opened:
                _end_backward()
            roctx.close(opened)


def _nodes_of(value: object) -> Iterator[Any]:
    if isinstance(value, (tuple, list)):
        for item in value:
            yield from _nodes_of(item)
    elif isinstance(value, torch.Tensor):
        yield value.grad_fn


def _hook_new_nodes(results: object, first_node: int, place: tuple[str, int]) -> None:
    """Hooks each node behind `results` that has none. Only this operator's own get its stack."""
    forward = next(_forward_numbers)
    _native.remember_forward(forward)
    own = range(first_node, _next_sequence_number())
    pending = list(_nodes_of(results))
    while pending:
        node = pending.pop()
        if node is None or "kpack" in node.metadata:
            continue
        node.metadata["kpack"] = True
        is_own = node._sequence_nr() in own
        hooks = _BackwardNode(
            node.name(), place if is_own else ("autograd", 0), forward if is_own else None
        )
        node.register_prehook(hooks.start)
        node.register_hook(hooks.end)
        pending.extend(earlier for earlier, _ in node.next_functions)


class _BackwardNode:
    """It holds no reference to its node, which would then never be freed."""

    def __init__(self, name: str, place: tuple[str, int], forward: int | None) -> None:
        self.range = (name, *place, forward)

    def start(self, *_: object) -> None:
        # On one of autograd's own threads, nothing else ends the range of a node that raised.
        _end_backward()
        if _is_on:
            _thread.backward = (self, _profiler.roctx().open_operator(*self.range))

    def end(self, *_: object) -> None:
        if _thread.backward is not None and _thread.backward[0] is self:
            _end_backward()


def _end_backward() -> None:
    if _thread.backward is not None:
        _profiler.roctx().close(_thread.backward[1])
        _thread.backward = None


_MODE = _Mode()


def _set_mode(is_wanted: bool) -> None:
    """Puts the mode under this thread's others, which then leave in order, or takes it out."""
    count = torch._C._len_torch_function_stack()
    modes = [torch._C._pop_torch_function_stack() for _ in range(count)][::-1]
    modes = [mode for mode in modes if mode is not _MODE]
    if is_wanted:
        # torch insists that the mode of `set_default_device` stays at the very bottom.
        default_device = getattr(
            getattr(torch, "_GLOBAL_DEVICE_CONTEXT", None), "device_context", None
        )
        modes.insert(1 if modes and modes[0] is default_device else 0, _MODE)
    for mode in modes:
        torch._C._push_on_torch_function_stack(mode)


class _Membership:
    """Takes the mode out as its thread ends. Later, torch would need a GIL that may be gone."""

    def __init__(self) -> None:
        self.thread = threading.get_ident()
        _set_mode(True)

    def __del__(self) -> None:
        if not sys.is_finalizing() and threading.get_ident() == self.thread:
            _set_mode(False)


def _join_from_new_thread(*event: object) -> None:
    """The profile function of each new thread, for its first call alone."""
    sys.setprofile(_earlier_profile)
    _thread.membership = _Membership()
    if _earlier_profile is not None:
        _earlier_profile(*event)


def install() -> None:
    global _is_on, _earlier_profile
    _profiler.roctx()
    _thread.membership = _thread.membership or _Membership()
    _earlier_profile = threading._profile_hook
    threading.setprofile(_join_from_new_thread)
    _is_on = True


def uninstall() -> None:
    global _is_on
    _is_on = False
    if threading._profile_hook is _join_from_new_thread:
        threading.setprofile(_earlier_profile)
    _thread.membership = None
