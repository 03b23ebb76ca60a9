"""Running an operation, and giving its report the types of `kpack.reports`."""

import dataclasses
import functools
import json
import os
import subprocess
import typing
from pathlib import Path
from typing import Any, Callable, Dict, Mapping, Sequence, Type, TypeVar, Union

from . import _command, _native
from ._errors import Error, UsageError

Report = TypeVar("Report")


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


def operate(name: str, report: Type[Report], arguments: Mapping[str, object]) -> Report:
    """Runs an operation. `arguments` are the `locals()` of its function."""
    return parse(report, _native.operate(name, dict(arguments)))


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
