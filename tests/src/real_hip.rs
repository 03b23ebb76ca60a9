//! Building programs for a real HIP runtime, and reading what they dispatch on the stand-in driver.
//!
//! The sources are in `test_assets/src/real_hip`. Its `run.c` calls the others' functions by name.

use std::fs;
use std::path::{Path, PathBuf};

use crate::catalog::{HIP_5, HIP_5_7, HIP_6, HIP_6_4, HIP_7_2};
use crate::debian_root::DebianRoot;
use crate::hip::Clang;
use crate::tools::{Origin, Tool};

/// Names the file to which the stand-in driver appends each [`Dispatch`].
pub const DISPATCH_LOG: &str = "STANDIN_DISPATCH_LOG";

/// A HIP runtime that knows nothing of archives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hip {
    /// Debian 12's 5.2.3, which is installed.
    V5,
    /// Debian 13's 5.7.
    V5_7,
    /// conda-forge's 6.3.3.
    V6,
    /// Debian unstable's 6.4.
    V6_4,
    /// Debian experimental's 7.2.
    V7_2,
}

impl Hip {
    /// Its entry in the catalog.
    pub fn tool(self) -> Tool {
        match self {
            Self::V5 => HIP_5,
            Self::V5_7 => HIP_5_7,
            Self::V6 => HIP_6,
            Self::V6_4 => HIP_6_4,
            Self::V7_2 => HIP_7_2,
        }
    }

    /// The number in its soname.
    pub fn major(self) -> u8 {
        match self {
            Self::V5 | Self::V5_7 => 5,
            Self::V6 | Self::V6_4 => 6,
            Self::V7_2 => 7,
        }
    }

    /// The root whose dynamic linker must start its programs, if the system's cannot.
    pub fn root(self) -> Option<DebianRoot> {
        let tool = self.tool();
        matches!(tool.origin, Origin::DebianRoot { .. }).then(|| DebianRoot(tool.dir()))
    }

    /// Its shared library.
    pub fn library(self) -> PathBuf {
        self.tool().path()
    }

    /// Links objects into a binary that finds this runtime with no variable set.
    pub fn link(self, objects: &[PathBuf]) -> Clang {
        let library = self.library();
        let folder = library.parent().expect("a folder").display();
        // HIP 6.3.3 needs a newer C++ library than the system's, and brings it along.
        let flags = [format!("-Wl,-rpath,{folder}"), "-Wl,--allow-shlib-undefined".into()];
        Clang::link(objects).flags([&library]).flags(flags)
    }
}

/// Compiles `NAME.hip` so that every runtime loads it.
pub fn compile_module(name: &str, targets: &[&str]) -> Clang {
    Clang::kernel(&format!("real_hip/{name}"), targets).flags(["-mcode-object-version=4"])
}

/// Compiles a source file that has no GPU code.
pub fn compile_host(file: &str) -> Clang {
    Clang::compile(format!("real_hip/{file}")).flags(["-fno-exceptions"])
}

/// A kernel that reached a GPU's queue.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Dispatch {
    /// The GPU's place in the machine, from 0.
    pub gpu: usize,
    /// The kernel's symbol.
    pub kernel: String,
    /// A hash of its descriptor and code.
    pub hash: String,
}

impl Dispatch {
    /// Reads the file that [`DISPATCH_LOG`] named.
    pub fn read_log(path: &Path) -> Vec<Self> {
        let parse = |line: &str| {
            let [gpu, kernel, hash] = line.split(' ').collect::<Vec<_>>()[..] else {
                panic!("{line} is not a dispatch");
            };
            Self { gpu: gpu.parse().expect("a number"), kernel: kernel.into(), hash: hash.into() }
        };
        fs::read_to_string(path).expect("the log is there").lines().map(parse).collect()
    }
}
