"""Splits a tree into one archive for a GPU family."""

from ._run import run

if __name__ == "__main__":
    run("pack-tree", "--plain")
