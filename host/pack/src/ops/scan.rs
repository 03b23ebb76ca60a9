//! What a tree holds, and what each target costs.

use std::collections::BTreeMap;
use std::path::Path;

use kpack_base::{Progress, Result};
use kpack_install::databases::Handler;
use kpack_install::names::kernel_name;
use kpack_install::note::Notes;
use kpack_install::{Install, Kind};
use serde::{Serialize, Serializer};

use crate::debug_sample::DebugSampler;
use crate::flags::SharedFlag;

/// How to [`scan`].
#[derive(Clone, Debug, Default, clap::Args)]
#[non_exhaustive]
pub struct ScanOptions {
    /// How many threads to use. The default, 0, is every core.
    #[arg(id = "jobs", jobs())]
    pub threads: usize,
    /// Can cancel the scan.
    #[arg(skip)]
    pub progress: Progress,
}

/// One file or link of a tree.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ScannedFile {
    /// Its path under the tree, with `%XX` for a byte that is not UTF-8.
    pub path: String,
    /// What it is.
    pub kind: Kind,
    /// The kernel database that it belongs to.
    pub database: Option<Handler>,
    /// By target: decoded bytes in bundles, and stored bytes in archives and databases.
    pub bytes: BTreeMap<String, u64>,
}

/// One file or link of a tree.
#[derive(Serialize)]
#[serde(rename = "ScannedFile")]
struct ScannedFields<'a> {
    /// From the root of the scan.
    path: &'a str,
    /// `bundled`, `database`, `symlink` or `opaque`.
    kind: &'a str,
    targets: Vec<&'a String>,
    /// What each target costs.
    bytes: &'a BTreeMap<String, u64>,
    /// The kind of database, or such as `archive` or `not_examined`.
    #[serde(skip_serializing_if = "Option::is_none")]
    format: Option<&'a str>,
}

impl Serialize for ScannedFile {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // The broad kinds are those of AMD's scanner.
        let (kind, format) = match (self.database, &self.kind) {
            (_, Kind::Symlink(_)) => ("symlink", None),
            (Some(handler), _) => ("database", Some(handler.name())),
            (_, Kind::Fat) => ("bundled", None),
            (_, Kind::Split) => ("opaque", Some("split")),
            (_, Kind::Archive) => ("opaque", Some("archive")),
            (_, Kind::PackedFile) => ("opaque", Some("packed_file")),
            (_, Kind::Bundle) => ("opaque", Some("bundle")),
            (_, Kind::CodeObject) => ("opaque", Some("code_object")),
            (_, Kind::Object) => ("opaque", Some("object")),
            (_, Kind::StaticLibrary) => ("opaque", Some("static_library")),
            (_, Kind::Unexamined(_)) => ("opaque", Some("not_examined")),
            (_, Kind::Special) => ("opaque", Some("special")),
            _ => ("opaque", None),
        };
        let Self { path, bytes, .. } = self;
        ScannedFields { path, kind, targets: bytes.keys().collect(), bytes, format }
            .serialize(serializer)
    }
}

/// What [`scan`] found.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct ScanReport {
    /// Every file and link, in sorted order.
    pub files: Vec<ScannedFile>,
    /// Warnings and hints for the user.
    #[serde(flatten)]
    pub notes: Notes,
}

/// Tells what each file of a tree or wheel is, and how many bytes each target takes in it.
///
/// ```
/// # let library = concat!(env!("CARGO_MANIFEST_DIR"), "/../../test_assets/hip/libfat.so");
/// let report = kpack_host::ops::scan(library.as_ref(), &Default::default())?;
/// assert!(report.files[0].bytes["gfx1100"] > 0);
/// # Ok::<(), kpack_host::Error>(())
/// ```
pub fn scan(tree: &Path, options: &ScanOptions) -> Result<ScanReport> {
    let install = Install::open(tree, options.threads, &options.progress)?;
    let mut report =
        scan_files(&install, &options.progress).map_err(|error| install.rename_in_error(error))?;
    install.rename_in_notes(&mut report.notes);
    Ok(report)
}

fn scan_files(install: &Install, progress: &Progress) -> Result<ScanReport> {
    install.check_readable()?;
    let mut files = Vec::new();
    let mut sampler = DebugSampler::default();
    for file in install.files.iter().filter(|file| file.kind != Kind::Directory) {
        progress.check()?;
        let database =
            file.database.as_ref().filter(|_| file.is_file()).map(|database| database.handler);
        let bytes = if file.is_file() { file.targets()?.clone() } else { BTreeMap::new() };
        if database.is_none() {
            sampler.look_at(file);
        }
        files.push(ScannedFile {
            path: kernel_name(&file.relative),
            kind: file.kind.clone(),
            database,
            bytes,
        });
    }
    let mut notes = install.unexamined();
    notes.append(sampler.notes);
    Ok(ScanReport { files, notes })
}
