"""Splits a wheel into host and device wheels."""

from ._run import run

if __name__ == "__main__":
    run("wheel", "split", "--plain")
