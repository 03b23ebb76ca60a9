//! The built product and the repository's files, as tests find them.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

/// When set, the test of the transcripts in `tests/expected` writes them instead of comparing.
pub const WRITE_EXPECTED: &str = "KPACK_TEST_WRITE_EXPECTED";

/// The root of the repository.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the crate is in the workspace")
}

/// Cargo's target directory.
pub fn target_dir() -> PathBuf {
    root().join(env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

/// A file under `test_assets`.
pub fn asset(name: &str) -> PathBuf {
    root().join("test_assets").join(name)
}

/// Cargo, at the root, without the variables that an outer Cargo set for this process.
/// Build scripts watch those, so passing them on would rebuild everything.
pub fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(&name);
        }
    }
    cargo.current_dir(root());
    cargo
}

/// The folder that holds `kpack` and the C libraries, of the profile that the caller was built in.
pub fn build_dir() -> &'static Path {
    static FOUND: OnceLock<PathBuf> = OnceLock::new();
    FOUND.get_or_init(|| {
        let mut dir = env::current_exe().expect("this program has a path");
        dir.pop();
        // Test binaries lie one level below the other programs.
        if dir.ends_with("deps") {
            dir.pop();
        }
        for name in ["kpack", "librocm_kpack.so", "librocm_kpack.a"] {
            assert!(
                dir.join(name).exists(),
                "{} is missing. Run the tests with `cargo xtask test`, or first run \
                 `cargo build --workspace` with the same profile",
                dir.join(name).display()
            );
        }
        dir
    })
}

/// The `kpack` command.
pub fn kpack() -> Command {
    Command::new(build_dir().join("kpack"))
}

/// A folder that is deleted when the test ends.
pub fn scratch() -> tempfile::TempDir {
    tempfile::Builder::new().prefix("kpack-test-").tempdir().expect("a temporary folder")
}
