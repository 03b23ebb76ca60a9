"""Pins moved program header tables."""

from ._run import run

if __name__ == "__main__":
    run("relink", "--normalize")
