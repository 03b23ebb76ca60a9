"""Splits artifacts by target."""

from ._run import run

if __name__ == "__main__":
    run("artifacts", "split", "--plain")
