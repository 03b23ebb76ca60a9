//! Whoever can read a binary can read its code, and no one else can.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use kpack_tests::cli::{causes, kpack_in, listed};
use kpack_tests::files::{chmod, files, names, put};
use kpack_tests::libfat::{build_of_libfat, object_of_build};
use kpack_tests::product::{build_dir, scratch};
use kpack_tests::run::{Run, assert_mentions};
use kpack_tests::tools::tool;
use kpack_tests::wheel;

const NOBODY: u32 = 65534;
const GROUP: u32 = 4242;

fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().mode() & 0o7777
}

fn is_root(dir: &Path) -> bool {
    dir.metadata().unwrap().uid() == 0
}

/// The command under a umask.
fn kpack_under(umask: &str, dir: &Path, line: &str) -> Command {
    let mut shell = tool("sh");
    shell.current_dir(dir).args(["-c", &format!("umask {umask}; exec \"$0\" {line}")]);
    shell.arg(build_dir().join("kpack"));
    shell
}

#[test]
fn code_in_a_private_folder_gets_private_archives() {
    for umask in ["000", "077"] {
        let dir = scratch();
        let dir = dir.path();
        for (build, folder, folder_mode) in [(0, "lib", 0o755), (1, "secret", 0o700)] {
            let library = dir.join("in").join(folder).join("libk.so");
            put(&library, build_of_libfat(build));
            chmod(&library, 0o755);
            chmod(library.parent().unwrap(), folder_mode);
        }
        // The folders above the input do not count.
        chmod(dir, 0o700);
        kpack_under(umask, dir, "split in -o out --name k --target gfx900").succeeds();
        let archives = dir.join("out/.kpack");
        assert_eq!(names(&archives), ["k_gfx900.kpack", "mode600-k_gfx900.kpack"]);
        for (name, expected, key) in [("k", 0o644, "lib/"), ("mode600-k", 0o600, "secret/")] {
            let archive = archives.join(format!("{name}_gfx900.kpack"));
            assert_eq!(mode(&archive), expected);
            assert!(listed(&archive).iter().all(|row| row.0.starts_with(key)));
        }
        assert_eq!(mode(&archives) & 0o055, 0o055);
        assert_eq!(causes(dir, "out --target gfx900"), [""; 0]);

        kpack_under(umask, dir, "extract in -o objects --target gfx900").succeeds();
        assert_eq!(mode(&dir.join("objects/secret/libk.so#0.gfx900.hsaco")), 0o600);
    }
}

#[test]
fn nothing_made_from_a_private_file_is_public() {
    let case = wheel::Case::new(&wheel::members());
    let dir = case.folder.path();
    fs::rename(&case.input, dir.join(wheel::HOST)).unwrap();
    put(dir.join("libk.so"), build_of_libfat(0));
    put(dir.join("k.co"), object_of_build(0, 0, "gfx900"));
    [wheel::HOST, "libk.so", "k.co"].iter().for_each(|name| chmod(&dir.join(name), 0o600));
    for line in [
        "split libk.so -o out",
        "slim libk.so --keep gfx900 -o out",
        "extract libk.so -o out",
        "extract libk.so libk.so#0 gfx900 -o out/k.co",
        "unbundle libk.so -o out",
        "create -o out/k.kpack k gfx900 k.co",
        "place k.co --base 0x100000000 -o out/k.img",
        "size libk.so --svg out/k.svg",
        "extract WHEEL -o out",
        "slim WHEEL --keep gfx900 -o out",
        "wheel split WHEEL -o out --overlay-root pkg",
        "wheel split WHEEL -o out --overlay-root pkg --output-format directory",
    ] {
        kpack_under("022", dir, &line.replace("WHEEL", wheel::HOST)).succeeds();
        let written = files(&dir.join("out"));
        assert!(!written.is_empty());
        for path in written.keys() {
            assert_eq!(mode(&dir.join("out").join(path)) & 0o077, 0, "{line}: {path:?}");
        }
        fs::remove_dir_all(dir.join("out")).unwrap();
    }
}

#[test]
fn root_packs_for_the_owner_and_the_group() {
    let dir = scratch();
    let dir = dir.path();
    if !is_root(dir) {
        return eprintln!("Only root can give files away.");
    }
    chmod(dir, 0o755);
    let (home, library) = (dir.join("home"), dir.join("home/libk.so"));
    put(&library, build_of_libfat(0));
    chown(&home, Some(NOBODY), Some(NOBODY)).unwrap();
    chown(&library, Some(NOBODY), Some(GROUP)).unwrap();
    chmod(&library, 0o750);

    // A copy is the caller's, whose group must not gain what the other had.
    kpack_in(dir, "split home -o copy --name k").succeeds();
    assert_eq!(
        (mode(&dir.join("copy/libk.so")), mode(&dir.join("copy/.kpack/k_gfx900.kpack"))),
        (0o700, 0o600)
    );
    assert!(is_root(&dir.join("copy/libk.so")));

    kpack_under("077", dir, "slim home --keep gfx900 --pack --yes").succeeds();
    let can_read = |group, name: &str| {
        let mut cat = tool("cat");
        cat.uid(1234)
            .gid(group)
            .arg(home.join(".kpack").join(name))
            .output()
            .unwrap()
            .status
            .success()
    };
    assert!(names(&home.join(".kpack")).iter().all(|name| can_read(GROUP, name)));
    assert!(!can_read(1234, "libk.so_gfx900.kpack"));
    tool("rm").uid(NOBODY).gid(NOBODY).arg("-r").arg(home.join(".kpack")).succeeds();
}

#[test]
fn a_read_only_folder_is_refused_before_anything_changes() {
    for closed in ["t/z", "t/k-1.0.dist-info"] {
        let dir = scratch();
        let dir = dir.path();
        ["t/a/libk.so", "t/z/libk.so"]
            .iter()
            .for_each(|name| put(dir.join(name), build_of_libfat(0)));
        crate::records::put_package(&dir.join("t"), "k", &["a/libk.so"]);
        fs::copy(build_dir().join("kpack"), dir.join("kpack")).unwrap();
        let mut slim = tool("sh");
        if is_root(dir) {
            tool("chown").arg("-R").arg(NOBODY.to_string()).arg(dir).succeeds();
            slim.uid(NOBODY).gid(NOBODY);
        }
        chmod(&dir.join(closed), 0o555);
        let before = files(&dir.join("t"));
        slim.current_dir(dir)
            .args(["-c", "cp kpack own && ./own slim t --keep gfx900 --pack --yes"]);
        assert_mentions(&slim.fails_with(1), &[closed, "nothing was changed", "Permission denied"]);
        assert!(files(&dir.join("t")) == before);
        chmod(&dir.join(closed), 0o755);
    }
}

#[test]
fn a_scratch_folder_is_private_and_the_next_run_clears_a_dead_ones() {
    let mut members = wheel::members();
    members.extend((0..40).map(|number| (format!("pkg/lib{number}.so"), build_of_libfat(0))));
    let case = wheel::Case::new(&members);
    let temporary = scratch();
    let run = |line: &str| {
        let mut kpack =
            kpack_in(case.folder.path(), &line.replace("WHEEL", case.input.to_str().unwrap()));
        kpack.env("TMPDIR", temporary.path()).stderr(Stdio::null());
        kpack
    };
    // It cannot end, because no one reads what it prints.
    let mut stuck = run("kernels WHEEL --json").stdout(Stdio::piped()).spawn().unwrap();
    let has_files = || {
        names(temporary.path())
            .first()
            .is_some_and(|it| !names(&temporary.path().join(it)).is_empty())
    };
    while !has_files() {
        assert!(stuck.try_wait().unwrap().is_none());
    }
    let left = names(temporary.path());
    assert_eq!(mode(&temporary.path().join(&left[0])), 0o700);
    run("list WHEEL").succeeds();
    assert_eq!(names(temporary.path()), left);
    stuck.kill().unwrap();
    stuck.wait().unwrap();
    run("list WHEEL").succeeds();
    assert_eq!(names(temporary.path()), [""; 0]);
}

#[test]
fn a_private_input_folder_stays_private_in_a_public_output_folder() {
    for line in ["split in -o out", "slim in --keep gfx900 -o out", "extract in -o out"] {
        let dir = scratch();
        let dir = dir.path();
        put(dir.join("in/lib/libk.so"), build_of_libfat(0));
        put(dir.join("in/README"), "text");
        chmod(&dir.join("in"), 0o700);
        kpack_under("022", dir, line).succeeds();
        assert_eq!(mode(&dir.join("out")), 0o700);
        chmod(&dir.join("out"), 0o755);
        kpack_under("022", dir, line).succeeds();
        let written = files(&dir.join("out"));
        assert!(
            written.keys().all(|path| mode(&dir.join("out").join(path)) & 0o077 == 0),
            "{line}"
        );
    }
}
