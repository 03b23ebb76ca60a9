"""Writes out the entries of offload bundles."""

from ._run import run

if __name__ == "__main__":
    run("unbundle", "--skip-host")
