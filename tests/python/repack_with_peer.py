"""Reads an archive with AMD's Python reader and writes it again with AMD's writer.

usage: repack_with_peer.py ARCHIVE OUTPUT none|zstd

AMD's rocm_kpack package must be on PYTHONPATH.
"""

import sys
from pathlib import Path

from rocm_kpack.compression import NoOpCompressor, ZstdCompressor
from rocm_kpack.kpack import PackedKernelArchive


def main() -> None:
    source = PackedKernelArchive.read(Path(sys.argv[1]))
    compressor = {"none": NoOpCompressor, "zstd": ZstdCompressor}[sys.argv[3]]()
    names = (source.group_name, source.gfx_arch_family, source.gfx_arches)
    copy = PackedKernelArchive(*names, compressor=compressor)
    for key, targets in source.toc.items():
        for target in targets:
            code = source.get_kernel(key, target)
            assert code is not None
            copy.add_kernel(copy.prepare_kernel(key, target, code))
    copy.finalize_archive()
    copy.write(Path(sys.argv[2]))


if __name__ == "__main__":
    main()
