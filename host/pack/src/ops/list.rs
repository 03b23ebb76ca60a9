//! Listing the code objects of a path.

use std::path::{Path, PathBuf};

use kpack_base::{Progress, Result};
use kpack_install::Install;
use kpack_install::json;
use kpack_install::note::Notes;
use kpack_install::objects::Object;
use kpack_install::targets::Selection;
use kpack_load::Archive;
use serde::Serialize;

/// How to [`list`].
#[derive(Clone, Debug, Default, clap::Args)]
#[command(mut_arg("targets", Selection::filter_flag))]
#[non_exhaustive]
pub struct ListOptions {
    /// Only these targets. The default is all.
    #[command(flatten)]
    pub targets: Selection,
    /// Can cancel the listing.
    #[arg(skip)]
    pub progress: Progress,
}

/// One code object.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ListedObject {
    /// Its key, or the one that it would have in an archive.
    pub key: String,
    /// The target that it is filed under.
    pub target: String,
    /// Its length once decoded.
    pub size: u64,
    /// The file that holds it.
    #[serde(serialize_with = "json::path")]
    pub file: PathBuf,
}

/// What [`list`] found.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct ListReport {
    /// The group, if the path is an archive.
    pub group: Option<String>,
    /// The family, if the path is an archive.
    pub family: Option<String>,
    /// Each object, once.
    pub objects: Vec<ListedObject>,
    /// Warnings and hints for the user.
    #[serde(flatten)]
    pub notes: Notes,
}

/// Lists the objects of an archive, a bundle, a fat or split binary, or a folder of them.
///
/// ```
/// # let library = concat!(env!("CARGO_MANIFEST_DIR"), "/../../test_assets/hip/libfat.so");
/// let report = kpack_host::ops::list(library.as_ref(), &Default::default())?;
/// assert_eq!(report.objects[0].key, "libfat.so#0");
/// # Ok::<(), kpack_host::Error>(())
/// ```
pub fn list(path: &Path, options: &ListOptions) -> Result<ListReport> {
    let mut objects = Vec::new();
    let notes = Install::open(path, 0, &options.progress)?.objects(&mut |object| {
        let Object { key, target, size, file, .. } = object;
        objects.push(ListedObject {
            key: key.to_owned(),
            target: target.to_owned(),
            size,
            file: file.to_owned(),
        });
        options.progress.check()
    })?;
    objects.retain(|object| options.targets.includes_label(&object.target));
    let archive = Archive::open(path).ok();
    let index = archive.as_ref().map(Archive::index);
    let group = index.map(|index| index.group().to_owned());
    let family = index.map(|index| index.family().to_owned());
    Ok(ListReport { group, family, objects, notes })
}
