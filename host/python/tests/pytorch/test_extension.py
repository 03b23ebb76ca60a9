"""The search for the extension. What it shares with the roctx shim has more tests in Rust."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import kpack
import pytest
import torch

SOURCES = Path(__file__).resolve().parents[3] / "roctx/src/torch/extension"


@pytest.fixture
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/kpack/roctx"


def use_cmake(monkeypatch, script):
    Path("cmake").write_text(f'#!/bin/sh\necho "$@" >>{Path("calls").absolute()}\n{script}\n')
    Path("cmake").chmod(0o755)
    Path("calls").write_text("")
    monkeypatch.setenv("CMAKE", str(Path("cmake").absolute()))


def search():
    kpack.torch.uninstall()
    found = kpack.torch.install()
    assert "ninja" not in str(found).lower()
    return found


def test_the_file_is_named_after_python_torch_and_the_sources(cached):
    versions = re.escape(f"py{sys.version_info[0]}.{sys.version_info[1]}_torch{torch.__version__}")
    assert re.fullmatch(f"roctx_recordfn-{versions}_src[0-9a-f]{{12}}.so", cached.library.name)
    assert sorted(it.suffix for it in cached.library.parent.iterdir()) == [".lock", ".so"]


def test_the_sources_stay_small():
    includes = re.findall("#include <(.*/.*)>", (SOURCES / "roctx_recordfn.cpp").read_text())
    assert includes == ["ATen/record_function.h"]
    build_file = (SOURCES / "CMakeLists.txt").read_text()
    assert "OUTPUT_NAME" not in build_file and 'PREFIX ""' in build_file


def test_a_cache_hit_starts_no_process(cached, monkeypatch):
    use_cmake(monkeypatch, "exit 1")
    assert (search().library, Path("calls").read_text()) == (cached.library, "")


def test_a_packagers_build_has_the_same_name_and_comes_first(cached, monkeypatch, tmp_path):
    python = f"-DTORCH_TRACE_PYTHON={sys.executable}"
    subprocess.run(["cmake", "-S", SOURCES, "-B", "build", python], check=True)
    assert cached.library.name in Path("build/cmake_install.cmake").read_text()
    Path("lib/kpack").mkdir(parents=True)
    shutil.copy(cached.library, "lib/kpack")
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    assert (search().tier, search().library.parent) == ("prebuilt", tmp_path / "lib/kpack")

    use_cmake(monkeypatch, "exit 1")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("ROCM_KPACK_REBUILD_ROCTX", "1")
    assert search().tier == "fallback"


def test_a_missing_compiler_gives_the_fallback_and_a_hint_once(empty_cache, monkeypatch):
    use_cmake(monkeypatch, f'CXX=/absent exec {shutil.which("cmake")} "$@"')
    for _ in range(2):
        found = search()
        assert found.tier == "fallback" and "g++ or clang" in str(found)
        assert "Python-only injector" in found.trail[-1].message
    (call,) = Path("calls").read_text().splitlines()
    assert f"-DTORCH_TRACE_PYTHON={sys.executable}" in call
    assert len(list(empty_cache.glob("roctx_recordfn-*.build-failed"))) == 1
    torch.empty(1)
    assert len(kpack.roctx.take_recorded()) == 1


def test_a_torch_that_cmake_cannot_find_is_named(empty_cache, monkeypatch):
    monkeypatch.setattr(sys, "executable", shutil.which("false"))
    found = search()
    assert found.tier == "fallback" and "libtorch" in str(found) and "install a torch" in str(found)
