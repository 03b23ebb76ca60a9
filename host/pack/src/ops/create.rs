//! Building an archive from files.

use std::path::Path;

use kpack_base::output::named_by_user;
use kpack_base::{Progress, Result};

use crate::change::{Content, Guard, Plan, Stage, access};
use crate::flags::SharedFlag;
use crate::stripping::Stripper;
use crate::writer::revision::{Draft, NewEntry};
use crate::writer::{ArchiveReport, ArchiveWriter, ManifestOptions, NewObject, WriteOptions};

/// How to [`create`] an archive.
#[derive(Clone, Debug, Default, clap::Args)]
#[non_exhaustive]
pub struct CreateOptions {
    /// The name of the binaries that it serves. The default is the archive's file stem.
    #[arg(long, visible_alias = "name")]
    pub group: Option<String>,
    /// A label for its GPUs. The default is the first target.
    #[arg(long)]
    pub family: Option<String>,
    /// Also write a manifest that lists it.
    #[command(flatten)]
    pub manifest: Option<ManifestOptions>,
    /// How objects are stored.
    #[command(flatten)]
    pub write: WriteOptions,
    /// Remove the debug sections of the code objects. They load and run as before.
    #[arg(long)]
    pub strip_debug: bool,
    /// How many threads to use. The default, 0, is every core.
    #[arg(id = "jobs", jobs())]
    pub threads: usize,
    /// Also replace files that are in the way, and that kpack did not write or someone has changed.
    #[arg(long)]
    pub force: bool,
    /// Is told how many bytes are done, and can cancel the work.
    #[arg(skip)]
    pub progress: Progress,
}

/// Builds an archive from files.
///
/// ```
/// use kpack_host::ops::{NewObject, create};
///
/// # let file = concat!(env!("CARGO_MANIFEST_DIR"), "/../../test_assets/hip/firmware_gfx1100.hsaco");
/// # let folder = tempfile::tempdir()?;
/// let objects = [NewObject::new("gemm", "gfx1100".parse()?, file)];
/// let report = create(&folder.path().join("blas.kpack"), &objects, &Default::default())?;
/// assert_eq!(report.objects, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn create(
    archive: &Path,
    objects: &[NewObject],
    options: &CreateOptions,
) -> Result<ArchiveReport> {
    plan_create(archive, objects, options)?.run()
}

/// Plans to [`create`] an archive.
pub fn plan_create(
    archive: &Path,
    objects: &[NewObject],
    options: &CreateOptions,
) -> Result<Plan<ArchiveReport>> {
    let path = named_by_user(archive)?;
    let mut guard = Guard::new(options.force, &options.progress);
    if let Some(manifest) = &options.manifest {
        manifest.declare(&path, &mut guard)?;
    }
    let entries = objects
        .iter()
        .map(|object| NewEntry::of_file(object, &mut guard))
        .collect::<Result<Vec<_>>>()?;
    let names = entries.iter().map(|entry| (entry.key.clone(), entry.target.clone()));
    guard.writes(path.clone(), Content::Archive(names.collect()));
    let options = options.clone();
    let readers = access::common_readers(objects.iter().map(|object| &object.file));
    guard.approve(move |change| {
        let group = options
            .group
            .unwrap_or_else(|| path.file_stem().unwrap_or_default().to_string_lossy().into_owned());
        let family =
            options.family.or_else(|| Some(entries.first()?.target.clone())).unwrap_or_default();
        let mut writer =
            ArchiveWriter::start(change.create(&path, readers)?, &group, &family, &options.write)?;
        let draft =
            Draft { entries, options: options.write, stripper: Stripper::new(options.strip_debug) };
        let report = draft.fill(&mut writer, &path, options.threads, &options.progress)?;
        if let Some(manifest) = &options.manifest {
            manifest.write(change, &writer.preview(&path)?, Stage::Last)?;
        }
        change.add(writer.into_output(), Stage::Main)?;
        Ok(report)
    })
}
