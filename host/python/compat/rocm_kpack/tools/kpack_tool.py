"""Lists an archive, or extracts one object."""

from ._run import run

if __name__ == "__main__":
    run()
