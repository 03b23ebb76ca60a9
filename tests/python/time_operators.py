"""time_operators.py: prints, as JSON, the seconds that labelling adds to PyTorch's operators."""

import json
import statistics
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from time import perf_counter

import kpack
import torch

CALLS = 2000


@contextmanager
def labelled(*, native: bool = True, recorded: bool = False) -> Iterator[None]:
    assert kpack.torch.install(native=native).is_native == native
    with (
        tempfile.TemporaryDirectory() as folder,
        kpack.trace.record(folder) if recorded else nullcontext(),
    ):
        yield
    kpack.torch.uninstall()


def one_operator(context: AbstractContextManager[object]) -> float:
    """`neg` calls no other operator. Neither contender's work after the loop is counted."""
    tensor = torch.ones(1, requires_grad=True)
    with context:
        start = perf_counter()
        for _ in range(CALLS):
            tensor.neg()
        return (perf_counter() - start) / CALLS


def added_by(context: AbstractContextManager[object]) -> float:
    """A machine's speed drifts by more than a label costs, so the bare loop runs on both sides."""
    before = one_operator(nullcontext())
    within = one_operator(context)
    return within - (before + one_operator(nullcontext())) / 2


def main() -> None:
    start = perf_counter()
    assert kpack.torch.install().is_native
    install = perf_counter() - start
    kpack.torch.uninstall()
    samples: dict[str, list[float]] = {}
    for _ in range(int(sys.argv[1])):
        contenders: dict[str, AbstractContextManager[object]] = {
            "native": labelled(),
            "recorded": labelled(recorded=True),
            "fallback": labelled(native=False),
            "profiler": torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]),
        }
        for name, context in contenders.items():
            samples.setdefault(name, []).append(added_by(context))
    added = {name: statistics.median(times) for name, times in samples.items()}
    json.dump(added | {"install": install}, sys.stdout)


if __name__ == "__main__":
    main()
