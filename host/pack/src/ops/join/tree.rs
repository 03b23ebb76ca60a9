//! Mirroring a tree with its binaries joined.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kpack_base::input::Input;
use kpack_base::{Error, ErrorKind, Progress, Refusal, Result};
use kpack_binary::Linkage;
use kpack_install::databases::Handler;
use kpack_install::json;
use kpack_install::note::{NoteKind, Notes};
use kpack_install::readers::Reader;
use kpack_install::targets::Selection;
use kpack_install::{Found, Install, Kind};
use serde::Serialize;

use super::sources::{Joining, Sources};
use crate::change::{
    Change, Content, Guard, Mirror, Plan, Records, access, check_apart, is_ledger,
};
use crate::databases::{DatabaseFiles, Form};
use crate::flags::SharedFlag;
use crate::rewriting::{Place, Writer};
use crate::stripping::{Stripped, Stripper};

/// How to [`join`].
#[derive(Clone, Debug, Default, clap::Args)]
#[command(mut_arg("targets", |flag| flag.help("Only the code that these GPUs could load. The default is all that is installed")))]
#[non_exhaustive]
pub struct JoinOptions {
    /// Only the code that these GPUs could load. The default is all that is installed.
    #[command(flatten)]
    pub targets: Selection,
    /// Compress the bundles. Version 2, the default, needs HIP 6.2, and version 3 needs HIP 7.
    #[arg(compress())]
    pub compress: Option<u16>,
    /// Remove the debug sections of the code objects. They load and run as before.
    #[arg(long)]
    pub strip_debug: bool,
    /// Change a signed Windows binary, and drop its signature.
    #[arg(long)]
    pub drop_signature: bool,
    /// Also replace files that are in the way, and that kpack did not write or someone has changed.
    #[arg(long)]
    pub force: bool,
    /// Is told how many bytes are done, and can cancel the work.
    #[arg(skip)]
    pub progress: Progress,
}

/// One binary that is fat again.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct JoinedBinary {
    /// Where it is in the output.
    #[serde(serialize_with = "json::path")]
    pub path: PathBuf,
    /// The targets that it has code for.
    pub targets: Vec<String>,
    /// How many code objects it holds.
    pub objects: usize,
    /// Its size.
    pub bytes: u64,
}

/// What [`join`] wrote.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct JoinReport {
    /// Each binary.
    pub binaries: Vec<JoinedBinary>,
    /// How many files of kernel databases were unpacked or stripped.
    pub database_files: usize,
    /// What stripping saved, if it was asked for.
    pub stripped: Option<Stripped>,
    /// Warnings and hints for the user.
    #[serde(flatten)]
    pub notes: Notes,
}

/// Mirrors a split binary or a tree into `output`, with each binary fat again, each kernel
/// database unpacked, and no shim.
///
/// ```
/// use kpack_host::ops::{join, split};
///
/// # let library = concat!(env!("CARGO_MANIFEST_DIR"), "/../../test_assets/hip/libfat.so");
/// # let (out, fat) = (tempfile::tempdir()?, tempfile::tempdir()?);
/// split(library.as_ref(), out.path(), &Default::default())?;
/// assert_eq!(join(out.path(), fat.path(), &Default::default())?.binaries[0].objects, 15);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn join(input: &Path, output: &Path, options: &JoinOptions) -> Result<JoinReport> {
    plan_join(input, output, options)?.run()
}

/// Plans a [`join`].
pub fn plan_join(input: &Path, output: &Path, options: &JoinOptions) -> Result<Plan<JoinReport>> {
    if options.compress.is_some_and(|version| !matches!(version, 2 | 3)) {
        return Err(Error::new(ErrorKind::InvalidArgument, "the version to compress to is 2 or 3"));
    }
    check_apart(input, output)?;
    let install = Install::as_it_lies(input, 0, &options.progress)?;
    install.check_readable()?;
    let mut sources = Sources::default();
    let mut notes = Notes::default();
    let mut joinings = HashMap::new();
    let stripper = Stripper::new(options.strip_debug);
    for found in install.files.iter().filter(|found| found.kind == Kind::Split) {
        options.progress.check()?;
        let mut joining =
            sources.gather(&install, install.packed(found)?, &options.targets, &mut notes)?;
        if stripper.is_on() {
            joining.strip(&install, &stripper, &options.progress)?;
        }
        // Refusals come before the first byte. The bundles that are compressed only get smaller.
        if options.compress.is_none() {
            joining.plan(
                &install,
                &Arc::new(Input::open(&found.path())?),
                None,
                options.drop_signature,
                &options.progress,
            )?;
        }
        joinings.insert(found.relative.clone(), joining);
    }
    let database_files = DatabaseFiles::plan(&install, options.strip_debug, |_| Some(Form::Plain));
    let readers = readers_of_databases(&install, &mut notes)?;
    if joinings.is_empty() && !install.files.iter().any(Found::is_packed_file) && readers.is_empty()
    {
        return Err(Refusal::NothingToDo.because("there is no split binary").in_file(input));
    }
    let mut tree = Vec::from_iter(
        install
            .without(|found| sources.is_used_up(&install, found) || is_ledger(&found.relative))
            .into_iter()
            .cloned(),
    );

    let mut guard = Guard::new(options.force, &options.progress).inside(output).without_ledger();
    guard.updates(Records::of(&install, Some(output))?);
    guard.reads(input);
    guard.reads_through_links(&tree);
    sources.served.keys().for_each(|archive| guard.reads(archive));
    for found in &tree {
        let is_joined = joinings.contains_key(&found.relative)
            || database_files.has(found)
            || readers.iter().any(|reader| reader.real == found.real);
        let content =
            if is_joined { Content::MadeFrom(found.path()) } else { Content::copy_of(found)? };
        guard.writes(output.join(&found.relative), content);
    }
    let input = input.to_owned();
    let output = output.to_owned();
    let options = options.clone();
    guard.approve(move |change| {
        change.make_root(&input, &output)?;
        let is_reader = |file: &Found| readers.iter().any(|reader| reader.real == file.real);
        tree.retain(|file| !database_files.has(file) && !is_reader(file));
        let binaries = write(change, &install, &tree, &joinings, &output, &options, &mut notes)?;
        let writer = &mut Writer::new(change, Place::Copy(output));
        for reader in &readers {
            let input = Input::open(&reader.path())?;
            let detached = kpack_binary::plan_detach(&input)?;
            writer.write(std::slice::from_ref(reader), &input, &|output| {
                detached.write_to(&input, output)
            })?;
        }
        let files =
            database_files.write(writer, 0, &stripper, &mut notes, |_| options.progress.check())?;
        let database_files = files.iter().filter(|file| file.is_changed).count();
        Ok(JoinReport {
            binaries,
            database_files,
            stripped: stripper.report(&input, &mut notes),
            notes,
        })
    })
}

/// The libraries that have the shim only for their databases.
fn readers_of_databases(install: &Install, notes: &mut Notes) -> Result<Vec<Found>> {
    let mut readers = Vec::<Found>::new();
    let is_unpacked_too = install.files.iter().any(Found::is_packed_file);
    for Reader { file, .. } in Handler::all().flat_map(|handler| install.readers(handler)) {
        let linkage = Linkage::read(&Input::open(&file.path())?).ok().flatten();
        let is_new = !readers.iter().any(|known| known.real == file.real);
        if !is_new || !linkage.is_some_and(|linkage| linkage.opens_files_through_shim()) {
            continue;
        }
        if !is_unpacked_too {
            let note = "once joined, it cannot read a packed database; join that folder too";
            notes.about(&file.path(), NoteKind::Compatibility, note);
        }
        readers.extend((file.kind != Kind::Split).then(|| file.clone()));
    }
    Ok(readers)
}

fn write(
    change: &mut Change,
    install: &Install,
    tree: &[Found],
    joinings: &HashMap<PathBuf, Joining>,
    output: &Path,
    options: &JoinOptions,
    notes: &mut Notes,
) -> Result<Vec<JoinedBinary>> {
    let mut mirror = Mirror::default();
    let mut binaries = Vec::new();
    let total = joinings.values().map(Joining::code_bytes).sum();
    let mut done = 0;
    for found in tree {
        let path = output.join(&found.relative);
        let Some(joining) = joinings.get(&found.relative) else {
            mirror.copy(change, found, &path)?;
            continue;
        };
        let input = Arc::new(Input::open(&found.path())?);
        let rewrite = joining.plan(
            install,
            &input,
            options.compress,
            options.drop_signature,
            &options.progress,
        )?;
        let archives = install.packed(found)?.archives.iter().filter(|path| path.is_file());
        let readers = access::common_readers(archives);
        mirror
            .write(change, (input.path(), readers), &path, |file| rewrite.write_to(&input, file))?;
        rewrite.notes.iter().for_each(|note| notes.about(&path, NoteKind::Layout, note));
        let objects = joining.objects();
        binaries.push(JoinedBinary {
            path,
            targets: joining.targets().into_iter().cloned().collect(),
            objects,
            bytes: rewrite.size(),
        });
        done += joining.code_bytes();
        options.progress.report(done, total)?;
    }
    Ok(binaries)
}
