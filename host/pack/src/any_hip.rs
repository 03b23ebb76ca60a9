//! `--any-hip`: which shim binaries are attached to, and where it goes.

use std::borrow::Cow;
use std::io::Write;
use std::path::Path;

use kpack_base::input::Input;
use kpack_base::output::Output;
use kpack_base::{Error, InFile, Result, sys};
use kpack_binary::Linkage;
use kpack_binary::shim::{SHIM_STEM, Shim};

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
        return Err(Error::refused("this build of kpack has no shim; name one with --shim"));
    }
    Shim::parse(Cow::Borrowed(kpack_shim::BYTES)).map(Some)
}

pub fn read_shim(file: &Path) -> Result<Shim> {
    Shim::parse(Input::open(file)?.read_start(SHIM_LIMIT)?.into()).in_file(file)
}

/// The shim's file name. Packages that share a folder each own a copy, named after their group.
pub fn shim_name(group: Option<&str>) -> String {
    group.map_or(format!("{SHIM_STEM}.so"), |group| format!("{SHIM_STEM}_{group}.so"))
}

/// Whether a file has the name of a shim.
pub fn is_shim(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with(SHIM_STEM) && name.ends_with(".so")
}

pub fn write_shim(shim: &Shim, path: &Path) -> Result<()> {
    let mut output = Output::create(path)?;
    output.file.write_all(&shim.bytes).in_file(path)?;
    sys::set_mode(output.file.get_ref(), SHIM_MODE).in_file(path)?;
    output.commit()
}

/// What the user should know about a binary that is attached to the shim.
pub fn caveats(binary: &Input, shim: &Shim) -> Result<Vec<String>> {
    let mut caveats = Vec::new();
    let own = Linkage::read(binary)?.and_then(|linkage| linkage.newest_version("GLIBC_"));
    if let (Some(own), Some(needed)) = (&own, &shim.glibc)
        && own < needed
    {
        let dotted = |version: &[u32]| Vec::from_iter(version.iter().map(u32::to_string)).join(".");
        caveats.push(format!(
            "the shim needs glibc {}, and this binary only {}; for older systems, name a shim that was built on one with --shim",
            dotted(needed),
            dotted(own)
        ));
    }
    if sys::is_set_id(binary.metadata()) {
        caveats.push(
            "it is set-uid or set-gid, so the dynamic linker will refuse the shim's path".into(),
        );
    }
    Ok(caveats)
}
