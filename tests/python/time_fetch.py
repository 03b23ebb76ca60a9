"""time_fetch.py PACKAGE ARCHIVE: the seconds to open it and fetch its median object."""

import sys
from pathlib import Path
from time import perf_counter

from rocm_kpack.kpack import PackedKernelArchive

package, path = sys.argv[1], Path(sys.argv[2])
entries = sorted(
    (entry["original_size"], key, target)
    for key, targets in PackedKernelArchive.read(path).toc.items()
    for target, entry in targets.items()
)
size, key, target = entries[len(entries) // 2]
if package == "kpack":
    from kpack import Archive

start = perf_counter()
if package == "kpack":
    code: bytes | None = Archive(path).fetch(key, target)
else:
    code = PackedKernelArchive.read(path).get_kernel(key, target)
print(perf_counter() - start)
assert code is not None and len(code) == size
