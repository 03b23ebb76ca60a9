"""Handing a tool's arguments to the ``kpack`` command, which takes the same flags."""

import sys
from typing import NoReturn

from kpack import _command


def run(*words: str) -> NoReturn:
    """Runs these words and then this process's arguments, and exits with the status."""
    sys.exit(_command.main([*words, *sys.argv[1:]]))
