//! The outside tools and inputs that some suites need: how to find and install each.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, thread};

use crate::product::{root, target_dir};

/// Names a file to which each skipped test appends `suite<TAB>test<TAB>tool`.
pub const SKIP_LOG: &str = "KPACK_TEST_SKIP_LOG";
/// When set, a missing tool fails the test that needs it.
pub const REQUIRE_TOOLS: &str = "KPACK_TEST_REQUIRE_TOOLS";
/// When set, the tests of the [larger stacks](crate::catalog::STACKS) run.
pub const RUN_STACKS: &str = "KPACK_TEST_STACKS";

/// Where a tool comes from.
#[derive(Debug)]
pub enum Origin {
    /// Debian packages to install.
    Apt(&'static [&'static str]),
    /// Requirements for the virtual environment in [`tools_dir`].
    Pip(&'static [&'static str]),
    /// A Debian package to unpack into the tool's [`Tool::dir`], never to install.
    UnpackedDeb(&'static str),
    /// Packages of other Debian suites, with all that they need down to the C library, to unpack
    /// into the tool's [`Tool::dir`]. Suites drop packages, so such a tool may be unobtainable.
    DebianRoot {
        /// Where to look. The first is preferred.
        suites: &'static [&'static str],
        /// What to unpack.
        packages: &'static [&'static str],
    },
    /// Arguments of `pip download`; the wheel is kept in [`Tool::dir`] and unzipped to `tree` there.
    UnpackedWheel(&'static [&'static str]),
    /// A package of conda-forge, in an environment of its own in the tool's [`Tool::dir`].
    Conda(&'static str),
    /// The same, from several packages with a Python among them, and then requirements for its pip.
    CondaPython(&'static [&'static str], &'static [&'static str]),
    /// A Rust target for rustup.
    RustTarget(&'static str),
    /// A crate for `cargo install`, into [`tools_dir`].
    Crate(&'static str),
    /// A crate that is slow to build, so conda-forge's build is taken where micromamba is at hand.
    CondaOrCrate(&'static str),
}

/// How to tell that a tool is there.
#[derive(Debug)]
pub enum Probe {
    /// These programs are on [`search_path`].
    Programs(&'static [&'static str]),
    /// Python imports these modules, separated by commas.
    Modules(&'static str),
    /// This file exists; a relative path starts at [`Tool::dir`].
    File(&'static str),
    /// The compiler has the standard library of this target.
    RustTarget(&'static str),
}

/// Something that a test needs and a fresh machine lacks.
#[derive(Debug)]
pub struct Tool {
    /// What reports call it, and its folder's name.
    pub name: &'static str,
    /// How to tell that it is there.
    pub probe: Probe,
    /// Where it comes from.
    pub origin: Origin,
}

impl Tool {
    /// The folder into which an unpacked tool goes, or the virtual environment.
    pub fn dir(&self) -> PathBuf {
        tools_dir().join(if matches!(self.origin, Origin::Pip(_)) { "venv" } else { self.name })
    }

    /// The file or folder that [`Probe::File`] names, with links resolved.
    pub fn path(&self) -> PathBuf {
        let Probe::File(path) = self.probe else { panic!("{} is not a file", self.name) };
        let path = self.dir().join(path);
        path.canonicalize().unwrap_or(path)
    }

    /// Whether the tool can be used.
    pub fn is_present(&self) -> bool {
        match self.probe {
            Probe::Programs(names) => names.iter().all(|name| find_program(name).is_some()),
            Probe::Modules(modules) => tool("python3")
                .args(["-c", &format!("import {modules}")])
                .output()
                .is_ok_and(|output| output.status.success()),
            Probe::File(path) => self.dir().join(path).exists(),
            Probe::RustTarget(target) => has_rust_target(target),
        }
    }
}

/// Whether the compiler has the standard library of this target.
pub fn has_rust_target(target: &str) -> bool {
    Command::new("rustc")
        .args(["--print", "target-libdir", "--target", target])
        .output()
        .is_ok_and(|out| Path::new(String::from_utf8_lossy(&out.stdout).trim()).exists())
}

/// Holds downloaded tools and inputs. `KPACK_TEST_TOOLS` moves it, to share it among checkouts.
pub fn tools_dir() -> PathBuf {
    env::var_os("KPACK_TEST_TOOLS").map_or_else(|| target_dir().join("tools"), PathBuf::from)
}

/// `PATH`, with LLVM 19 and the tools that `cargo xtask test --all` installs in front.
pub fn search_path() -> Vec<PathBuf> {
    // The first is absolute, and stays so when joined.
    let ours =
        ["/usr/lib/llvm-19/bin", "venv/bin", "bin", "conda/bin"].map(|it| tools_dir().join(it));
    ours.into_iter().chain(env::split_paths(&env::var_os("PATH").unwrap_or_default())).collect()
}

fn find_program(name: &str) -> Option<PathBuf> {
    search_path().iter().map(|dir| dir.join(name)).find(|path| fs::metadata(path).is_ok())
}

/// A command for a program on [`search_path`].
pub fn tool(name: &str) -> Command {
    let mut command = Command::new(find_program(name).unwrap_or_else(|| name.into()));
    command.env("PATH", env::join_paths(search_path()).expect("PATH entries join again"));
    command
}

/// Python, with the packages of the catalog, running a script of `tests/python`.
pub fn python(script: &str) -> Command {
    let mut python = tool("python3");
    python.arg(root().join("tests/python").join(script));
    python
}

/// Wine, quiet, with a prefix that is kept between runs and file names in UTF-8.
pub fn wine() -> Command {
    let mut wine = tool("wine");
    wine.env("WINEPREFIX", target_dir().join("wine")).env("WINEDEBUG", "-all");
    wine.env("WINEDLLOVERRIDES", "mscoree,mshtml=").env("LC_ALL", "C.UTF-8");
    wine
}

/// Whether the calling test must be skipped. See [`require!`](crate::require).
pub fn must_skip(suite: &str, needed: &[&Tool]) -> bool {
    let Some(missing) = needed.iter().find(|tool| !tool.is_present()) else { return false };
    if env::var_os(REQUIRE_TOOLS).is_none() {
        record_skip(suite, missing.name);
        return true;
    }
    // The installer has run, and fails on anything but a package that Debian no longer offers.
    assert!(matches!(missing.origin, Origin::DebianRoot { .. }), "{} is missing", missing.name);
    record_skip(suite, &format!("{}, which Debian no longer offers", missing.name));
    true
}

/// Whether the calling test must be skipped because nobody asked for the larger stacks.
pub fn must_skip_stacks(suite: &str) -> bool {
    let is_unwanted = env::var_os(RUN_STACKS).is_none();
    if is_unwanted {
        record_skip(suite, "--stacks");
    }
    is_unwanted
}

/// The path in `variable`, or else a recorded skip. It is for what no task can install, so the
/// skip is never a failure.
pub fn given_path(suite: &str, variable: &str) -> Option<PathBuf> {
    let path = env::var_os(variable).filter(|value| !value.is_empty());
    if path.is_none() {
        record_skip(suite, &format!("${variable}"));
    }
    // Cargo runs tests in their package's folder, but people give paths from the root.
    path.map(|path| root().join(path))
}

/// Records that the calling test cannot run, for want of `missing`.
pub fn record_skip(suite: &str, missing: &str) {
    let line = format!("{suite}\t{}\t{missing}\n", thread::current().name().unwrap_or("?"));
    match env::var_os(SKIP_LOG) {
        Some(log) => OpenOptions::new()
            .append(true)
            .create(true)
            .open(log)
            .and_then(|mut log| log.write_all(line.as_bytes())),
        // Written directly, because the test harness hides `eprintln!` of a passing test.
        None => std::io::stderr().write_all(format!("skipped: {line}").as_bytes()),
    }
    .expect("the skip is recorded");
}

/// Leaves the test, and records a skip, unless all these tools are present.
#[macro_export]
macro_rules! require {
    ($($tool:expr),+ $(,)?) => {
        if $crate::tools::must_skip(env!("CARGO_CRATE_NAME"), &[$(&$tool),+]) {
            return;
        }
    };
}
