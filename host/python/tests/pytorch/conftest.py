"""These tests need PyTorch, CMake and a C++ compiler."""

import kpack
import pytest


@pytest.fixture(scope="session")
def cache_with_extension(tmp_path_factory):
    """The one real build, and what its search said."""
    cache = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(cache))
        found = kpack.torch.install()
    kpack.torch.uninstall()
    assert found.tier == "jit", found
    return cache, found


@pytest.fixture(autouse=True)
def cached(cache_with_extension, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache_with_extension[0]))
    kpack.roctx.take_recorded()
    yield cache_with_extension[1]
    kpack.torch.uninstall()
