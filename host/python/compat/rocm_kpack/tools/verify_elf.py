"""Verifies a binary's structure. It runs no outside tool, and needs no archives."""

import argparse
import sys
from pathlib import Path

import kpack
from kpack import _native

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("-v", "--verbose", action="store_true", help="also show warnings")
    arguments = parser.parse_args()
    try:
        errors, warnings = _native.verify_binary(arguments.binary)
    except (kpack.Error, OSError) as error:
        sys.exit(f"error: {error}")
    # Section names come from the file, and must not steer the terminal.
    for level, messages in [("ERROR", errors), ("WARN", warnings if arguments.verbose else [])]:
        for message in messages:
            print(f"{level}: {message.encode('unicode_escape').decode()}")
    print(f"Overall: {'FAILED' if errors else 'PASSED'}")
    sys.exit(1 if errors else 0)
