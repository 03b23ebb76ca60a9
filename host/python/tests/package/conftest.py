"""`cargo xtask test -- --test python` runs these tests, with both packages on the path."""

import shutil
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[4]
ASSETS = ROOT / "test_assets"


@pytest.fixture(autouse=True)
def examples(tmp_path, monkeypatch):
    """Each test runs in a folder with the files that the examples name."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(ASSETS / "hip/libfat.so", ".")
    shutil.copy(ASSETS / "hip/firmware_gfx1100.hsaco", "scale.hsaco")
    Path("blas_lib_gfx110X/stage/lib").mkdir(parents=True)
    Path("blas_lib_gfx110X/artifact_manifest.txt").write_text("stage\n")
    shutil.copy("libfat.so", "blas_lib_gfx110X/stage/lib")
    with zipfile.ZipFile("demo-1.0-py3-none-linux_x86_64.whl", "w") as wheel:
        wheel.writestr("demo/__init__.py", "")
        wheel.write("libfat.so", "demo/libfat.so")
        wheel.writestr(
            "demo-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n"
        )
        wheel.writestr(
            "demo-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-linux_x86_64\n"
        )
        wheel.writestr("demo-1.0.dist-info/RECORD", "")
