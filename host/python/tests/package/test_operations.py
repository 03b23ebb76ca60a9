import errno
import inspect
import json
import os
import pickle
import re
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import kpack
import pytest


def command(*words):
    return subprocess.run([sys.executable, "-m", "kpack", *words], capture_output=True, text=True)


def contents(folder):
    return {
        it.relative_to(folder): it.read_bytes() for it in Path(folder).rglob("*") if it.is_file()
    }


def test_stripping_is_asked_for_and_reported():
    assert kpack.split("libfat.so", "whole").stripped is None
    split = kpack.split("libfat.so", "out", targets="gfx1100", strip_debug=True, debug_dir="debug")
    # None of these files has debug sections, so there is nothing to keep.
    assert not Path("debug").exists()
    wheel = "demo-1.0-py3-none-linux_x86_64.whl"
    for report in [
        split,
        kpack.pack_tree("libfat.so", "tree", group="g", family="f", strip_debug=True),
        kpack.wheel.split(wheel, "wheels", strip_debug=True),
        kpack.artifacts.split("blas_lib_gfx110X", "a", name="a", strip_debug=True).artifacts[0],
        kpack.slim("libfat.so", "gfx1100", strip_debug=True),
        kpack.join("out", "fat", strip_debug=True),
        kpack.extract("out", "objects", strip_debug=True),
        kpack.create("a.kpack", [("a", "gfx1100", "scale.hsaco")], strip_debug=True),
        kpack.update("a.kpack", strip_debug=True),
    ]:
        assert report.stripped == kpack.reports.Stripped(0, 0, 0, [])
    with pytest.raises(kpack.UsageError, match="strip-debug"):
        kpack.split("libfat.so", "other", debug_dir="debug")


def test_every_command_has_a_function():
    names = set(re.findall(r"^  ([a-z-]+) ", command("--help").stdout, re.M)) - {"completions"}
    names = {name.replace("-", "_") for name in names if not name.startswith("-")}
    assert len(names) > 20
    assert names <= set(dir(kpack))


def test_the_command_imports_no_api():
    code = "import sys, kpack._command; print('dataclasses' in sys.modules, 'torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False False\n"
    assert command("--version").stdout == f"kpack {kpack.__version__}\n"
    assert (command("list", "missing").returncode, command("list").returncode) == (1, 2)


def test_a_split_equals_the_commands():
    flags = ["--targets=gfx1100,gfx906", "--name=n", "--archive-dir=d", "--level=5", "--any-hip"]
    printed = json.loads(command("split", "libfat.so", "-o", "theirs", "--json", *flags).stdout)
    targets = (name for name in ["gfx1100", "gfx906"])
    report = kpack.split(
        b"libfat.so",
        Path("ours"),
        targets=targets,
        name="n",
        archive_dir="d",
        level=5,
        any_hip=True,
    )
    assert contents("ours") == contents("theirs")
    assert report.dropped_targets == printed["dropped_targets"] != []
    assert isinstance(report.archives[0].path, Path)


def test_notes_and_problems_are_typed():
    (note,) = kpack.split("libfat.so", "out", compression="lz4", targets="gfx1100").notes
    assert note.kind == "compatibility"
    assert "AMD" in str(note)
    assert not kpack.check("out", targets="gfx1201")
    assert kpack.check("out", targets="gfx1201", allow="not_built_for_gpu")
    kpack.artifacts.split("blas_lib_gfx110X", "shards/a", name="blas_lib")
    groups = {"primary_shard": "a", "architecture_groups": {"navi": {"architectures": ["gfx1100"]}}}
    Path("groups.json").write_text(json.dumps(groups))
    merged = kpack.artifacts.recombine("shards", "groups.json", "packages")
    assert sorted(it.path.name for it in merged.artifacts) == ["blas_lib_generic", "blas_lib_navi"]
    Path("packages/blas_lib_navi/artifact_manifest.txt").unlink()
    assert "manifest" in kpack.artifacts.verify("packages").problems[0].message


def test_nothing_changes_without_yes():
    kpack.split("libfat.so", "out")
    before = contents(".")
    assert kpack.slim("libfat.so", "gfx1100").dry_run
    assert kpack.prune("out", "gfx1100").dry_run
    assert contents(".") == before


def test_kernels_that_changed_are_reported():
    kpack.create("a.kpack", [("a#0", "gfx1100", Path("scale.hsaco").read_bytes())])
    changes = kpack.diff("a.kpack", "libfat.so", targets="gfx1100").changes
    (gone,) = [change for change in changes if change.after is None]
    assert (gone.name, gone.before.lds) == ("scale", 256)


def test_a_trace_has_its_faults():
    Path("kfd.log").write_text(
        "7 3 -7 @10(3e8) R\n8 9 -7 @10(3e8) M\n7 3 -8 @10(3e8) R\n8 9 -8 @10(3e8) M\n"
    )
    Path("topology/nodes").mkdir(parents=True)
    summary = kpack.trace.convert("kfd.log", "trace").summary
    assert (summary.faults, summary.hottest[0].faults, summary.other_processes) == (1, 1, {8: 1})


def test_system_errors_have_their_errno():
    with pytest.raises(FileNotFoundError) as caught:
        kpack.split("missing.so", "out")
    assert (caught.value.errno, caught.value.filename) == (errno.ENOENT, "missing.so")
    with pytest.raises(OSError, match="too long") as caught:
        kpack.list("n" * 300)
    assert caught.value.errno == errno.ENAMETOOLONG


def test_a_refusal_says_why_and_survives_pickling():
    Path("out").mkdir()
    Path("out/libfat.so").write_text("mine")
    with pytest.raises(kpack.RefusedError) as caught:
        kpack.split("libfat.so", "out")
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.reason, error.path) == ("would_overwrite", Path("out/libfat.so"))


@pytest.mark.parametrize(
    "wrong",
    [{"level": 23}, {"compression": "xz"}, {"jobs": -1}, {"targets": "gfx1100:xnack+:xnack-"}],
)
def test_a_senseless_argument_is_a_usage_error(wrong):
    with pytest.raises(kpack.UsageError):
        kpack.split("libfat.so", "out", **wrong)
    assert not Path("out").exists()


@pytest.mark.parametrize("name", ["targets", "progress", "shim", "plain"])
def test_a_wrong_type_names_its_argument(name):
    with pytest.raises(TypeError, match=f"argument '{name}'"):
        kpack.split("libfat.so", "out", **{name: 1.5})


def test_help_shows_each_keyword_with_its_default():
    parameters = inspect.signature(kpack.wheel.split).parameters
    names = ["targets", "compression", "level", "jobs", "rocm_bootstrap", "databases", "progress"]
    assert [parameters[name].default for name in names] == [(), "zstd", None, 0, True, None, None]
    assert "`keep_going`: Copy a binary that cannot be split" in kpack.wheel.split.__doc__
    assert "name" not in parameters


def test_unknown_and_missing_keywords_are_type_errors():
    with pytest.raises(TypeError, match="plain"):
        kpack.slim("libfat.so", "gfx1100", plain=True)
    with pytest.raises(TypeError, match="base"):
        kpack.place("scale.hsaco", "image")


def test_a_default_that_is_spelled_out_changes_nothing():
    objects = [("a", "gfx1100", b"code")]
    assert kpack.create("a.kpack", objects, prefix="lib", manifest=None, jobs=0).written
    report = kpack.slim("libfat.so", "gfx1100", compress=False, compression="zstd", level=3)
    assert report.dry_run


def test_keywords_reach_the_operation():
    assert not kpack.slim("libfat.so", "gfx1100", output=b"-caf\xe9", compress=True).dry_run
    assert b"CCOB" in Path(os.fsdecode(b"-caf\xe9/libfat.so")).read_bytes()
    wheel = "demo-1.0-py3-none-linux_x86_64.whl"
    for wanted in (True, False):
        output = Path(str(wanted))
        kpack.wheel.split(wheel, output, as_directories=True, rocm_bootstrap=wanted, databases=[])
        metadata = "".join(file.read_text() for file in output.rglob("METADATA"))
        assert ("rocm-bootstrap" in metadata) == wanted


def test_a_path_need_not_be_utf8():
    os.mkdir(b"caf\xe9")  # noqa: PTH102
    shutil.copy(b"libfat.so", b"caf\xe9")
    assert kpack.split(b"caf\xe9/libfat.so", os.fsdecode(b"caf\xe9/out")).binaries == 1


def test_progress_comes_on_the_callers_thread_and_ends_at_the_total():
    reports = []
    kpack.split(
        "libfat.so", "out", progress=lambda *news: reports.append((threading.get_ident(), *news))
    )
    thread, done, total = reports[-1]
    assert thread == threading.get_ident()
    assert done == total > 0


def slow_work(progress):
    """It would take minutes, if nothing stopped it."""
    Path("noise").write_bytes(os.urandom(1 << 20))
    Path("out").mkdir()
    objects = [(f"k#{index}", "gfx1100", "noise") for index in range(2000)]
    kpack.create("out/a.kpack", objects, level=19, jobs=1, progress=progress)


def test_another_thread_runs_meanwhile_and_its_ctrl_c_leaves_no_file():
    has_started = threading.Event()
    interrupter = threading.Thread(
        target=lambda: has_started.wait() and os.kill(os.getpid(), signal.SIGINT), daemon=True
    )
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    interrupter.start()
    with pytest.raises(KeyboardInterrupt):
        slow_work(lambda *_: has_started.set())
    signal.signal(signal.SIGINT, before)
    assert list(Path("out").iterdir()) == []


def test_an_exception_from_the_listener_stops_the_work():
    with pytest.raises(ZeroDivisionError):
        slow_work(lambda done, _: done / 0)
    assert list(Path("out").iterdir()) == []


def test_mistaken_paths_raise_what_python_would():
    Path("empty.kpack").touch()
    with pytest.raises(kpack.FormatError, match="empty"):
        kpack.Archive("empty.kpack")
    with pytest.raises(IsADirectoryError):
        kpack.Archive(".")
    for path in ("", Path("libfat.so").read_bytes()):
        with pytest.raises(kpack.UsageError, match="a path"):
            kpack.split(path, "out")
