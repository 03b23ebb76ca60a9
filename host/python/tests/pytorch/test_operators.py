import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import kpack
import pytest
import torch
from kpack.roctx import scope, take_recorded


@pytest.fixture(params=["jit", "fallback"])
def tier(request):
    assert kpack.torch.install(native=request.param == "jit").tier == request.param
    before = counts()
    yield request.param
    pushes, pops, errors = (after - earlier for after, earlier in zip(counts(), before))
    assert pushes == pops > 0 and errors == 0


def counts():
    counted = kpack._profiler.roctx().counts()
    return counted["pushes"], counted["pops"], counted["callback_errors"]


def markers():
    return [text.partition(":#")[0] for text in take_recorded()]


def loss_of(seed):
    generator = torch.Generator().manual_seed(seed)
    weight = torch.randn(3, 4, generator=generator).requires_grad_()
    inputs = torch.randn(5, 4, generator=generator)
    with scope("forward"):
        return weight, torch.nn.functional.linear(inputs, weight).relu().sum()


def step(seed):
    with scope(f"step {seed}"):
        weight, loss = loss_of(seed)
        with scope("backward"):
            loss.backward()
        with torch.no_grad():
            return weight.sub_(weight.grad, alpha=0.1)


def test_a_step_is_labelled_and_gives_the_same_result(tier):
    labelled = step(1)
    texts = take_recorded()
    kpack.torch.uninstall()
    assert torch.equal(labelled, step(1))
    assert markers() == ["step 1", "step 1/forward", "step 1/backward"]

    for text in texts:
        stack, contexts = re.fullmatch(
            r"(.*?):(#\d+@[^/]+:\d+(?:/#\d+@[^/]+:\d+)*)(?:\|torch)?", text
        ).groups()
        assert stack.count("/") == contexts.count("/")
    (backward,) = [text for text in texts if "/MmBackward0:#" in text]
    assert backward.startswith("step 1/backward/") and backward.endswith("|torch")
    if tier == "jit":
        assert "/forward/aten::linear/aten::matmul/aten::mm/MmBackward0:" in backward
        assert backward.endswith("@autograd:0|torch")
    else:
        assert "/forward/torch.nn.functional.linear/MmBackward0:" in backward
        assert backward.endswith(f"@test_operators.py:{loss_of.__code__.co_firstlineno + 5}|torch")


def test_each_thread_has_its_own_stack(tier):
    all_have_started = threading.Barrier(3)
    with ThreadPoolExecutor(3, initializer=all_have_started.wait) as pool:
        results = list(pool.map(step, range(3)))
    backward = sorted(it for it in markers() if it.endswith("/ReluBackward0"))
    assert [re.findall(r"step \d|forward", it) for it in backward] == [
        [f"step {n}", "forward"] for n in range(3)
    ]
    assert all(torch.equal(result, step(seed)) for seed, result in enumerate(results))


def test_backward_on_another_thread_has_the_scopes_of_its_forward_each_time(tier):
    with scope("model"):
        _, loss = loss_of(0)
    with ThreadPoolExecutor(1) as pool:
        for _ in range(2):
            pool.submit(loss.backward, retain_graph=True).result()
    assert sum("/model/forward/" in it and it.endswith("/SumBackward0") for it in markers()) == 2


class Failing(torch.autograd.Function):
    @staticmethod
    def forward(context, tensor):
        return tensor.clone()

    @staticmethod
    def backward(context, gradient):
        raise KeyError


def test_ranges_end_through_exceptions(tier):
    with pytest.raises(RuntimeError, match="shapes"), scope("wrong shapes"):
        torch.ones(2, 3) @ torch.ones(2, 3)
    with pytest.raises(KeyError):
        Failing.apply(torch.ones(2, requires_grad=True)).sum().backward()
    with scope("after"):
        pass
    recorded = markers()
    assert any(it.endswith("/FailingBackward") for it in recorded)
    assert recorded[-1] == "after"


def test_a_default_device_and_compilation_still_work(tier):
    with torch.device("meta"):
        kpack.torch.uninstall()
        kpack.torch.install(native=tier == "jit")
        assert torch.ones(1).is_meta
    assert not torch.ones(1).is_meta
    kpack.torch.uninstall()
    torch.set_default_device("meta")
    kpack.torch.install(native=tier == "jit")
    torch.set_default_device(None)
    assert not torch.ones(1).is_meta
    double = torch.compile(lambda tensor: tensor + tensor, backend="eager", fullgraph=True)
    assert double(torch.ones(1)).item() == 2


def test_installing_twice_labels_once(tier):
    assert kpack.torch.install() is kpack.torch.install(native=False)
    torch.empty(1)
    assert len(markers()) == 1
    assert kpack.torch.is_installed() and (kpack.torch.stats() is None) == (tier == "fallback")


def test_importing_changes_nothing_and_a_process_ends_cleanly():
    code = """import sys, threading, kpack, kpack.torch
from kpack import *
assert "torch" not in sys.modules
import importlib, torch
before = dict(vars(torch))
importlib.reload(kpack.torch)
torch.ones(1)
assert vars(torch) == before and kpack.roctx.take_recorded() == []
kpack.torch.install(native=False)
threading.Thread(target=torch.ones, args=[1]).start()"""
    subprocess.run([sys.executable, "-W", "error::RuntimeWarning", "-c", code], check=True)
