"""Prints each entry of a binary's first bundle, with its stamp in the marker and in the archive.

read_stamps.py MARKER ARCHIVE
"""

import struct
import sys
from pathlib import Path

import msgpack

with Path(sys.argv[1]).open("rb") as file:
    marker = next(msgpack.Unpacker(file))
with Path(sys.argv[2]).open("rb") as file:
    archive = file.read()
toc = msgpack.unpackb(archive[struct.unpack_from("<Q", archive, 8)[0] :])

name = marker["kernel_name"]
for target in toc["toc"][f"{name}#0"]:
    print(f"{name}#0", target, marker["build_stamps"][target], toc["build_stamps"][name][target])
