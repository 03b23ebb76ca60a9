//! Writing `.kpm` manifests.

use std::collections::BTreeMap;
use std::path::{Component, Path};

use kpack_base::output::write_file;
use kpack_base::paths::real_path;
use kpack_base::{Error, Result};
use kpack_core::archive::Header;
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
/// kpack_host::write_manifest(&folder.path().join("test.kpm"), "lib", targets)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn write_manifest<'a>(
    path: &Path,
    prefix: &str,
    targets: impl IntoIterator<Item = (&'a str, &'a Archive)>,
) -> Result<()> {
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
    write_file(path, &manifest.finish())
}

/// The way from the folder of a manifest or binary to an archive, with forward slashes.
pub fn relative_to(manifest: &Path, archive: &Path) -> Result<String> {
    let folder = |file: &Path| real_path(file.parent().unwrap_or(file));
    let (from, to) =
        (folder(manifest), folder(archive).join(archive.file_name().unwrap_or_default()));
    let shared = from.components().zip(to.components()).take_while(|(a, b)| a == b).count();
    let up = from.components().skip(shared).map(|_| Component::ParentDir);
    let steps = up.chain(to.components().skip(shared)).map(|step| step.as_os_str().to_str());
    let steps = steps.collect::<Option<Vec<_>>>();
    let refusal = || Error::refused("a manifest can only list a UTF-8 path").in_file(archive);
    steps.map(|steps| steps.join("/")).ok_or_else(refusal)
}
