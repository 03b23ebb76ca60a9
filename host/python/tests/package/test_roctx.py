"""Scopes and recording, with no torch and no roctx."""

import os
import sqlite3
import subprocess
import sys
import threading
from pathlib import Path

import kpack
import pytest
from kpack.roctx import scope, take_recorded


def python(code, **variables):
    return subprocess.check_output(
        [sys.executable, "-c", code], env={**os.environ, **variables}, text=True
    )


def test_the_search_explains_the_fallback():
    found = kpack.roctx.find()
    assert (found.tier, found.is_native, found.library, kpack.roctx.stats()) == (
        "fallback",
        False,
        None,
        None,
    )
    assert all(step.hint for step in found.trail[:-1])
    assert str(found).startswith("[log] no usable librocprofiler-sdk-roctx")


def test_a_scope_names_its_line_and_ends_through_an_exception():
    @scope("inner", backend="mine")
    def fail():
        raise KeyError

    take_recorded()
    with pytest.raises(KeyError), scope("outer"):
        fail()
    with scope("next"):
        line = sys._getframe().f_lineno - 1
    _, inner, last = take_recorded()
    assert inner.startswith("outer/inner:#1@test_roctx.py:") and inner.endswith("|mine")
    assert last == f"next:#1@test_roctx.py:{line}"


def test_threads_share_a_scope_and_not_their_stacks():
    shared, both_are_inside = scope("shared"), threading.Barrier(2)

    def work(name):
        with scope(name), shared:
            both_are_inside.wait()
        with scope("after"):
            pass

    take_recorded()
    threads = [threading.Thread(target=work, args=[name]) for name in "ab"]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    markers = sorted(text.partition(":")[0] for text in take_recorded())
    assert markers == ["a", "a/shared", "after", "after", "b", "b/shared"]


def test_a_decorator_refuses_what_it_could_not_time():
    for wrong in (lambda: scope(print), lambda: scope("numbers")(lambda: (yield))):
        with pytest.raises(TypeError):
            wrong()


def test_a_scope_reaches_replaced_callbacks():
    code = """import kpack
kpack.roctx.set_callbacks(print, lambda: print('pop'))
with kpack.roctx.scope('s'): pass"""
    assert python(code) == "s:#1@<string>:3\npop\n"


def test_names_stay_text_in_a_trace():
    names = [
        "it's \"x\"'); DROP TABLE regions;--",
        "a/b|c:#1@d%2F",
        "line\nbreak\ttab\x1b[2J",
        "caf\udce9",
        "",
    ]
    kpack.create("a.kpack", [("k", "gfx1100", b"code")])
    with kpack.trace.record("trace") as recording:
        for name in names:
            with scope(name), scope("x" * 2000), scope("leaf"):
                pass
        with scope(names[1]):
            kpack.Archive("a.kpack").fetch("k", "gfx1100")
    database = sqlite3.connect(recording.trace.database)
    recorded = {name for (name,) in database.execute("SELECT name FROM regions")}
    database.close()
    assert recorded >= {*names[:2], "line\ufffdbreak\ufffdtab\ufffd[2J", "caf\\udce9", "", "leaf"}
    summary = recording.trace.summary
    assert (summary.scopes, summary.anomalies.malformed_lines) == (16, 0)
    assert [cost.name for cost in summary.operators] == ["a%2Fb|c:#1@d%252F"]


def test_a_recording_is_written_after_an_exception_and_then_hears_no_more():
    with pytest.raises(KeyError), kpack.trace.record("first") as first, scope("fails"):
        with pytest.raises(kpack.UsageError, match="already"), kpack.trace.record("second"):
            pass
        raise KeyError
    with scope("later"):
        pass
    assert first.trace.summary.scopes == 1
    assert "later" not in Path("first/kfd.log").read_text()
    assert "ROCM_KPACK_TRACE_LOG" not in os.environ
    with pytest.raises(kpack.RefusedError, match="earlier trace"), kpack.trace.record("first"):
        pass


def test_trace_run_hears_scopes_around_an_inner_recording():
    code = """import kpack
with kpack.trace.record("inner"), kpack.roctx.scope("a"): pass
with kpack.roctx.scope("b"), kpack.roctx.scope("c"): pass"""
    assert kpack.trace.run([sys.executable, "-c", code], "outer") == 0
    assert [
        kpack.trace.convert(f"{it}/kfd.log", it).summary.scopes for it in ("inner", "outer")
    ] == [1, 2]


@pytest.mark.parametrize(
    ("torch", "level"), [(None, "log"), ("raise OSError('libc10.so')", "warning"), ("", "warning")]
)
def test_an_absent_or_broken_torch_gives_the_fallback_and_a_hint(torch, level):
    if torch is not None:
        Path("torch.py").write_text(torch)
    code = """import kpack.torch
found = kpack.torch.install()
last = found.trail[-1]
print(found.tier, last.level, "PyTorch" in last.hint, kpack.torch.is_installed())
kpack.torch.uninstall()"""
    assert python(code) == f"fallback {level} True False\n"


def test_with_no_frame_of_the_users_the_location_is_the_dispatchers():
    code = """import concurrent.futures, kpack.torch
pool = concurrent.futures.ThreadPoolExecutor()
print(kpack.torch.location(), pool.submit(kpack.torch.location).result())"""
    assert python(code) == "<string>:3 python.dispatch:0\n"


def test_trace_run_raises_what_is_not_the_commands_failure():
    assert kpack.trace.run(["false"], "trace") == 1
    with pytest.raises(kpack.RefusedError, match="earlier trace"):
        kpack.trace.run(["true"], "trace")
    with pytest.raises(FileNotFoundError):
        kpack.trace.run(["no-such-program"], "other")
    with pytest.raises(kpack.UsageError):
        kpack.trace.run([], "other")


def test_callbacks_must_be_functions():
    with pytest.raises(TypeError):
        kpack.roctx.set_callbacks(None, None)
