"""Checks that a slimmed or joined binary holds exactly the original's objects for some targets.

usage: check_fat.py ORIGINAL RESULT [TARGET]...

Both are files or trees. With no target, all must be there. Prints the number of objects compared.
"""

import sys
from pathlib import Path

from bundle import code_objects
from elf import Elf, is_elf


def check(original_path: Path, result_path: Path, targets: list[str]) -> int:
    original = Elf(original_path)
    if original.section(b".hip_fatbin") is None:
        return 0
    result = Elf(result_path)
    compared = 0
    for before, after in zip(original.wrappers(), result.wrappers(), strict=True):
        old = dict(code_objects(memoryview(original.data)[before.offset :]))
        new = dict(code_objects(memoryview(result.data)[after.offset :]))
        expected = {target: code for target, code in old.items() if target in (targets or old)}
        # A binary that would be left with no code stays whole.
        if after.magic != b"FPIH" or new != (expected or old):
            sys.exit(f"{result_path}: {list(new)} is not the original's {list(expected)}")
        compared += len(expected)
    return compared


def main() -> None:
    original, result = Path(sys.argv[1]), Path(sys.argv[2])
    paths = filter(is_elf, sorted(original.rglob("*")) if original.is_dir() else [original])
    print(sum(check(path, result / path.relative_to(original), sys.argv[3:]) for path in paths))


if __name__ == "__main__":
    main()
