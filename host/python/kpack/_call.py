"""Running an operation, and giving its report the types of `kpack.reports`."""

import ast
import dataclasses
import functools
import inspect
import json
import os
import re
import subprocess
import textwrap
import typing
from pathlib import Path
from typing import Any, Callable, Dict, Mapping, Sequence, Type, TypeVar, Union

from . import _command, _keywords, _native
from ._errors import Error, UsageError

Report = TypeVar("Report")
Function = TypeVar("Function", bound=Callable[..., object])


@functools.lru_cache(maxsize=None)
def _reader(kind: object) -> Callable[[Any], Any]:
    """The function that turns a value from JSON into this type."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin is Union:
        read_present = _reader(parts[0])
        return lambda value: None if value is None else read_present(value)
    if origin is list:
        read_item = _reader(parts[0])
        return lambda items: [read_item(item) for item in items]
    if origin is dict:
        return lambda items: {parts[0](key): value for key, value in items.items()}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return _class_reader(kind)
    return Path if kind is Path else lambda value: value


def _class_reader(kind: type) -> Callable[[Any], Any]:
    readers = {name: _reader(hint) for name, hint in typing.get_type_hints(kind).items()}

    def read(fields: Dict[str, Any]) -> object:
        # JSON has each note twice: as text, and with its details.
        if "note_details" in fields:
            fields["notes"] = fields.pop("note_details")
        return kind(**{name: readers[name](value) for name, value in fields.items()})

    return read


def parse(report: Type[Report], text: Union[str, bytes]) -> Report:
    kind: object = report
    return typing.cast(Report, _reader(kind)(json.loads(text)))


def with_keywords(function: Function) -> Function:
    """Spells out a function's `**options` in its signature and its docstring."""
    module = function.__module__.rpartition(".")[2]
    operation = function.__name__ if module.startswith("_") else f"{module}.{function.__name__}"
    written = inspect.signature(function)
    *parameters, options = written.parameters.values()
    # The annotation is `Unpack[_keywords.Name]`, as text.
    hints = getattr(_keywords, options.annotation.rpartition(".")[2].rstrip("]")).__annotations__
    lines = [inspect.getdoc(function) or "", ""]
    progress = ("progress", "None", "Is called with the bytes done and the bytes in all")
    for name, default, text in [*_native.keywords(operation), progress]:
        if name not in written.parameters:
            value = options.empty if default is None else ast.literal_eval(default)
            hint = re.sub(r"^Required\[(.*)]", r"\1", hints[name].__forward_arg__)
            parameters.append(
                options.replace(
                    name=name, kind=options.KEYWORD_ONLY, default=value, annotation=hint
                )
            )
            lines.append(textwrap.fill(f"- `{name}`: {text}.", 88, subsequent_indent="  "))
    signature = written.replace(parameters=parameters)

    @functools.wraps(function)
    def checked(*positional: object, **keywords: object) -> object:
        try:
            signature.bind(*positional, **keywords)
        except TypeError as error:
            raise TypeError(f"{operation}() {error}") from None
        return function(*positional, **keywords)

    checked.__doc__ = "\n".join(lines)
    vars(checked)["__signature__"] = signature
    return typing.cast(Function, checked)


def operate(name: str, report: Type[Report], arguments: Mapping[str, Any]) -> Report:
    """Runs an operation. `arguments` are the `locals()` of its function."""
    return parse(report, _native.operate(name, {**arguments, **arguments.get("options", {})}))


def operate_in_child(report: Type[Report], words: Sequence[Union[str, bytes]]) -> Report:
    """Runs a command that starts AMD's runtime, which may abort its process."""
    ended = subprocess.run([*_command.program(), *words], capture_output=True, check=False)
    # AMD's runtime may print too. The report starts on a line of its own.
    _, brace, rest = (b"\n" + ended.stdout).rpartition(b"\n{\n")
    if brace and ended.returncode in (0, 1):
        return parse(report, brace + rest)
    said = os.fsdecode(ended.stderr).replace("kpack: error: ", "").strip()
    raise (UsageError if ended.returncode == 2 else Error)(
        said or f"the command ended with status {ended.returncode}"
    )
