//! `ROCM_KPACK_ROCTX`, as a C program that loads a code object sees it.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::path::Path;
use std::process::{Command, Stdio};

use kpack_tests::catalog::{CMAKE, CXX, STRACE};
use kpack_tests::files::chmod;
use kpack_tests::fixtures::marker;
use kpack_tests::product::{asset, build_dir, root};
use kpack_tests::require;
use kpack_tests::roctx::{CURRENT, LEGACY, Machine, STATIC};
use kpack_tests::run::{Run, assert_mentions};
use kpack_tests::tools::{record_skip, search_path, tool};

const SWITCH: &str = "ROCM_KPACK_ROCTX";
/// The calls of one load: itself, and within it resolve, read and decode.
const CALLS_PER_LOAD: usize = 8;

/// Builds `tests/c/load.c` as `load`, with the C library in `prefix/lib`.
fn link(machine: &Machine, more: &[&Path]) {
    machine.write("marker", marker("lib/libhip.so", "test_zstd.kpack"));
    fs::copy(asset("archives/test_zstd.kpack"), machine.path("test_zstd.kpack")).unwrap();
    let library = machine.write("prefix/lib/librocm_kpack.so.0", "");
    fs::copy(build_dir().join("librocm_kpack.so"), &library).unwrap();
    let mut cc = tool("cc");
    cc.arg(root().join("tests/c/load.c")).arg("-I").arg(root().join("ffi/include"));
    for library in more.iter().chain([&&*library]) {
        cc.arg("-Wl,--no-as-needed").arg(library);
        cc.arg(format!("-Wl,-rpath,{}", library.parent().unwrap().display()));
    }
    cc.arg("-o").arg(machine.path("load")).succeeds();
}

/// A machine with the client, unless a real roctx would get in the stand-in's way.
fn machine() -> Option<Machine> {
    let cache = fs::read("/etc/ld.so.cache").unwrap_or_default();
    if cache.windows(5).any(|it| it == b"roctx") {
        record_skip(env!("CARGO_CRATE_NAME"), "a machine without roctx");
        return None;
    }
    let machine = Machine::new();
    link(&machine, &[]);
    Some(machine)
}

/// One load under `wrapper`, which may be empty, in an environment that names only this machine.
fn load_under(machine: &Machine, wrapper: &[&str]) -> Command {
    let mut load = tool("env");
    load.args(wrapper).arg(machine.path("load")).current_dir(machine.path(""));
    load.arg("marker").arg(machine.path("libhip.so")).arg("gfx1100").env_clear();
    load.env("PATH", std::env::join_paths(search_path()).unwrap());
    load.env("ROCM_PATH", machine.path("rocm")).env("CMAKE_PREFIX_PATH", machine.path("spack"));
    load.env("XDG_CACHE_HOME", machine.path("cache")).env("CMAKE", machine.path("cmake"));
    load
}

fn load(machine: &Machine, switch: &str) -> Command {
    let mut load = load_under(machine, &[]);
    load.env(SWITCH, switch);
    load
}

/// The library's log of a load that must succeed.
fn debug_log(load: &mut Command) -> String {
    String::from_utf8(load.env("ROCM_KPACK_DEBUG", "1").exits_with(0).stderr).unwrap()
}

#[test]
fn load_emits_nested_ranges_and_prints_nothing() {
    let Some(machine) = machine() else { return };
    machine.install_library("rocm/lib", CURRENT);
    let log = machine.write("trace.log", "");
    let output = load(&machine, "1").env("ROCM_KPACK_TRACE_LOG", &log).exits_with(0);
    assert!(output.stdout.starts_with(b"HIP_KERNEL_GFX1100") && output.stderr.is_empty());

    let escaped = |name| machine.path(name).to_str().unwrap().replace('/', "%2F");
    let (binary, archive) = (escaped("libhip.so"), escaped("test_zstd.kpack"));
    let (outer, context) = (format!("kpack load {binary}#0"), "#1@kpack.loader:0");
    let mut expected = vec![format!("push 0 {outer}:{context}|kpack")];
    for (step, subject) in [("resolve", &binary), ("read", &archive), ("decode", &archive)] {
        expected.push(format!("push 1 {outer}/kpack {step} {subject}:{context}/{context}|kpack"));
        expected.push("pop 1".into());
    }
    expected.push("pop 0".into());
    assert_eq!(machine.take_roctx_calls(), expected);
    assert_eq!(fs::read_to_string(log).unwrap().lines().count(), CALLS_PER_LOAD / 2);
}

#[test]
fn off_it_does_not_even_look() {
    require!(STRACE);
    let Some(machine) = machine() else { return };
    machine.install_library("rocm/lib", CURRENT);
    for (switch, looks) in [(None, false), (Some(""), false), (Some("0"), false), (Some("1"), true)]
    {
        let mut load = load_under(&machine, &["strace", "-o", "trace"]);
        load.envs(switch.map(|it| (SWITCH, it))).succeeds();
        let trace = fs::read_to_string(machine.path("trace")).unwrap();
        assert_eq!(trace.contains("roctx"), looks, "{trace}");
        assert_eq!(machine.take_roctx_calls().is_empty(), !looks);
    }
}

#[test]
fn finds_roctx_on_the_linkers_path_and_in_pips_rocm() {
    let Some(machine) = machine() else { return };
    machine.install_library("elsewhere", LEGACY);
    machine.install_library("venv/lib/python3.12/site-packages/_rocm_sdk_core_x/lib", CURRENT);
    for (variable, folder, name) in
        [("LD_LIBRARY_PATH", "elsewhere", LEGACY), ("VIRTUAL_ENV", "venv", CURRENT)]
    {
        let log = debug_log(load(&machine, "1").env(variable, machine.path(folder)));
        assert_mentions(
            &log,
            &["kpack: roctx: [log] using the prebuilt tier", &format!("{name}\n")],
        );
        assert!(!log.contains("[warning]"), "{log}");
        assert_eq!(machine.take_roctx_calls().len(), CALLS_PER_LOAD);
    }
}

#[test]
fn roctx_that_is_loaded_already_wins() {
    let Some(machine) = machine() else { return };
    machine.install_library("rocm/lib", CURRENT);
    let profiler = Machine::new();
    load(&machine, "1").env("LD_PRELOAD", profiler.install_library("lib", CURRENT)).succeeds();
    assert_eq!(profiler.take_roctx_calls().len(), CALLS_PER_LOAD);
    assert!(machine.take_roctx_calls().is_empty());
}

#[test]
fn builds_only_when_asked_to() {
    require!(CMAKE, CXX);
    let Some(machine) = machine() else { return };
    machine.install_package(CURRENT);
    let log = debug_log(load(&machine, "1").env("ROCM_KPACK_REBUILD_ROCTX", "1"));
    assert_mentions(&log, &["using the fallback", "ROCM_KPACK_ROCTX=build"]);
    assert!(machine.take_cmake_calls().is_empty() && !machine.path("cache").exists());

    machine.write("detour", "[ -z \"$ROCM_KPACK_ROCTX\" ] || exit 1");
    for (switch, rebuild, runs) in
        [("build", "", 2), ("build", "0", 0), ("1", "1", 0), ("build", "1", 2)]
    {
        let log = debug_log(load(&machine, switch).env("ROCM_KPACK_REBUILD_ROCTX", rebuild));
        assert_mentions(&log, &[&format!("jit tier: {}", machine.cached("so").display())]);
        assert_eq!(machine.take_cmake_calls().len(), runs);
        assert_eq!(machine.take_roctx_calls().len(), CALLS_PER_LOAD);
    }

    let shim = machine.cached("so");
    let shipped = Path::new("prefix/lib64/kpack").join(shim.file_name().unwrap());
    let shipped = machine.write(shipped.to_str().unwrap(), fs::read(shim).unwrap());
    let prebuilt = format!("prebuilt tier: {}", shipped.display());
    assert_mentions(&debug_log(&mut load(&machine, "1")), &[&prebuilt]);
    chmod(&machine.path("prefix"), 0o1777);
    assert_mentions(&debug_log(&mut load(&machine, "1")), &["jit tier"]);
}

#[test]
fn defaults_are_the_home_cache_and_the_cmake_on_path_under_any_umask() {
    require!(CMAKE, CXX);
    let Some(machine) = machine() else { return };
    machine.install_package(STATIC);
    for switch in ["build", "1"] {
        let mut load = load_under(&machine, &["sh", "-c", "umask 0; exec \"$@\"", "sh"]);
        load.env_remove("CMAKE").env_remove("CMAKE_PREFIX_PATH").env("XDG_CACHE_HOME", "relative");
        load.env(SWITCH, switch).env("HOME", machine.path("a home"));
        let log = debug_log(load.env("ROCM_PATH", machine.path("spack")));
        assert_mentions(
            &log,
            &[&format!("jit tier: {}", machine.path("a home/.cache/kpack/roctx/").display())],
        );
        assert_eq!(machine.take_roctx_calls().len(), CALLS_PER_LOAD);
    }
}

#[test]
fn processes_that_start_together_build_once() {
    require!(CMAKE, CXX);
    const PROCESSES: usize = 4;
    let Some(machine) = machine() else { return };
    machine.install_package(STATIC);
    let start = |_| load(&machine, "build").stdout(Stdio::null()).spawn().unwrap();
    for mut child in Vec::from_iter((0..PROCESSES).map(start)) {
        assert!(child.wait().unwrap().success());
    }
    assert_eq!(machine.take_cmake_calls().len(), 2);
    assert_eq!(machine.take_roctx_calls().len(), PROCESSES * CALLS_PER_LOAD);
    let mut files: Vec<_> =
        fs::read_dir(machine.cache()).unwrap().map(|it| it.unwrap().path()).collect();
    files.sort();
    assert_eq!(files, [machine.cached("lock"), machine.cached("so")]);
}

#[test]
fn failed_build_does_not_fail_the_load() {
    let Some(machine) = machine() else { return };
    machine.write("detour", "echo noise; echo broken >&2; exit 1");
    let output = load(&machine, "build").exits_with(0);
    assert!(output.stdout.starts_with(b"HIP_KERNEL_GFX1100") && output.stderr.is_empty());
    assert_mentions(&fs::read_to_string(machine.cached("build-failed")).unwrap(), &["broken"]);
}

#[test]
fn privileged_process_ignores_the_switch() {
    let machine = Machine::new();
    // Linked in, so that only the switch stands between a load and this library.
    link(&machine, &[&machine.install_library("rocm/lib", CURRENT)]);
    load(&machine, "build").succeeds();
    assert_eq!(machine.take_roctx_calls().len(), CALLS_PER_LOAD);

    // Set-gid counts as set-uid does. A copy of `id` shows whether the bit takes effect here.
    let (client, witness) = (machine.path("load"), machine.path("id"));
    tool("cp").arg("/usr/bin/id").arg(&witness).succeeds();
    let group = client.metadata().unwrap().gid() + 1;
    for program in [&client, &witness] {
        let _ = chown(program, None, Some(group));
        chmod(program, 0o2755);
    }
    if Command::new(witness).arg("-g").succeeds().trim() != group.to_string() {
        return record_skip(env!("CARGO_CRATE_NAME"), "root, and a folder that allows set-gid");
    }
    load(&machine, "build").succeeds();
    assert!(machine.take_roctx_calls().is_empty() && machine.take_cmake_calls().is_empty());
}
