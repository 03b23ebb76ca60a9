//! A folder with the tree `fat`, its twin `split`, and the program `run` beside them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use kpack_tests::driver::{Gpu, Machine};
use kpack_tests::files::{Files, files, put};
use kpack_tests::hip::Clang;
use kpack_tests::product::{build_dir, kpack, scratch};
use kpack_tests::real_hip::{DISPATCH_LOG, Dispatch, Hip};
use kpack_tests::run::Run;
use kpack_tests::tools::tool;
use tempfile::{NamedTempFile, TempDir};

use crate::objects::{FIRST, Object, RUN, SECOND};

pub const GFX900: u32 = 90000;
pub const GFX906: u32 = 90006;
pub const GFX908: u32 = 90008;
pub const GFX90A: u32 = 90010;
pub const GFX1030: u32 = 100300;
pub const GFX1031: u32 = 100301;

/// Where [`Case::of`] puts the library in each tree.
pub const LIBRARY: &str = "lib/libk.so";
/// Launches a kernel of each module of [`Case::standard`].
pub const LAUNCH_BOTH: &str = "../run open=lib/libk.so launch_first launch_second";

/// The shim that Cargo builds.
pub fn shim() -> PathBuf {
    build_dir().join("libkpack_hip.so")
}

/// Both streams of a command that must end with this status.
#[track_caller]
pub fn printed(command: &mut Command, status: i32) -> String {
    let output = command.exits_with(status);
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

pub struct Case {
    pub hip: Hip,
    /// The machine's GPUs, by the driver's version number.
    pub gpus: Vec<u32>,
    pub variables: Vec<(&'static str, &'static str)>,
    pub preloaded: Vec<PathBuf>,
    folder: TempDir,
}

impl Case {
    /// A case with no trees yet, on a gfx900.
    pub fn new(hip: Hip) -> Self {
        let case = Self {
            hip,
            gpus: vec![GFX900],
            variables: Vec::new(),
            preloaded: Vec::new(),
            folder: scratch(),
        };
        Clang::link(case.write_objects(&[&RUN])).linker("lld").build(case.path("run")).unwrap();
        case
    }

    /// Twins of a library of these objects.
    pub fn of(hip: Hip, objects: &[&Object]) -> Self {
        let case = Self::new(hip);
        case.link("fat/lib/libk.so", objects, &["-shared"]);
        case.split("fat", "split");
        case
    }

    /// Twins of a library with two modules.
    pub fn standard(hip: Hip) -> Self {
        Self::of(hip, &[&FIRST, &SECOND])
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write_objects(&self, objects: &[&Object]) -> Vec<PathBuf> {
        let write = |(number, object): (usize, &&Object)| {
            let path = self.path(&format!("{number}.o"));
            fs::write(&path, object.as_slice()).unwrap();
            path
        };
        objects.iter().enumerate().map(write).collect()
    }

    /// Links against this case's HIP, with lld unless a flag chooses another linker.
    pub fn link(&self, output: &str, objects: &[&Object], flags: &[&str]) {
        let output = self.path(output);
        fs::create_dir_all(output.parent().unwrap()).unwrap();
        let link = self.hip.link(&self.write_objects(objects)).linker("lld");
        link.flags(flags).build(output).unwrap();
    }

    /// `kpack` in this folder, with arguments that are separated by spaces.
    pub fn kpack(&self, arguments: &str) -> Command {
        let mut kpack = kpack();
        kpack.current_dir(&self.folder).args(arguments.split(' '));
        kpack
    }

    /// Runs an outside tool in this folder, and returns what it prints.
    #[track_caller]
    pub fn tool(&self, line: &str) -> String {
        let (name, arguments) = line.split_once(' ').unwrap();
        tool(name).current_dir(&self.folder).args(arguments.split(' ')).succeeds()
    }

    #[track_caller]
    pub fn split(&self, tree: &str, out: &str) {
        self.kpack(&format!("split {tree} -o {out} --name k --any-hip")).succeeds();
    }

    /// Runs a program and its steps from within a tree. It must end normally.
    #[track_caller]
    pub fn run(&self, tree: &str, line: &str) -> Outcome {
        let (program, steps) = line.split_once(' ').unwrap();
        let program = self.path(tree).join(program);
        let gpus: Vec<_> = self.gpus.iter().copied().map(Gpu::discrete).collect();
        let machine = Machine::new(&gpus);
        let start = |program: &Path| {
            if gpus.is_empty() {
                Command::new(program)
            } else {
                machine.command_preloading(program, self.preloaded.clone())
            }
        };
        let mut command = match self.hip.root() {
            Some(root) => {
                self.warm_cache();
                root.command(start, &program, self.folder.path())
            }
            None => start(&program),
        };
        let log = NamedTempFile::new_in(&self.folder).unwrap();
        command.current_dir(self.path(tree)).args(steps.split(' '));
        // Cargo's search path holds a shim, which a tree must not need.
        command.env_remove("LD_LIBRARY_PATH").env(DISPATCH_LOG, log.path());
        let output = command.envs(self.variables.iter().copied()).exits_with(0);

        let result = |line: &str| line.rsplit(' ').next().unwrap().parse().expect(line);
        Outcome {
            results: String::from_utf8(output.stdout).unwrap().lines().map(result).collect(),
            dispatches: Dispatch::read_log(log.path()),
            messages: String::from_utf8(output.stderr).unwrap(),
        }
    }

    /// HIP takes two seconds to compile its own kernels. So each case starts with a copy of the cache
    /// of a run that did only that.
    fn warm_cache(&self) {
        static WARM: [OnceLock<Files>; 5] = [const { OnceLock::new() }; 5];
        let cache = self.path("comgr");
        let Some(root) = self.hip.root().filter(|_| !cache.exists()) else { return };
        let warm = WARM[self.hip as usize].get_or_init(|| {
            let (folder, machine) = (scratch(), Machine::new(&[Gpu::discrete(GFX900)]));
            let start = |linker: &Path| machine.command_preloading(linker, []);
            let mut run = root.command(start, &self.path("run"), folder.path());
            run.arg(format!("open={}", self.hip.library().display()))
                .arg("hipStreamSynchronize")
                .succeeds();
            fs::create_dir_all(folder.path().join("comgr")).unwrap();
            files(&folder.path().join("comgr"))
        });
        warm.iter().for_each(|(name, bytes)| put(cache.join(name), bytes));
    }

    /// Runs the same in both twins, checks that they agree, and returns the split one's outcome.
    #[track_caller]
    pub fn compare(&self, line: &str) -> Outcome {
        let fat = self.run("fat", line);
        let split = self.run("split", line);
        split.assert_same_as(&fat);
        split
    }
}

/// The name in the source of one of our static kernels: `first` for `_ZL5firstPi`.
fn plain_name(symbol: &str) -> &str {
    let inner = symbol.strip_prefix("_ZL").and_then(|rest| rest.strip_suffix("Pi"));
    inner.map_or(symbol, |inner| inner.trim_start_matches(char::is_numeric))
}

#[derive(Debug)]
pub struct Outcome {
    /// What each called function returned.
    pub results: Vec<i32>,
    pub dispatches: Vec<Dispatch>,
    /// Standard error.
    pub messages: String,
}

impl Outcome {
    #[track_caller]
    pub fn assert_same_as(&self, fat: &Self) {
        assert_eq!(self.results, fat.results, "{}", self.messages);
        assert_eq!(self.dispatches, fat.dispatches, "{}", self.messages);
    }

    /// Checks that every call succeeded, and that exactly these kernels were dispatched.
    #[track_caller]
    pub fn assert_launched(&self, kernels: &[&str]) {
        assert!(self.results.iter().all(|&result| result == 0), "{self:#?}");
        assert_eq!(self.kernels(), kernels, "{}", self.messages);
    }

    pub fn kernels(&self) -> Vec<&str> {
        self.dispatches.iter().map(|dispatch| plain_name(&dispatch.kernel)).collect()
    }

    /// `KEY for TARGET` of each object that `ROCM_KPACK_DEBUG` reported as loaded.
    pub fn loaded(&self) -> Vec<&str> {
        let lines = self.messages.lines().filter_map(|line| line.strip_prefix("kpack: loaded "));
        lines.map(|line| line.split_once(" from ").unwrap().0).collect()
    }
}
