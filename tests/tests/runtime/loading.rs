//! What users meet when a split library looks for its code, through the C API.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use kpack_tests::capi::{Cache, Library, code};
use kpack_tests::fixtures::{self, marker};
use kpack_tests::product::{asset, build_dir, kpack, root, scratch};
use kpack_tests::run::Run;
use kpack_tests::tools::tool;

const NAME: &str = "lib/libfoo.so";
const KEY: &str = "lib/libfoo.so#0";
const PATTERN: &str = "../.kpack/foo_@GFXARCH@.kpack";

/// An install prefix, whose `lib/libfoo.so` looks for [`PATTERN`].
struct Prefix(tempfile::TempDir);

impl Prefix {
    fn new() -> Self {
        let prefix = Self(scratch());
        fs::write(prefix.file(NAME), "").unwrap();
        prefix
    }

    /// The real path of a file in the prefix, whose folder then exists.
    fn file(&self, name: &str) -> PathBuf {
        let path = self.0.path().canonicalize().unwrap().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    /// Writes an archive of (key, target, content).
    fn pack_with(&self, options: &[&str], name: &str, entries: &[(&str, &str, &str)]) -> PathBuf {
        let (archive, mut create) = (self.file(name), kpack());
        create.args(["create", "-o"]).arg(&archive).args(options);
        for (n, (key, target, content)) in entries.iter().enumerate() {
            let object = self.file(&format!("objects/{n}"));
            fs::write(&object, content).unwrap();
            create.args([key, target]).arg(object);
        }
        create.succeeds();
        archive
    }

    fn pack(&self, name: &str, entries: &[(&str, &str, &str)]) -> PathBuf {
        self.pack_with(&[], name, entries)
    }

    /// Writes the library's own archive for a target.
    fn install(&self, target: &str, content: &str) -> PathBuf {
        self.pack(&format!(".kpack/foo_{target}.kpack"), &[(KEY, target, content)])
    }

    fn load(&self, cache: &Cache, index: u32, targets: &[&str]) -> Result<String, i32> {
        load(cache, PATTERN, &self.file(NAME), index, targets)
    }

    /// A process that loads bundle 0 for `target`, with nothing but `variables` set.
    fn process(&self, variables: &[(&str, &str)], target: &str) -> Command {
        if !self.file("load").exists() {
            self.build_client();
        }
        let mut command = Command::new("/bin/sh");
        // A buffer of gigabytes cannot exist under this limit.
        command.args([
            "-c",
            "ulimit -v 1048576 && exec ./load \"$@\"",
            "sh",
            "marker",
            NAME,
            target,
        ]);
        command.env_clear().envs(variables.iter().copied()).current_dir(&self.0);
        command
    }

    fn build_client(&self) {
        fs::write(self.file("marker"), marker(NAME, PATTERN)).unwrap();
        symlink(build_dir().join("librocm_kpack.so"), self.file("librocm_kpack.so.0")).unwrap();
        tool("cc")
            .arg(root().join("tests/c/load.c"))
            .arg("-I")
            .arg(root().join("ffi/include"))
            .args(["librocm_kpack.so.0", "-Wl,-rpath,$ORIGIN", "-o", "load"])
            .current_dir(&self.0)
            .succeeds();
    }
}

fn cache() -> Cache<'static> {
    Library::ours().cache().unwrap()
}

fn load(
    cache: &Cache,
    search: &str,
    binary: &Path,
    index: u32,
    targets: &[&str],
) -> Result<String, i32> {
    let object = cache.load_code_object(&marker(NAME, search), binary, index, targets)?;
    Ok(String::from_utf8(object.to_vec()).unwrap())
}

fn ok(content: &str) -> Result<String, i32> {
    Ok(content.to_owned())
}

#[test]
fn missing_target_names_the_library_the_paths_and_what_is_installed() {
    let prefix = Prefix::new();
    prefix.install("gfx1100", "A");
    prefix.install("gfx942", "B");
    let targets = ["gfx1151", "gfx11-generic"];
    assert_eq!(prefix.load(&cache(), 0, &targets), Err(code::ARCHIVE_NOT_FOUND));

    let text = Library::ours().last_error();
    for file in [NAME, ".kpack/foo_gfx1151.kpack", ".kpack/foo_gfx11-generic.kpack"] {
        assert!(text.contains(prefix.file(file).to_str().unwrap()), "{file} in {text}");
    }
    assert!(text.contains("for gfx1151, gfx11-generic"), "{text}");
    assert!(text.contains("installed targets: gfx1100, gfx942"), "{text}");
    assert_eq!(std::thread::spawn(|| Library::ours().last_error()).join().unwrap(), "");
}

#[test]
fn key_missing_from_the_specific_archive_comes_from_the_plain_one() {
    let (prefix, cache, second) = (Prefix::new(), cache(), "lib/libfoo.so#1");
    prefix.pack(".kpack/foo_gfx90a:xnack-.kpack", &[(second, "gfx90a:xnack-", "A")]);
    prefix.pack(".kpack/foo_gfx90a.kpack", &[(KEY, "gfx90a", "B"), (second, "gfx90a", "C")]);
    let device = ["gfx90a:sramecc+:xnack-"];
    assert_eq!(prefix.load(&cache, 0, &device), ok("B"));
    assert_eq!(prefix.load(&cache, 1, &device), ok("A"));
    assert_eq!(prefix.load(&cache, 2, &device), Err(code::KERNEL_NOT_FOUND));

    let other = ["gfx90a:sramecc+:xnack+"];
    assert_eq!(prefix.load(&cache, 1, &other), ok("C"));
    assert_eq!(load(&cache, "../.kpack", &prefix.file(NAME), 1, &other), ok("C"));
}

#[test]
fn one_cache_serves_different_gpus_in_turn() {
    let (prefix, cache) = (Prefix::new(), cache());
    prefix.install("gfx1100", "A");
    prefix.install("gfx1201", "B");
    for _ in 0..3 {
        assert_eq!(prefix.load(&cache, 0, &["gfx1100"]), ok("A"));
        assert_eq!(prefix.load(&cache, 0, &["gfx1036"]), Err(code::ARCHIVE_NOT_FOUND));
        assert_eq!(prefix.load(&cache, 0, &["gfx1201"]), ok("B"));
    }
}

#[test]
fn path_variables_take_an_archive_a_directory_or_a_pattern() {
    let (prefix, target) = (Prefix::new(), "gfx90a:sramecc+:xnack-");
    prefix.install(target, "own");
    prefix.pack("plain/gfx90a.kpack", &[(KEY, "gfx90a", "plain")]);
    prefix.pack("both/gfx90a:sramecc+:xnack-.kpack", &[(KEY, target, "both")]);
    let cases = [
        ("plain/gfx90a.kpack", "plain"),
        ("plain", "plain"),
        ("plain/@GFXARCH@.kpack", "plain"),
        ("absent:both/gfx90a:sramecc+:xnack-.kpack:plain", "both"),
        ("both/@GFXARCH@.kpack", "both"),
    ];
    for (value, expected) in cases {
        assert_eq!(prefix.process(&[("ROCM_KPACK_PATH", value)], target).succeeds(), expected);
        // The library's own archive fits the device better than a plain one.
        let expected = if expected == "plain" { "own" } else { expected };
        let prefixed = prefix.process(&[("ROCM_KPACK_PATH_PREFIX", value)], target).succeeds();
        assert_eq!(prefixed, expected, "{value}");
    }
}

#[test]
fn another_librarys_archive_in_the_prefix_hides_nothing() {
    let prefix = Prefix::new();
    prefix.install("gfx1151", "own");
    prefix.pack("bar.kpack", &[("lib/libbar.so#0", "gfx1151", "other")]);
    let variables = [("ROCM_KPACK_PATH_PREFIX", "bar.kpack")];
    assert_eq!(prefix.process(&variables, "gfx1151").succeeds(), "own");
}

#[test]
fn a_similar_gpu_is_never_a_substitute() {
    let (prefix, cache) = (Prefix::new(), cache());
    let named = prefix.install("gfx1031", "A");
    assert_eq!(prefix.load(&cache, 0, &["gfx1030"]), Err(code::ARCHIVE_NOT_FOUND));
    let by_name = load(&cache, named.to_str().unwrap(), &prefix.file(NAME), 0, &["gfx1030"]);
    assert_eq!(by_name, Err(code::ARCH_NOT_FOUND));
}

#[test]
fn false_size_fails_before_a_buffer_of_that_size_exists() {
    let (prefix, content) = (Prefix::new(), "x".repeat(70_000));
    // Only the plain layout lets the table of contents be edited.
    let options = ["--plain", "--compression", "zstd"];
    let path = prefix.pack_with(&options, ".kpack/foo_gfx942.kpack", &[(KEY, "gfx942", &content)]);
    assert_eq!(prefix.process(&[], "gfx942").succeeds(), content);

    let (mut bytes, field) = (fs::read(&path).unwrap(), b"original_size\xce");
    let at = bytes.windows(field.len()).position(|window| window == field).unwrap() + field.len();
    for size in [69_999u32, 70_001, 3 << 30] {
        bytes[at..at + 4].copy_from_slice(&size.to_be_bytes());
        fs::write(&path, &bytes).unwrap();
        prefix.process(&[], "gfx942").fails_with(code::DECOMPRESSION_FAILED);
    }
}

#[test]
fn generic_names_stay_whole_and_an_exact_target_wins() {
    let (prefix, device) = (Prefix::new(), ["gfx1152", "gfx11-generic"]);
    let entries = [(KEY, "gfx10-3-generic", "ten"), (KEY, "gfx11-generic", "eleven")];
    let archive = prefix.pack(".kpack/foo_gfx11-generic.kpack", &entries);
    let declared = Library::ours().open(archive).unwrap().targets();
    assert_eq!(declared, ["gfx10-3-generic", "gfx11-generic"]);
    assert_eq!(prefix.load(&cache(), 0, &device), ok("eleven"));
    assert_eq!(prefix.load(&cache(), 0, &device[..1]), Err(code::ARCHIVE_NOT_FOUND));

    prefix.install("gfx1152", "exact");
    assert_eq!(prefix.load(&cache(), 0, &device), ok("exact"));
}

#[test]
fn long_target_lists_are_read_to_their_end() {
    let (prefix, cache) = (Prefix::new(), cache());
    prefix.install("gfx942", "A");
    for absent in [15, 16, 100] {
        let targets = [vec!["gfx900"; absent], vec!["gfx942"]].concat();
        assert_eq!(prefix.load(&cache, 0, &targets), ok("A"));
    }
}

#[test]
fn manifest_leads_to_the_archives_that_it_lists() {
    let (cache, binary) = (cache(), asset("archives/libtest.so"));
    let load = |manifest, target| {
        cache.load_code_object(&marker("lib/libtest.so", manifest), &binary, 0, &[target])
    };
    let [gfx900, gfx906, _] = fixtures::noop();
    assert_eq!(load("test_noop.kpm", "gfx906").unwrap(), gfx906.bytes);
    assert_eq!(load("test_partial.kpm", "gfx900").unwrap(), gfx900.bytes);
    assert_eq!(load("test_partial.kpm", "gfx906").err(), Some(code::ARCHIVE_NOT_FOUND));
    assert!(Library::ours().last_error().contains("test_partial.kpm"));
}

#[test]
fn linked_binary_is_served_beside_the_link_and_then_beside_its_file() {
    let (real, view) = (Prefix::new(), Prefix::new());
    let link = view.file("lib/liblink.so");
    symlink(real.file(NAME), &link).unwrap();
    real.install("gfx900", "real");
    real.install("gfx906", "real");
    view.install("gfx906", "view");
    assert_eq!(load(&cache(), PATTERN, &link, 0, &["gfx900"]), ok("real"));
    assert_eq!(load(&cache(), PATTERN, &link, 0, &["gfx906"]), ok("view"));
}

#[test]
fn paths_need_not_be_utf8() {
    use std::os::unix::ffi::OsStrExt;
    let (prefix, outer) = (Prefix::new(), scratch());
    prefix.install("gfx900", "A");
    let moved = outer.path().join(std::ffi::OsStr::from_bytes(b"caf\xe9"));
    fs::rename(&prefix.0, &moved).unwrap();
    assert_eq!(load(&cache(), PATTERN, &moved.join(NAME), 0, &["gfx900"]), ok("A"));
    assert_eq!(Library::ours().open(moved.join(".kpack/foo_gfx900.kpack")).unwrap().keys(), [KEY]);
}

#[test]
fn package_installed_after_a_failed_load_is_found() {
    let (prefix, cache) = (Prefix::new(), cache());
    assert_eq!(prefix.load(&cache, 0, &["gfx1201"]), Err(code::ARCHIVE_NOT_FOUND));
    prefix.install("gfx1201", "late");
    assert_eq!(prefix.load(&cache, 0, &["gfx1201"]), ok("late"));
}

#[test]
fn at_most_64_files_stay_open_and_a_changed_one_is_parsed_again() {
    let (prefix, cache) = (Prefix::new(), cache());
    let archives: Vec<_> = (0..70)
        .map(|n| prefix.pack(&format!("many/{n}.kpack"), &[(KEY, "gfx900", &n.to_string())]))
        .collect();
    let load =
        |n: usize| load(&cache, archives[n].to_str().unwrap(), &prefix.file(NAME), 0, &["gfx900"]);
    for n in (0..70).chain(0..70) {
        assert_eq!(load(n), ok(&n.to_string()));
    }
    let files = fs::read_dir("/proc/self/fd").unwrap();
    let files = files.filter_map(|descriptor| fs::read_link(descriptor.ok()?.path()).ok());
    assert_eq!(files.filter(|file| archives.contains(file)).count(), 64);

    // The first two are closed by now. One is replaced, and the other rewritten in place.
    let entries = [("lib/liba.so#0", "gfx900", "moves the other entry"), (KEY, "gfx900", "new")];
    let update = prefix.pack("update.kpack", &entries);
    fs::copy(&update, &archives[1]).unwrap();
    fs::rename(&update, &archives[0]).unwrap();
    assert_eq!((load(0), load(1)), (ok("new"), ok("new")));
}

#[test]
fn only_the_debug_variable_makes_the_library_print() {
    let prefix = Prefix::new();
    let archive = prefix.install("gfx900", "A");
    for (target, status, path) in [
        ("gfx900", 0, archive),
        ("gfx906", code::ARCHIVE_NOT_FOUND, prefix.file(".kpack/foo_gfx906.kpack")),
    ] {
        let log_with = |variables: &[_]| {
            let Output { stderr, .. } = prefix.process(variables, target).exits_with(status);
            String::from_utf8(stderr).unwrap()
        };
        assert_eq!(log_with(&[]), "");
        assert_eq!(log_with(&[("ROCM_KPACK_DEBUG", "0")]), "");
        let log = log_with(&[("ROCM_KPACK_DEBUG", "1")]);
        assert!(log.lines().all(|line| line.starts_with("kpack: ")), "{log}");
        assert!(log.contains(KEY) && log.contains(path.to_str().unwrap()), "{log}");
    }
}

#[test]
fn disabled_loader_does_not_look_at_the_marker() {
    let prefix = Prefix::new();
    let mut enabled = prefix.process(&[], "gfx900");
    let mut disabled = prefix.process(&[("ROCM_KPACK_DISABLE", "1")], "gfx900");
    fs::write(prefix.file("marker"), "no marker").unwrap();
    enabled.fails_with(code::INVALID_METADATA);
    disabled.fails_with(code::NOT_IMPLEMENTED);
}
