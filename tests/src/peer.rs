//! Running AMD's implementation, to compare results and speed.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use crate::product::root;
use crate::tools::tool;

/// Names a built checkout of AMD's rocm-kpack.
pub const PEER: &str = "KPACK_PEER";
/// Names a Python that can run it, if `python3` cannot.
pub const PEER_PYTHON: &str = "KPACK_PEER_PYTHON";

/// A checkout of AMD's rocm-kpack whose shared library has been built in `build`.
#[derive(Debug)]
pub struct Peer(pub PathBuf);

impl Peer {
    /// Its `librocm_kpack`.
    pub fn library(&self) -> PathBuf {
        self.0.join("build/runtime/librocm_kpack.so")
    }

    /// A command that reads `archive` with AMD's reader and writes `output` with AMD's writer.
    pub fn repack(&self, archive: &Path, output: &Path, compression: &str) -> Command {
        let mut python = self.python();
        python.arg(root().join("tests/python/repack_with_peer.py"));
        python.args([archive, output]).arg(compression);
        python
    }

    /// Copies `binary` to `dir/in/stage/lib`, and returns the command that splits it into
    /// `dir/out/peer_generic` and one `dir/out/peer_<target>` per target.
    pub fn split(&self, binary: &Path, dir: &Path) -> io::Result<Command> {
        let lib = dir.join("in/stage/lib");
        fs::create_dir_all(&lib)?;
        fs::write(dir.join("in/artifact_manifest.txt"), "stage\n")?;
        fs::copy(binary, lib.join(binary.file_name().unwrap_or_default()))?;
        let mut python = self.python();
        python.args(["-m", "rocm_kpack.tools.split_artifacts", "--artifact-prefix", "peer"]);
        python.arg("--artifact-dir").arg(dir.join("in")).arg("--output-dir").arg(dir.join("out"));
        Ok(python)
    }

    /// A Python that imports its `rocm_kpack`.
    pub fn python(&self) -> Command {
        let mut python = tool(&env::var(PEER_PYTHON).unwrap_or_else(|_| "python3".into()));
        python.env("PYTHONPATH", self.0.join("python"));
        python
    }
}
