"""Splitting, recombining and verifying the artifacts of a sharded ROCm build.

>>> _ = kpack.artifacts.split("blas_lib_gfx110X", "shards/a", name="blas_lib")
>>> kpack.artifacts.verify("shards/a").ok
True
"""

from __future__ import annotations

from . import _keywords
from ._call import operate, with_keywords
from ._types import AnyPath, Unpack
from .reports import ArtifactsReport, RecombineReport, VerifyReport

__all__ = ["recombine", "split", "verify"]


@with_keywords
def split(
    path: AnyPath,
    output: AnyPath,
    *,
    name: str | None = None,
    **options: Unpack[_keywords.ArtifactOptions],
) -> ArtifactsReport:
    """Splits an artifact into a host artifact and one for each target, named after `name`.

    Without `name`, `path` is a folder of artifacts, and each is split.
    """
    return operate("artifacts.split", ArtifactsReport, locals())


@with_keywords
def recombine(
    shards: AnyPath, config: AnyPath, output: AnyPath, **options: Unpack[_keywords.RecombineOptions]
) -> RecombineReport:
    """Merges the split artifacts of every shard into the groups of the JSON file `config`."""
    return operate("artifacts.recombine", RecombineReport, locals())


@with_keywords
def verify(path: AnyPath, **options: Unpack[_keywords.VerifyOptions]) -> VerifyReport:
    """Checks that the split artifacts in a folder hold what their names promise."""
    return operate("artifacts.verify", VerifyReport, locals())
