//! The C library, as C and C++ programs see it. The programs are in `tests/c`.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use kpack_tests::catalog::{CXX, STRACE, VALGRIND};
use kpack_tests::fixtures::{self, marker};
use kpack_tests::product::{asset, build_dir, kpack, root, scratch};
use kpack_tests::require;
use kpack_tests::run::Run;
use kpack_tests::tools::{record_skip, tool};

const SUITES: [&str; 7] =
    ["open", "kernels", "extensions", "loader", "environment", "discovery", "threads"];
const C11: [&str; 2] = ["cc", "-std=c11"];

fn source(name: &str) -> PathBuf {
    root().join("tests/c").join(name)
}

fn files_in(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path())
}

fn shared_library() -> PathBuf {
    build_dir().join("librocm_kpack.so")
}

/// A program, in a folder with the standard fixtures and the library under its SONAME.
struct Client(tempfile::TempDir);

impl Client {
    fn build(compiler: &[&str], sources: &[PathBuf], library: &Path) -> Self {
        let dir = scratch();
        for fixture in files_in(&asset("archives")) {
            fs::copy(&fixture, dir.path().join(fixture.file_name().unwrap())).unwrap();
        }
        symlink(shared_library(), dir.path().join("librocm_kpack.so.0")).unwrap();
        tool(compiler[0])
            .args(&compiler[1..])
            .args(["-g", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-D_GNU_SOURCE", "-I"])
            .arg(root().join("ffi/include"))
            .args(sources)
            .args(["-x", "none"])
            .arg(library)
            .args(["-pthread", "-ldl", "-lm", "-Wl,-rpath,$ORIGIN", "-o", "client"])
            .current_dir(&dir)
            .succeeds();
        Self(dir)
    }

    fn api_test() -> Self {
        let is_c = |path: &PathBuf| path.extension().is_some_and(|extension| extension == "c");
        let sources: Vec<_> = files_in(&source("api")).filter(is_c).collect();
        Self::build(&C11, &sources, &shared_library())
    }

    /// Runs it under `wrapper`, which may be empty.
    fn command(&self, wrapper: &[&str]) -> Command {
        let mut command = tool("env");
        command.arg("-i").args(wrapper).arg("./client").current_dir(&self.0);
        command
    }
}

#[test]
fn c_program_passes_and_the_library_prints_nothing() {
    let not_for_valgrind = ["exhaustion", "survival"];
    let output = Client::api_test().command(&[]).args(SUITES).args(not_for_valgrind).exits_with(0);
    assert_eq!(String::from_utf8_lossy(&output.stdout).lines().count(), SUITES.len() + 2);
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
}

#[test]
fn c_program_is_clean_under_valgrind() {
    require!(VALGRIND);
    let valgrind = ["valgrind", "--quiet", "--error-exitcode=99", "--leak-check=full"];
    Client::api_test().command(&valgrind).args(SUITES).succeeds();
}

#[test]
fn headers_keep_the_abi_in_c11() {
    Client::build(&C11, &[source("abi.c")], &shared_library()).command(&[]).succeeds();
}

#[test]
fn headers_keep_the_abi_in_cxx() {
    require!(CXX);
    let compiler = ["g++", "-std=c++11", "-x", "c++"];
    Client::build(&compiler, &[source("abi.c")], &shared_library()).command(&[]).succeeds();
}

#[test]
fn static_library_links() {
    let compiler = ["cc", "-std=c11", "-DROCM_KPACK_STATIC"];
    let library = build_dir().join("librocm_kpack.a");
    Client::build(&compiler, &[source("abi.c")], &library).command(&[]).succeeds();
}

#[test]
fn a_set_uid_process_ignores_the_path_variables() {
    const NOBODY: u32 = 65534;
    // The dynamic linker would not follow `$ORIGIN` for such a program.
    let compiler = ["cc", "-std=c11", "-DROCM_KPACK_STATIC"];
    let client =
        Client::build(&compiler, &[source("load.c")], &build_dir().join("librocm_kpack.a"));
    let dir = client.0.path();
    fs::set_permissions(dir, Permissions::from_mode(0o755)).unwrap();
    fs::write(dir.join("marker"), marker("lib/libhip.so", "test_zstd.kpack")).unwrap();
    fs::write(dir.join("other"), "other code").unwrap();
    kpack()
        .args("create -o other.kpack lib/libhip.so#0 gfx1100 other".split(' '))
        .current_dir(dir)
        .succeeds();
    let load = |variable: &str| {
        let mut load = client.command(&[&format!("{variable}=other.kpack")]);
        load.args(["marker", "libhip.so", "gfx1100"]).succeeds()
    };
    let variables = ["ROCM_KPACK_PATH", "ROCM_KPACK_PATH_PREFIX"];
    assert_eq!(variables.map(load), ["other code"; 2]);

    if chown(dir.join("client"), Some(NOBODY), None).is_err() {
        return record_skip(env!("CARGO_CRATE_NAME"), "root");
    }
    fs::set_permissions(dir.join("client"), Permissions::from_mode(0o4755)).unwrap();
    assert_eq!(
        variables.map(|it| load(it).into_bytes()),
        [(); 2].map(|()| fixtures::zstd()[0].bytes.clone())
    );
}

#[test]
fn shared_library_has_its_soname_and_exports_only_the_api() {
    let dynamic = tool("readelf").arg("--dynamic").arg(shared_library()).succeeds();
    assert!(dynamic.contains("soname: [librocm_kpack.so.0]"), "{dynamic}");

    let symbols = tool("nm").args(["-D", "--defined-only"]).arg(shared_library()).succeeds();
    let names: Vec<_> = symbols.lines().filter_map(|line| line.split(' ').next_back()).collect();
    assert!(names.contains(&"kpack_open"), "{symbols}");
    assert!(names.iter().all(|name| name.starts_with("kpack_")), "{symbols}");
}

#[test]
fn warm_load_makes_no_system_call_but_one_read() {
    require!(STRACE);
    const LOADS: usize = 50;
    const ALLOCATOR: [&str; 5] = ["brk", "mmap", "munmap", "mremap", "madvise"];
    let sources = [source("warm_load.c"), source("api/support.c")];
    let client = Client::build(&C11, &sources, &shared_library());
    // What a relative path means changes with the working directory, so that has to be asked for.
    let cases: [(PathBuf, &[&str]); 2] = [
        (client.0.path().join("libhip.so"), &["pread64"]),
        ("./libhip.so".into(), &["getcwd", "pread64"]),
    ];
    for (binary, each_load) in cases {
        client.command(&["strace", "-o", "trace"]).arg(LOADS.to_string()).arg(binary).succeeds();
        let trace = fs::read_to_string(client.0.path().join("trace")).unwrap();
        let calls: Vec<_> = trace
            .lines()
            .skip_while(|line| !line.starts_with("write(1, \"warm\""))
            .skip(1)
            .take_while(|line| !line.starts_with("write(1, \"done\""))
            .filter_map(|line| line.split('(').next())
            .filter(|call| !ALLOCATOR.contains(call))
            .collect();
        assert_eq!(calls, each_load.repeat(LOADS), "{trace}");
    }
}
