"""Prints a file that must hold one MessagePack value and nothing else."""

import sys
from pathlib import Path

import msgpack

print(msgpack.unpackb(Path(sys.argv[1]).read_bytes()))
