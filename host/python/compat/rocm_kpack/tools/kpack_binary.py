"""Takes the GPU code out of a binary that has a marker section."""

import argparse
import sys
from pathlib import Path

import kpack

from ..kpack_transform import kpack_offload_binary

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input", type=Path)
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    try:
        kpack_offload_binary(arguments.input, arguments.output, verbose=True)
    except (kpack.Error, OSError, ValueError) as error:
        sys.exit(f"error: {error}")
