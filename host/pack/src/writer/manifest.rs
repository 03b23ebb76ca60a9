//! Writing `.kpm` manifests.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use kpack_base::output::Output;
use kpack_base::{InFile, Result};
use kpack_core::archive::Header;
use kpack_install::names::relative_to;
use kpack_load::Archive;

use super::msgpack::Document;

/// Writes a manifest that sends each of `targets` to its archive.
///
/// The component is named after the manifest's file, and archives are listed relative to it.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../test_assets/archives/test_noop.kpack");
/// let archive = kpack_host::Archive::open(path)?;
/// let targets = archive.targets().map(|target| (target, &archive));
/// kpack_host::ops::write_manifest(&folder.path().join("test.kpm"), "lib", targets)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn write_manifest<'a>(
    path: &Path,
    prefix: &str,
    targets: impl IntoIterator<Item = (&'a str, &'a Archive)>,
) -> Result<()> {
    let mut output = Output::alone(path)?;
    output.file.write_all(&encode(path, prefix, targets)?).in_file(path)?;
    output.commit()
}

pub(super) fn encode<'a>(
    path: &Path,
    prefix: &str,
    targets: impl IntoIterator<Item = (&'a str, &'a Archive)>,
) -> Result<Vec<u8>> {
    let targets: BTreeMap<_, _> = targets.into_iter().collect();
    let mut manifest = Document::default();
    manifest.map(4).str("format_version").uint(Header::VERSION.into());
    manifest.str("component_name").str(&path.file_stem().unwrap_or_default().to_string_lossy());
    manifest.str("prefix").str(prefix).str("kpack_files").map(targets.len());
    for (target, archive) in targets {
        let count = archive.index().entries().filter(|entry| entry.target == target).count();
        manifest.str(target).map(3).str("file").str(&relative_to(path, archive.path())?);
        manifest.str("size").uint(archive.input.len()).str("kernel_count").uint(count as u64);
    }
    Ok(manifest.finish())
}
