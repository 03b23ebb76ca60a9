//! `--any-hip`: which shim binaries are attached to, and where it goes.

use std::borrow::Cow;
use std::path::Path;

use kpack_base::input::Input;
use kpack_base::{InFile, Refusal, Result, sys};
use kpack_binary::Linkage;
use kpack_binary::shim::Shim;
use kpack_install::note::{NoteKind, Notes};

/// Even an unoptimized shim is far smaller.
const SHIM_LIMIT: u64 = 256 << 20;
/// A library is executable, and everyone may read it.
pub const SHIM_MODE: u32 = 0o755;

/// The shim that options ask for: a named file, the built-in one, or none.
pub fn choose_shim(any_hip: bool, file: Option<&Path>) -> Result<Option<Shim>> {
    if let Some(file) = file {
        return read_shim(file).map(Some);
    }
    if !any_hip {
        return Ok(None);
    }
    if kpack_shim::BYTES.is_empty() {
        return Err(
            Refusal::NothingToDo.because("this build of kpack has no shim; name one with --shim")
        );
    }
    Shim::parse(Cow::Borrowed(kpack_shim::BYTES)).map(Some)
}

/// The shim in this file.
pub fn read_shim(file: &Path) -> Result<Shim> {
    Shim::parse(Input::open(file)?.read_start(SHIM_LIMIT)?.into()).in_file(file)
}

/// Notes what the user should know about binaries that are attached to the shim.
pub fn add_caveats<'a>(
    binaries: impl Iterator<Item = &'a Path>,
    shim: &Shim,
    notes: &mut Notes,
) -> Result<()> {
    let mut most_demanding = None;
    for path in binaries {
        let binary = Input::open(path)?;
        let glibc = Linkage::read(&binary)?.and_then(|linkage| linkage.newest_version("GLIBC_"));
        most_demanding = most_demanding.max(glibc.map(|glibc| (glibc, path)));
        if sys::is_set_id(binary.metadata()) {
            let caveat =
                "it is set-uid or set-gid, so the dynamic linker will refuse the shim's path";
            notes.about(path, NoteKind::Compatibility, caveat);
        }
    }
    if let (Some((own, path)), Some(needed)) = (&most_demanding, &shim.glibc)
        && own < needed
    {
        let dotted = |version: &[u32]| Vec::from_iter(version.iter().map(u32::to_string)).join(".");
        let caveat = format!(
            "the shim needs glibc {}, and the binaries only {}; for older systems, name a shim that was built on one with --shim",
            dotted(needed),
            dotted(own)
        );
        notes.add(path, NoteKind::Compatibility, caveat);
    }
    Ok(())
}
