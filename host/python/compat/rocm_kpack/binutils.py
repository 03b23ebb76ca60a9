"""Taking offload bundles apart. kpack runs no outside tool for that."""

from __future__ import annotations

import argparse
import shutil
import subprocess
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Sequence

import kpack
from kpack import _native


class BinaryType(Enum):
    """Whether a file is a bundle, or a binary that holds some."""

    STANDALONE = "standalone"
    BUNDLED = "bundled"


class Toolchain:
    """Finds LLVM's and GNU's tools, for scripts that run them themselves."""

    def __init__(
        self,
        *,
        clang_offload_bundler: Path | None = None,
        objcopy: Path | None = None,
        objdump: Path | None = None,
        readelf: Path | None = None,
    ) -> None:
        self._given = {
            "clang-offload-bundler": clang_offload_bundler,
            "objcopy": objcopy,
            "objdump": objdump,
            "readelf": readelf,
        }

    @staticmethod
    def configure_argparse(p: argparse.ArgumentParser) -> None:
        """Adds the flag that `from_args` reads."""
        p.add_argument("--clang-offload-bundler", type=Path, help="where that program is")

    @staticmethod
    def from_args(args: argparse.Namespace) -> Toolchain:
        """The toolchain that a command line names."""
        return Toolchain(clang_offload_bundler=args.clang_offload_bundler)

    def _find(self, name: str) -> Path:
        found = self._given[name] or shutil.which(name) or shutil.which(f"llvm-{name}")
        if found is None or not Path(found).exists():
            raise FileNotFoundError(f"{found or name}: there is no such program")
        return Path(found)

    @property
    def clang_offload_bundler(self) -> Path:
        return self._find("clang-offload-bundler")

    @property
    def objcopy(self) -> Path:
        return self._find("objcopy")

    @property
    def objdump(self) -> Path:
        return self._find("objdump")

    @property
    def readelf(self) -> Path:
        return self._find("readelf")

    def exec_capture_text(self, args: Sequence[str | Path]) -> str:
        """Runs a program, which must succeed, and gives all that it printed."""
        return subprocess.check_output(
            list(map(str, args)), stderr=subprocess.STDOUT, text=True, errors="replace"
        )

    def exec(self, args: Sequence[str | Path]) -> None:
        """Runs a program, which must succeed."""
        self.exec_capture_text(args)


@dataclass
class UnbundledContents:
    """The files of a binary's bundle entries. `target_list` has each one's ID and file name."""

    source_binary: BundledBinary
    dest_dir: Path
    delete_on_close: bool
    target_list: list[tuple[str, str]]

    @property
    def file_names(self) -> list[str]:
        return [name for _, name in self.target_list]

    def close(self) -> None:
        """Deletes the files if that was asked for, and then their folder if it is empty."""
        if self.delete_on_close:
            for name in self.file_names:
                (self.dest_dir / name).unlink(missing_ok=True)
            with suppress(OSError):
                self.dest_dir.rmdir()

    def __enter__(self) -> UnbundledContents:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class BundledBinary:
    """A fat binary, or a file that is a bundle."""

    def __init__(self, file_path: Path, *, toolchain: Toolchain | None = None) -> None:
        self.file_path = file_path
        self.toolchain = toolchain or Toolchain()
        is_fat, _ = _native.inspect_binary(file_path)
        self.binary_type = BinaryType.BUNDLED if is_fat else BinaryType.STANDALONE

    def unbundle(
        self, *, dest_dir: Path | None = None, delete_on_close: bool = True
    ) -> UnbundledContents:
        """Writes each entry but the host's to `dest_dir`, or to a temporary folder."""
        ids = [it for it in _native.bundle_ids(self.file_path) if not it.startswith("host")]
        folder = Path(dest_dir or tempfile.mkdtemp(prefix="kpack-"))
        # Callers expect only the entries there, so kpack's record of them does not stay.
        record = folder / ".kpack-written"
        had_record = record.exists()
        (written,) = kpack.unbundle(self.file_path, folder, skip_host=True, force=True)
        if not had_record:
            record.unlink(missing_ok=True)
        names = [file.name for file in written.files]
        return UnbundledContents(self, folder, delete_on_close, list(zip(ids, names)))

    def list_bundles(self) -> list[str]:
        """The target of each code object, bundle by bundle."""
        ids = _native.bundle_ids(self.file_path)
        return [it.rpartition("--")[2] for it in ids if it.startswith("hip") and "--" in it]

    def cleanup(self) -> None:
        """Does nothing, as kpack reads bundles where they lie."""
