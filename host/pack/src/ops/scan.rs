//! What a tree holds, and what each target costs.

use std::collections::BTreeMap;
use std::path::Path;

use kpack_base::{Progress, Result};
use serde::{Serialize, Serializer};

use crate::flags::SharedFlag;
use crate::names::kernel_name;
use crate::note::Notes;
use crate::scan::debug_sample::DebugSampler;
use crate::scan::{Form, Kind, inventory};
use crate::wheel_file::unpacked::Unpacked;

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

/// What a [`ScannedFile`] is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileKind {
    /// An executable or shared library that holds GPU code.
    Fat,
    /// One whose GPU code has moved to archives.
    Split,
    /// A `.kpack` archive.
    Archive,
    /// An offload bundle that is a file of its own.
    Bundle,
    /// A code object that is a file of its own.
    CodeObject,
    /// An object file that holds GPU code.
    Object,
    /// A static library that holds GPU code.
    StaticLibrary,
    /// It may hold GPU code in a form that kpack does not read. A note says what it is.
    NotExamined,
    /// A file of the kernel database with this name.
    Database(String),
    /// A symbolic link.
    Symlink,
    /// A device, FIFO or socket.
    Special,
    /// Any other file.
    Other,
}

/// One file or link of a tree.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ScannedFile {
    /// Its path under the tree, with `%XX` for a byte that is not UTF-8.
    pub path: String,
    /// What it is.
    pub kind: FileKind,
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
        let (kind, format) = match &self.kind {
            FileKind::Fat => ("bundled", None),
            FileKind::Database(name) => ("database", Some(&**name)),
            FileKind::Symlink => ("symlink", None),
            FileKind::Split => ("opaque", Some("split")),
            FileKind::Archive => ("opaque", Some("archive")),
            FileKind::Bundle => ("opaque", Some("bundle")),
            FileKind::CodeObject => ("opaque", Some("code_object")),
            FileKind::Object => ("opaque", Some("object")),
            FileKind::StaticLibrary => ("opaque", Some("static_library")),
            FileKind::NotExamined => ("opaque", Some("not_examined")),
            FileKind::Special => ("opaque", Some("special")),
            FileKind::Other => ("opaque", None),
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
    /// What else the user should hear.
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
    if let Some(wheel) = Unpacked::of(tree, &options.progress)? {
        let mut report =
            scan(wheel.root(), options).map_err(|error| wheel.rename_in_error(error))?;
        wheel.rename_in_notes(&mut report.notes);
        return Ok(report);
    }
    let mut files = Vec::new();
    let mut sampler = DebugSampler::default();
    let mut notes = Notes::default();
    inventory::visit(
        tree,
        options.threads,
        &options.progress,
        inventory::OnDamage::Fail,
        &mut notes,
        |stock| {
            let kind = match (stock.database, &stock.found.kind, stock.found.form) {
                (Some(name), ..) => FileKind::Database(name.to_owned()),
                (_, Kind::Bundled, _) => FileKind::Fat,
                (_, Kind::Split, _) => FileKind::Split,
                (_, Kind::Archive, _) => FileKind::Archive,
                (_, Kind::Bundle, _) => FileKind::Bundle,
                (_, Kind::Symlink(_), _) => FileKind::Symlink,
                (_, Kind::Special, _) => FileKind::Special,
                (.., Form::CodeObject) => FileKind::CodeObject,
                (.., Form::Object) => FileKind::Object,
                (.., Form::StaticLibrary) => FileKind::StaticLibrary,
                (.., Form::Unexamined(_)) => FileKind::NotExamined,
                (.., Form::NoCode) => FileKind::Other,
            };
            if stock.database.is_none() {
                sampler.look_at(stock.found);
            }
            files.push(ScannedFile {
                path: kernel_name(&stock.found.relative),
                kind,
                bytes: stock.targets,
            });
            Ok(())
        },
    )?;
    notes.append(sampler.notes);
    Ok(ScanReport { files, notes })
}
