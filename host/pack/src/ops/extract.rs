//! Writing code objects out as files.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use kpack_base::output::{confined, named_by_user, portable};
use kpack_base::{InFile, Progress, Refusal, Result};
use kpack_install::Install;
use kpack_install::json;
use kpack_install::note::Notes;
use kpack_install::objects::Object;
use kpack_install::targets::{Reach, Selection, TargetId};
use serde::Serialize;

use crate::change::{Content, Guard, Plan, Stage, access, check_apart};
use crate::filter::{Filter, Pattern};
use crate::stripping::{Stripped, Stripper};

/// How to [`extract`].
#[derive(Clone, Debug, Default, clap::Args)]
#[non_exhaustive]
pub struct ExtractOptions {
    /// Which objects. Selecting none is an error.
    #[command(flatten)]
    pub filter: Filter,
    /// Only the objects with a kernel whose name, mangled or not, matches this pattern with * and ?.
    #[arg(long, value_name = "GLOB")]
    pub kernel: Option<String>,
    /// Remove the debug sections of the code objects. They load and run as before.
    #[arg(long)]
    pub strip_debug: bool,
    /// Also replace files that are in the way, and that kpack did not write or someone has changed.
    #[arg(long)]
    pub force: bool,
    /// Is told how many bytes are written, and can cancel the work.
    #[arg(skip)]
    pub progress: Progress,
}

/// What was extracted.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct ExtractReport {
    /// The files that were written.
    #[serde(serialize_with = "json::paths")]
    pub files: Vec<PathBuf>,
    /// What stripping saved, if it was asked for.
    pub stripped: Option<Stripped>,
    /// Warnings and hints for the user.
    #[serde(flatten)]
    pub notes: Notes,
}

/// Writes the objects of anything that [`list`](super::list) takes to `folder/KEY.TARGET.hsaco`.
///
/// ```
/// # let library = concat!(env!("CARGO_MANIFEST_DIR"), "/../../test_assets/hip/libfat.so");
/// # let folder = tempfile::tempdir()?;
/// kpack_host::ops::extract(library.as_ref(), folder.path(), &Default::default())?;
/// assert!(folder.path().join("libfat.so#0.gfx1100.hsaco").exists());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn extract(path: &Path, folder: &Path, options: &ExtractOptions) -> Result<ExtractReport> {
    plan_extract(path, folder, options)?.run()
}

fn destination(folder: &Path, object: &Object<'_>) -> Result<PathBuf> {
    let name = portable(&format!("{}.{}.hsaco", object.key, object.target));
    Ok(folder.join(confined(&name).in_file(object.file)?))
}

/// Plans an [`extract`]. It reads no code yet, unless it must look for a kernel.
pub fn plan_extract(
    path: &Path,
    folder: &Path,
    options: &ExtractOptions,
) -> Result<Plan<ExtractReport>> {
    if path.is_dir() {
        check_apart(path, folder)?;
    }
    let mut sources = BTreeSet::from([path.to_owned()]);
    let mut destinations = BTreeSet::new();
    let mut total = 0_u64;
    let install = Install::open(path, 0, &options.progress)?;
    let pattern = Pattern::new(options.kernel.as_deref());
    options.filter.visit(&install, |mut object| {
        sources.insert(object.file.to_owned());
        if pattern.is_in(&mut object)? {
            total = total.saturating_add(object.size);
            destinations.insert(destination(folder, &object)?);
        }
        Ok(())
    })?;
    pattern.check_matched(!destinations.is_empty(), &install)?;
    let mut guard = Guard::new(options.force, &options.progress).inside(folder);
    sources.iter().for_each(|source| guard.reads(source));
    destinations.iter().for_each(|file| guard.writes(file.clone(), Content::Made));

    let path = path.to_owned();
    let folder = folder.to_owned();
    let options = options.clone();
    guard.approve(move |change| {
        change.make_root(&path, &folder)?;
        let mut files = Vec::new();
        let mut written = HashSet::new();
        let mut done = 0;
        let stripper = Stripper::new(options.strip_debug);
        let mut notes = options.filter.visit(&install, |object| {
            let to = destination(&folder, &object)?;
            if !destinations.contains(&to) {
                return Ok(());
            }
            let bytes = stripper.apply((object.read)()?);
            if written.insert(to.clone()) {
                change.write(
                    &to,
                    access::readers_within(&path, object.file),
                    &bytes,
                    Stage::Main,
                )?;
                files.push(to);
            } else if std::fs::read(change.latest(&to)).in_file(&to)? != bytes {
                let cause =
                    format!("another object is already {}; extract them apart", to.display());
                return Err(Refusal::Ambiguous.because(cause).in_file(object.file));
            }
            done += object.size;
            options.progress.report(done, total)
        })?;
        Ok(ExtractReport { files, stripped: stripper.report(&path, &mut notes), notes })
    })
}

/// Plans to write the object with exactly this key and target to `file`. The filter and the
/// pattern of the options are not used.
pub fn plan_extract_one(
    path: &Path,
    key: &str,
    target: &TargetId,
    file: &Path,
    options: &ExtractOptions,
) -> Result<Plan<ExtractReport>> {
    check_apart(path, file)?;
    let mut guard = Guard::new(options.force, &options.progress);
    guard.reads(path);
    let mut bytes = None;
    let filter = Filter {
        key: Some(key.to_owned()),
        targets: Selection::new([target.clone()], Reach::WithVariants),
    };
    let mut notes = filter.visit(&Install::open(path, 0, &options.progress)?, |object| {
        if bytes.is_none() && TargetId::of_label(object.target) == *target {
            bytes = Some(((object.read)()?, access::readers_within(path, object.file)));
        }
        Ok(())
    })?;
    let missing = || {
        Refusal::Ambiguous.because(format!("{key} is there only for feature variants of {target}"))
    };
    let stripper = Stripper::new(options.strip_debug);
    let (bytes, readers) = bytes.ok_or_else(missing).in_file(path)?;
    let bytes = stripper.apply(bytes);
    let stripped = stripper.report(path, &mut notes);
    let file = named_by_user(file)?;
    guard.writes(file.clone(), Content::Named);
    guard.approve(move |change| {
        change.write(&file, readers, &bytes, Stage::Main)?;
        Ok(ExtractReport { files: vec![file], stripped, notes })
    })
}
