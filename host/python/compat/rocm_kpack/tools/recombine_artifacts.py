"""Merges the split artifacts of every shard."""

from ._run import run

if __name__ == "__main__":
    run("artifacts", "recombine")
