"""The package that stands in for AMD's."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import kpack
import msgpack
import pytest
import rocm_kpack
from conftest import ASSETS
from rocm_kpack import artifact_scanner as scanning
from rocm_kpack.binutils import BinaryType, BundledBinary, Toolchain
from rocm_kpack.compression import NoOpCompressor, ZstdCompressor
from rocm_kpack.kpack import PackedKernelArchive

MARKER = {"kpack_search_paths": ["all.kpack"], "kernel_name": "lib/libfat.so"}


def tool(name, line, status=0):
    words = [sys.executable, "-m", f"rocm_kpack.tools.{name}", *line.split()]
    ended = subprocess.run(words, capture_output=True, text=True)
    assert ended.returncode == status, ended.stderr
    return ended.stdout


def is_plain(archive):
    start = Path(archive).read_bytes()[:64]
    return start.startswith(b"KPAK") and b"KPX1" not in start


def test_a_copy_of_the_standard_archive_has_the_same_bytes():
    original = ASSETS / "archives/test_noop.kpack"
    source = PackedKernelArchive.read(original)
    copy = PackedKernelArchive(source.group_name, source.gfx_arch_family, source.gfx_arches)
    for key, targets in source.toc.items():
        for target in targets:
            copy.add_kernel(copy.prepare_kernel(key, target, source.get_kernel(key, target)))
    copy.finalize_archive()
    copy.write(Path("new/copy.kpack"))
    assert Path("new/copy.kpack").read_bytes() == original.read_bytes()
    assert copy.toc == source.toc
    with pytest.raises(RuntimeError, match="was read"):
        source.write(Path("lost.kpack"))


@pytest.mark.parametrize("compressor", [NoOpCompressor(), ZstdCompressor(compression_level=9)])
def test_the_payload_is_the_compressors_and_metadata_is_kept(compressor):
    archive = PackedKernelArchive("g", "f", ["gfx1100"], compressor=compressor)
    prepared = archive.prepare_kernel("bin\\a#0", "gfx1100", b"code" * 99, {"version": [1, "x"]})
    archive.add_kernel(prepared)
    with pytest.raises(ValueError, match="already exists"):
        archive.add_kernel(prepared)
    archive.finalize_archive()
    archive.write(Path("a.kpack"))
    payload, _ = compressor.finalize([("a", prepared.compression_input)])
    assert Path("a.kpack").read_bytes()[64:].startswith(payload)
    read = PackedKernelArchive.read(Path("a.kpack"))
    assert read.toc["bin/a#0"]["gfx1100"]["metadata"] == {"version": [1, "x"]}
    assert (read.get_kernel("bin/a#0", "gfx1100"), read.get_kernel("bin/a#0", "gfx906")) == (
        b"code" * 99,
        None,
    )


def test_a_script_splits_a_library_step_by_step():
    fat, host = Path("libfat.so"), Path("out/libfat.so")
    binary = BundledBinary(fat, toolchain=Toolchain())
    assert binary.binary_type is BinaryType.BUNDLED
    assert binary.list_bundles().count("gfx1100") == 3
    archive = PackedKernelArchive("g", "f", ["gfx1100"], compressor=ZstdCompressor())
    with binary.unbundle() as contents:
        assert len(contents.target_list) == 15
        assert contents.target_list[0][1] == "hipv4-amdgcn-amd-amdhsa--gfx1030_0.hsaco"
        names = [name for entry, name in contents.target_list if entry.endswith("gfx1100")]
        for index, name in enumerate(names):
            code = (contents.dest_dir / name).read_bytes()
            archive.add_kernel(archive.prepare_kernel(f"lib/libfat.so#{index}", "gfx1100", code))
    assert not contents.dest_dir.exists()
    archive.finalize_archive()
    archive.write(Path("out/all.kpack"))
    result = rocm_kpack.kpack_offload_binary(fat, host, ["all.kpack"], "lib/libfat.so")
    assert result["removed"] == fat.stat().st_size - host.stat().st_size > 0
    assert [rocm_kpack.is_fat_binary(it) for it in (fat, host, Path("out/all.kpack"))] == [
        True,
        False,
        False,
    ]
    assert [rocm_kpack.read_kpack_ref_marker(it) for it in (fat, host)] == [None, MARKER]
    assert kpack.check("out", targets="gfx1100").ok
    assert kpack.diff(fat, host, targets="gfx1100").changes == []
    with pytest.raises(rocm_kpack.NotFatBinaryError):
        rocm_kpack.kpack_offload_binary(host, Path("again"), ["a.kpack"], "a")


def test_a_dll_is_offloaded_in_place():
    dll = Path(shutil.copy(ASSETS / "windows/fat.dll", "."))
    assert (
        rocm_kpack.kpack_offload_binary(dll, dll, ["all.kpack"], "lib/libfat.so")["format"]
        == "coff"
    )
    assert rocm_kpack.read_kpack_ref_marker(dll) == MARKER
    assert (rocm_kpack.is_pe_binary(dll), rocm_kpack.is_elf_binary(dll)) == (True, False)


def test_the_binary_tools_use_a_marker_section():
    tool("kpack_binary", "libfat.so host.so", status=1)
    Path("marker").write_bytes(msgpack.packb(MARKER))
    toolchain = Toolchain()
    toolchain.exec([toolchain.objcopy, "--add-section", ".rocm_kpack_ref=marker", "libfat.so"])
    tool("kpack_binary", "libfat.so host.so")
    assert rocm_kpack.read_kpack_ref_marker(Path("host.so")) == MARKER
    assert not rocm_kpack.is_fat_binary(Path("host.so"))
    assert "PASSED" in tool("verify_elf", "host.so -v")
    tool("normalize_phdr_tree", "host.so --check")
    Path("host.so").write_bytes(Path("host.so").read_bytes()[:5000])
    tool("verify_elf", "host.so", status=1)


def test_the_packaging_tools_write_plain_archives():
    tool(
        "split_artifacts",
        "--artifact-dir blas_lib_gfx110X --artifact-prefix blas_lib --output-dir shards/a",
    )
    groups = {"primary_shard": "a", "architecture_groups": {"navi": {"architectures": ["gfx1100"]}}}
    Path("groups.json").write_text(json.dumps(groups))
    tool("recombine_artifacts", "--input-shards-dir shards --config groups.json --output-dir all")
    tool("verify_artifacts", "--artifacts-dir all --verbose")
    tool(
        "pack_tree",
        "--input blas_lib_gfx110X --output t --group-name g "
        "--gfx-arch-family f --gfx-arches gfx1100",
    )
    wheel = "--input demo-1.0-py3-none-linux_x86_64.whl --output-dir w --output-format directory"
    tool("split_python_wheels", f"{wheel} --device-package-prefix d --overlay-root demo")
    for folder in ["all", "t", "w"]:
        assert {is_plain(it) for it in Path(folder).rglob("*.kpack") if it.is_file()} == {True}
    assert "Total kernels: 15" in tool("kpack_tool", "list t/.kpack/g-f.kpack --summary")
    tool("kpack_tool", "extract t/.kpack/g-f.kpack stage/lib/libfat.so#0 gfx1100 -o one")
    tool("bulk_unbundle", "libfat.so")
    assert len(list(Path("libfat.unbundled").glob("*.hsaco"))) == 15
    assert Path("one").read_bytes() in [
        it.read_bytes() for it in Path("libfat.unbundled").iterdir()
    ]


class Stage(scanning.KernelDatabase, scanning.DatabaseRecognizer):
    get_architectures = get_kernel_artifacts = None

    def can_recognize(self, artifact_path):
        return artifact_path.relative_path.name == "stage"

    def recognize(self, artifact_path):
        return Stage(artifact_path)


class Recorder(scanning.ArtifactVisitor, dict):
    def visit_opaque_file(self, artifact_path):
        self[artifact_path.relative_path.name] = "opaque"

    def visit_bundled_binary(self, artifact_path, bundled_binary):
        self[str(artifact_path.relative_path)] = len(bundled_binary.list_bundles())

    def visit_kernel_database(self, artifact_path, database):
        self[database.relative_path.name] = "database"


@pytest.mark.parametrize("executor", [None, ThreadPoolExecutor(2)])
def test_the_scanner_visits_nothing_inside_a_database(executor):
    Path("libfat.so.1").symlink_to("libfat.so")
    registry, seen = scanning.RecognizerRegistry(), Recorder()
    registry.register(Stage(None))
    scanning.ArtifactScanner(registry, Toolchain(), executor).scan_tree(Path(), seen)
    assert (seen.pop("libfat.so"), seen.pop("stage"), seen["libfat.so.1"]) == (
        15,
        "database",
        "opaque",
    )
    assert list(seen.values()) == ["opaque"] * 4
