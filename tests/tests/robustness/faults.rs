//! Killing the commands that write, and filling the disk under them, at every step that changes
//! the file system. `tests/c/faults.c` injects the faults.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use kpack_tests::cli::{kpack_in, listed};
use kpack_tests::files::{Files, assert_same, files, put};
use kpack_tests::libfat::libfat;
use kpack_tests::product::{root, scratch};
use kpack_tests::run::{Run, assert_mentions};
use kpack_tests::tools::tool;
use kpack_tests::wheel;

fn is_temporary(path: &Path) -> bool {
    let hidden = |name: &str| name.starts_with(".kpack-") && name.ends_with(".tmp");
    path.iter().any(|name| hidden(name.to_str().unwrap()))
}

/// A folder as it is before and after an undisturbed run of one command.
struct Trial {
    scratch: tempfile::TempDir,
    line: String,
    before: Files,
    after: Files,
}

impl Trial {
    fn new(prepare: impl FnOnce(&Path), line: &str) -> Self {
        let scratch = scratch();
        let (start, shim) = (scratch.path().join("start"), scratch.path().join("faults.so"));
        let mut cc = tool("cc");
        cc.args(["-shared", "-fPIC", "-Wall", "-Werror", "-D_GNU_SOURCE", "-o"]).arg(shim);
        cc.arg(root().join("tests/c/faults.c")).arg("-ldl").succeeds();
        fs::create_dir(&start).unwrap();
        prepare(&start);
        let mut trial =
            Self { scratch, line: line.into(), before: files(&start), after: Files::new() };
        let dir = trial.fresh_copy();
        kpack_in(&dir, line).succeeds();
        trial.after = files(&dir);
        assert!(trial.after != trial.before);
        trial
    }

    fn fresh_copy(&self) -> PathBuf {
        let dir = self.scratch.path().join("run");
        let _ = fs::remove_dir_all(&dir);
        tool("cp").arg("-a").arg(self.scratch.path().join("start")).arg(&dir).succeeds();
        dir
    }

    fn with_fault(&self, dir: &Path, kind: &str, step: usize) -> Command {
        let mut command = kpack_in(dir, &self.line);
        command.env("LD_PRELOAD", self.scratch.path().join("faults.so"));
        command.env("FAULT_KIND", kind).env("FAULT_STEP", step.to_string());
        command
    }

    /// Whether the command has that many steps.
    fn survives(&self, kind: &str, step: usize) -> bool {
        let (dir, context) = (self.fresh_copy(), format!("{kind} at step {step}"));
        let output = self.with_fault(&dir, kind, step).output().unwrap();
        let (errors, mut left) = (String::from_utf8_lossy(&output.stderr), files(&dir));
        if output.status.success() {
            assert_same(&left, &self.after);
            return errors.contains("fault injected");
        }
        if kind == "kill" {
            assert_eq!(output.status.signal(), Some(libc::SIGKILL), "{context}: {errors}");
            left.retain(|path, _| !is_temporary(path));
        } else {
            assert_eq!(output.status.code(), Some(1), "{context}: {errors}");
            assert_mentions(&errors, &["No space left on device"]);
        }
        for path in self.before.keys().chain(left.keys()) {
            let is_whole = [&self.before, &self.after]
                .iter()
                .any(|it| it.contains_key(path) && it.get(path) == left.get(path));
            assert!(is_whole, "{context}: {} is lost, half-written or left behind", path.display());
        }
        // The last flush comes after the last change, and an entry cannot be removed twice.
        if !(self.line.contains("--remove") && files(&dir) == self.after) {
            kpack_in(&dir, &self.line).succeeds();
        }
        assert_same(&files(&dir), &self.after);
        true
    }

    /// Tries every `stride`th step, of which there must be at least `fewest`.
    fn survives_all(&self, stride: usize, fewest: usize) {
        for kind in ["kill", "full"] {
            let tried = (0..).step_by(stride).take_while(|&step| self.survives(kind, step)).count();
            assert!(tried >= fewest, "only {tried} steps were intercepted");
        }
    }
}

fn fat_tree(dir: &Path) {
    put(dir.join("in/lib/libfat.so.1"), fs::read(libfat()).unwrap());
    put(dir.join("in/share/notes"), "text ".repeat(30_000));
    symlink("libfat.so.1", dir.join("in/lib/libfat.so")).unwrap();
    fs::hard_link(dir.join("in/share/notes"), dir.join("in/share/notes2")).unwrap();
}

fn split_tree(dir: &Path) {
    fat_tree(dir);
    kpack_in(dir, "split in -o out --name g").succeeds();
}

#[test]
fn split() {
    Trial::new(fat_tree, "split in -o out --name g").survives_all(1, 40);
}

#[test]
fn split_over_an_earlier_one() {
    Trial::new(split_tree, "split in -o out --name g --compression lz4").survives_all(1, 30);
}

#[test]
fn update() {
    let edits =
        "--add new#0 gfx1100 in/share/notes --remove lib/libfat.so.1#1 --manifest out/g.kpm";
    Trial::new(split_tree, &format!("update out/.kpack/g_gfx1100.kpack {edits}"))
        .survives_all(1, 8);
}

/// One update stops at each step in turn, while another runs.
#[test]
fn of_two_updates_at_once_each_is_refused_or_takes_effect() {
    const ARCHIVE: &str = "out/.kpack/g_gfx1100.kpack";
    let add = |key: &str| format!("update {ARCHIVE} --add {key} gfx1100 in/share/notes");
    let (trial, mut outcomes) = (Trial::new(split_tree, &add("first")), BTreeSet::new());
    for step in 0.. {
        let dir = trial.fresh_copy();
        let mut first = trial
            .with_fault(&dir, "stop", step)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        // SAFETY: `info` is plain integers and outlives the call, which leaves the child unreaped.
        let has_stopped = unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            libc::waitid(
                libc::P_PID,
                first.id(),
                &mut info,
                libc::WSTOPPED | libc::WEXITED | libc::WNOWAIT,
            );
            info.si_code == libc::CLD_STOPPED
        };
        let mut second = kpack_in(&dir, &add("second"));
        let mut second = second.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        // Time to read the archive. It may then wait for the first one's lock.
        std::thread::sleep(std::time::Duration::from_millis(200));
        tool("sh").args(["-c", &format!("kill -CONT {}", first.id())]).succeeds();
        let succeeded = [first.wait().unwrap().success(), second.wait().unwrap().success()];
        let keys = listed(&dir.join(ARCHIVE));
        assert_eq!(
            ["first", "second"].map(|key| keys.iter().any(|it| it.0 == key)),
            succeeded,
            "step {step}"
        );
        if !has_stopped {
            break;
        }
        outcomes.insert(succeeded);
    }
    assert!(!outcomes.is_empty() && !outcomes.contains(&[false, false]), "{outcomes:?}");
}

#[test]
fn relink() {
    Trial::new(split_tree, "relink out/lib/libfat.so --search-path elsewhere").survives_all(1, 5);
}

/// An installed package with a hard link and a RECORD.
fn package(dir: &Path) {
    let library = fs::read(libfat()).unwrap();
    put(dir.join("env/pkg/libk.so"), &library);
    fs::hard_link(dir.join("env/pkg/libk.so"), dir.join("env/pkg/libk.so.1")).unwrap();
    let size = library.len();
    let record = format!("pkg/libk.so,sha256=old,{size}\npkg/libk.so.1,sha256=old,{size}\n");
    put(dir.join("env/pkg-1.dist-info/RECORD"), record);
}

#[test]
fn slim_in_place() {
    Trial::new(package, "slim env --keep gfx900 --yes").survives_all(1, 8);
}

#[test]
fn slim_and_pack_in_place() {
    let prepare = |dir: &Path| {
        put(dir.join("env/pkg/libk.so"), fs::read(libfat()).unwrap());
        put(dir.join("env/pkg-1.dist-info/RECORD"), "pkg/libk.so,sha256=old,1\n");
    };
    Trial::new(prepare, "slim env --keep gfx900 --pack --yes").survives_all(1, 12);
}

#[test]
fn slim_to_a_copy() {
    Trial::new(fat_tree, "slim in --keep gfx900 -o out").survives_all(1, 10);
}

#[test]
fn join() {
    Trial::new(split_tree, "join out -o joined").survives_all(1, 10);
}

fn wheel_split(flags: &str) -> Trial {
    let mut members = wheel::members();
    members.retain(|name, _| !name.contains("aotriton"));
    let wheel = wheel::Case::new(&members);
    let input = wheel::HOST;
    let line = format!(
        "wheel split --input {input} --output-dir out --overlay-root pkg --device-package-prefix dev {flags}"
    );
    Trial::new(|dir| put(dir.join(input), fs::read(&wheel.input).unwrap()), &line)
}

#[test]
fn wheel_split_into_wheels() {
    wheel_split("").survives_all(3, 30);
}

#[test]
fn wheel_split_into_folders() {
    wheel_split("--output-format directory --tmp-dir work").survives_all(5, 30);
}
