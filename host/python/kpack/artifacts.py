"""Splitting, recombining and verifying the artifacts of a sharded ROCm build.

>>> _ = kpack.artifacts.split("blas_lib_gfx110X", "shards/a", name="blas_lib")
>>> kpack.artifacts.verify("shards/a").ok
True
"""

from __future__ import annotations

from ._call import operate
from ._types import AnyPath, Listener, Names
from .reports import ArtifactsReport, RecombineReport, VerifyReport

__all__ = ["recombine", "split", "verify"]


def split(
    path: AnyPath,
    output: AnyPath,
    *,
    name: str | None = None,
    databases: Names = (),
    targets: Names = (),
    host_target: str = "generic",
    any_hip: bool = False,
    shim: AnyPath | None = None,
    compression: str = "zstd",
    level: int | None = None,
    plain: bool = False,
    keep_going: bool = False,
    drop_signature: bool = False,
    strip_debug: bool = False,
    debug_dir: AnyPath | None = None,
    jobs: int = 0,
    progress: Listener = None,
) -> ArtifactsReport:
    """Splits an artifact into a host artifact and one for each target, named after `name`.

    Without `name`, `path` is a folder of artifacts, and each is split. `databases` names the kernel
    databases that move too, such as ``rocblas``. The rest is as for `kpack.split`.
    """
    return operate("artifacts.split", ArtifactsReport, locals())


def recombine(
    shards: AnyPath,
    config: AnyPath,
    output: AnyPath,
    *,
    component: str | None = None,
    progress: Listener = None,
) -> RecombineReport:
    """Merges the split artifacts of every shard into the groups of the JSON file `config`."""
    return operate("artifacts.recombine", RecombineReport, locals())


def verify(
    path: AnyPath,
    *,
    progress: Listener = None,
) -> VerifyReport:
    """Checks that the split artifacts in a folder hold what their names promise."""
    return operate("artifacts.verify", VerifyReport, locals())
