//! The two Python packages as they are installed, around the module of this build.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::product::{build_dir, root, scratch, target_dir};

/// A folder for `PYTHONPATH`, with `kpack` and `rocm_kpack` in it.
#[derive(Debug)]
pub struct Packages(TempDir);

impl Packages {
    /// Links the sources and the built module into a new folder.
    pub fn stage() -> Self {
        let folder = scratch();
        let sources = root().join("host/python");
        let package = folder.path().join("kpack");
        fs::create_dir(&package).unwrap();
        for file in fs::read_dir(sources.join("kpack")).unwrap().map(Result::unwrap) {
            symlink(file.path(), package.join(file.file_name())).unwrap();
        }
        symlink(build_dir().join("libkpack_python.so"), package.join("_native.abi3.so")).unwrap();
        symlink(sources.join("compat/rocm_kpack"), folder.path().join("rocm_kpack")).unwrap();
        Self(folder)
    }

    /// The folder.
    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Lets a Python import them.
    pub fn offer_to<'a>(&self, python: &'a mut Command) -> &'a mut Command {
        python
            .env("PYTHONPATH", self.path())
            .env("PYTHONDONTWRITEBYTECODE", "1")
            .current_dir(self.path())
    }
}

/// An `XDG_CACHE_HOME` that outlasts a test, so that the extension for PyTorch is built once.
pub fn torch_cache() -> PathBuf {
    target_dir().join("torch-cache")
}
