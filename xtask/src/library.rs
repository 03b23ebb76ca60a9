//! The C library as it ships on Linux: small, and with no global symbol but the API's.

use std::path::PathBuf;

use anyhow::Result;
use kpack_tests::product::{cargo, target_dir};
use kpack_tests::tools::tool;

use crate::shell;

/// Both keep the names of their functions, for profilers.
pub struct Library {
    /// What the static library holds.
    pub object: PathBuf,
    pub shared: PathBuf,
}

impl Library {
    /// Joins Cargo's static library into one object, and makes all else in it local: Rust's runtime
    /// and libzstd would otherwise clash with a program's own.
    pub fn build() -> Result<Self> {
        let mut rustc = cargo();
        rustc.args(["rustc", "--profile=library", "--locked", "--package=kpack-ffi"]);
        // Leaves out libzstd's second decoder, which only adds prefetching for very long matches.
        let flags = std::env::var("CFLAGS").unwrap_or_default();
        rustc.env("CFLAGS", flags + " -DZSTD_FORCE_DECOMPRESS_SEQUENCES_SHORT");
        shell::run(rustc.args(["--crate-type=staticlib", "--", "--cfg=sealed"]))?;
        let [archive, object, shared] = ["librocm_kpack.a", "rocm_kpack.o", "librocm_kpack.so.0"]
            .map(|name| target_dir().join("library").join(name));

        let defined = ["--extern-only", "--defined-only", "--format=just-symbols"];
        let symbols = shell::read(tool("nm").args(defined).arg(&archive))?;
        let api = symbols.lines().filter(|name| name.starts_with("kpack_"));
        let mut join = tool("ld");
        join.args(["--relocatable", "--gc-sections", "--force-group-allocation"]);
        join.args(api.map(|name| format!("--undefined={name}")));
        shell::run(join.arg(archive).arg("-o").arg(&object))?;

        let mut hide = tool("objcopy");
        hide.args(["--wildcard", "--keep-global-symbol=kpack_*", "--remove-section=.llvm*"]);
        shell::run(hide.arg("--strip-debug").arg(&object))?;

        // No panic leaves the library, so it can have an unwinder of its own.
        let mut link = tool("cc");
        link.args(["-shared", "-static-libgcc", "-Wl,-soname,librocm_kpack.so.0"]);
        link.arg("-Wl,--gc-sections,--exclude-libs,ALL,--as-needed,-z,defs,-z,relro,-z,now,-z,noexecstack");
        shell::run(link.arg(&object).args(["-pthread", "-ldl", "-lm", "-o"]).arg(&shared))?;
        Ok(Self { object, shared })
    }
}
