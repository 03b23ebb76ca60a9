//! Running programs with the libraries of another Debian suite.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

/// A folder that [`Origin::DebianRoot`](crate::tools::Origin::DebianRoot) filled, or a copy of one.
#[derive(Clone, Debug)]
pub struct DebianRoot(pub PathBuf);

impl DebianRoot {
    /// The folder of its shared libraries.
    pub fn libraries(&self) -> PathBuf {
        self.0.join("usr/lib/x86_64-linux-gnu")
    }

    /// Its `ld.so`.
    pub fn dynamic_linker(&self) -> PathBuf {
        self.libraries().join("ld-linux-x86-64.so.2")
    }

    /// Runs `program` through this root's dynamic linker, since the system's C library is too old
    /// for the root's libraries. `start` makes the linker's command. Caches go into `scratch`.
    pub fn command(
        &self,
        start: impl FnOnce(&Path) -> Command,
        program: &Path,
        scratch: &Path,
    ) -> Command {
        let libraries = self.libraries();
        let mut command = start(&self.dynamic_linker());
        // llama.cpp keeps libraries in folders of its own, and names them by absolute paths.
        let folders = [libraries.clone(), libraries.join("llama"), libraries.join("ggml")];
        let search_path = env::join_paths(folders).expect("paths without a colon");
        command.arg("--library-path").arg(search_path).arg(program);
        command.env("HOME", scratch).env("AMD_COMGR_CACHE_DIR", scratch.join("comgr"));
        command
    }
}
