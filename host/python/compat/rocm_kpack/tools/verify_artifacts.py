"""Checks split artifacts."""

from ._run import run

if __name__ == "__main__":
    run("artifacts", "verify")
