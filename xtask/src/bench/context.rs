//! What the groups share: the product as it ships, the peer, and a scratch folder.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use kpack_tests::peer::Peer;

use crate::library::Library;
use crate::wheels::{self, Wheels};

/// One run of the benchmarks.
pub struct Bench {
    pub peer: Option<Peer>,
    pub peer_split: bool,
    pub earlier: Option<PathBuf>,
    pub library: Library,
    pub rounds: usize,
    pub wheels: OnceCell<Wheels>,
    pub scratch: tempfile::TempDir,
}

impl Bench {
    pub fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    pub fn library(&self) -> PathBuf {
        self.library.shared.clone()
    }

    /// The Python wheels, which are built on first use.
    pub fn wheels(&self) -> Result<&Wheels> {
        if let Some(built) = self.wheels.get() {
            return Ok(built);
        }
        let built = wheels::build(&self.path("wheels"), "release", &crate::dist::build_dir())?;
        Ok(self.wheels.get_or_init(|| built))
    }

    /// Splits `input` into `out`, whose archives are `.kpack/bench_<target>.kpack`.
    pub fn split(&self, input: &Path, out: &Path) -> Command {
        let mut kpack = kpack();
        kpack.args(["split", "--name", "bench", "-j", "2"]).arg(input).arg("-o").arg(out);
        kpack
    }
}

/// The optimized command.
pub fn kpack() -> Command {
    Command::new(crate::dist::build_dir().join("release/kpack"))
}

/// Where [`Bench::split`] puts a target's archive.
pub fn archive_in(out: &Path, target: &str) -> PathBuf {
    out.join(format!(".kpack/bench_{target}.kpack"))
}
