//! Stand-in ROCm installs, made from `tests/roctx`.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use kpack_host::roctx::{Options, Roctx};

use crate::files::{chmod, put};
use crate::product::{root, scratch};
use crate::run::Run;
use crate::tools::tool;

/// The roctx library of rocprofiler-sdk.
pub const CURRENT: &str = "librocprofiler-sdk-roctx.so.1";
/// The roctx library of roctracer.
pub const LEGACY: &str = "libroctx64.so.4";
/// A static roctx library, which only a shim can use.
pub const STATIC: &str = "librocprofiler-sdk-roctx.a";

fn stand_in(name: &str) -> PathBuf {
    root().join("tests/roctx").join(name)
}

/// The folder of the shim's sources.
pub fn shim_sources() -> PathBuf {
    root().join("host/roctx/src/shim")
}

/// The steps of the search for roctx, as text.
pub fn trail(roctx: &Roctx) -> String {
    roctx.trail().to_string()
}

/// A folder with a cache, a CMake that notes its calls, and whatever a test installs.
#[derive(Debug)]
pub struct Machine(tempfile::TempDir);

impl Default for Machine {
    fn default() -> Self {
        Self::new()
    }
}

impl Machine {
    /// A machine with no roctx installed.
    pub fn new() -> Self {
        let machine = Self(scratch());
        chmod(machine.0.path(), 0o700);
        symlink(stand_in("cmake-spy"), machine.path("cmake")).unwrap();
        machine
    }

    /// The absolute path of a file in the folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    /// Writes a file in the folder, and returns its path.
    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        put(&path, bytes);
        path
    }

    /// Options that see this folder alone. Only CMake knows of `spack`.
    pub fn options(&self) -> Options {
        let mut options = Options::from_env();
        options.library_folders = vec![self.path("rocm/lib")];
        options.ask_linker = false;
        options.shim_prefixes = vec![self.path("prefix")];
        options.cache_folder = Some(self.cache());
        options.cmake = self.path("cmake");
        options.cmake_arguments = vec![
            format!("-DCMAKE_PREFIX_PATH={}", self.path("spack").display()).into(),
            "-DCMAKE_FIND_USE_CMAKE_SYSTEM_PATH=OFF".into(),
        ];
        options.rebuild = false;
        options
    }

    /// The folder in which built shims are cached.
    pub fn cache(&self) -> PathBuf {
        self.path("cache/kpack/roctx")
    }

    /// The cache's file with that extension, for the built-in sources.
    pub fn cached(&self, extension: &str) -> PathBuf {
        self.cache().join(format!("kpack_roctx-{}.{extension}", self.options().tag()))
    }

    /// Where CMake builds the shim.
    pub fn build_folder(&self) -> PathBuf {
        self.cache().join(format!("cmake-build-{}", self.options().tag()))
    }

    /// Builds the stand-in as `folder/name`: static if the name ends in `.a`.
    pub fn install_library(&self, folder: &str, name: &str) -> PathBuf {
        let library = self.path(folder).join(name);
        fs::create_dir_all(self.path(folder)).unwrap();
        let mut cc = tool("cc");
        cc.args(["-Wall", "-Werror", "-fPIC"]).arg(stand_in("roctx.c"));
        cc.arg(format!("-DLOG={:?}", self.path("roctx-calls")));
        if name.ends_with(".a") {
            cc.args(["-c", "-o"]).arg(self.path("roctx.o")).succeeds();
            tool("ar").arg("rcs").arg(&library).arg(self.path("roctx.o")).succeeds();
        } else {
            cc.args(["-shared", &format!("-Wl,-soname,{name}"), "-o"]).arg(&library).succeeds();
        }
        library
    }

    /// Installs a library under `spack`, with its header and CMake package.
    pub fn install_package(&self, library: &str) {
        self.install_library("spack/lib", library);
        self.install_header("rocprofiler-sdk-roctx");
        let config = "rocprofiler-sdk-roctx-config.cmake";
        let text = fs::read(stand_in(config)).unwrap();
        self.write(&format!("spack/lib/cmake/rocprofiler-sdk-roctx/{config}"), text);
    }

    /// Installs `roctx.h` in `spack/include/<folder>`.
    pub fn install_header(&self, folder: &str) {
        let header = fs::read(stand_in("roctx.h")).unwrap();
        self.write(&format!("spack/include/{folder}/roctx.h"), header);
    }

    /// The calls that reached the stand-in since this was last asked.
    pub fn take_roctx_calls(&self) -> Vec<String> {
        self.take_lines("roctx-calls")
    }

    /// The arguments of each run of CMake since this was last asked.
    pub fn take_cmake_calls(&self) -> Vec<String> {
        self.take_lines("cmake-calls")
    }

    fn take_lines(&self, name: &str) -> Vec<String> {
        let text = fs::read_to_string(self.path(name)).unwrap_or_default();
        self.write(name, "");
        text.lines().map(String::from).collect()
    }

    /// Checks that a scope reaches this machine's stand-in.
    #[track_caller]
    pub fn assert_reached_by(&self, roctx: &Roctx) {
        drop(roctx.scope("probe"));
        let calls = self.take_roctx_calls();
        let is_pair = matches!(&calls[..], [push, pop] if push.starts_with("push 0 probe:") && pop == "pop 0");
        assert!(is_pair, "{calls:?}\n{}", trail(roctx));
    }
}
