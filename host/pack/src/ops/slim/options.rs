//! How to slim, and what comes of it.

use std::path::PathBuf;
use std::sync::Arc;

use kpack_base::{Progress, Result};
use kpack_core::archive::Scheme;
use kpack_install::note::Notes;
use kpack_install::targets::Selection;
use kpack_install::{Install, json};
use serde::Serialize;

use super::removals::Removal;
use crate::any_hip;
use crate::flags::{SharedFlag, Without};
use crate::outlook::Outlook;
use crate::splitting::Settings;
use crate::stripping::{Stripped, Stripper};
use crate::writer::{ArchiveReport, WriteOptions};

/// How to [`slim`](super::slim).
#[derive(Clone, Debug, Default, clap::Args)]
#[command(without(["plain"]))]
#[command(group(clap::ArgGroup::new("packing").args(["pack", "smallest"]).multiple(true)))]
#[non_exhaustive]
pub struct SlimOptions {
    /// Write a copy here, and leave the input as it is. It has the input's form: a folder, a wheel,
    /// an image or an archive.
    #[arg(short, long, value_name = "OUT")]
    pub output: Option<PathBuf>,
    /// Only report what would change.
    #[arg(id = "yes", short, long, action = clap::ArgAction::SetFalse)]
    #[arg(default_value_if("output", clap::builder::ArgPredicate::IsPresent, "false"))]
    #[arg(help = "Really change the files. Without it or an output, only report the plan")]
    pub dry_run: bool,
    /// Also remove the GPU libraries and databases that this program or library cannot reach. Its
    /// path may start at the tree's top.
    #[arg(id = "programs", long = "for", value_name = "PROGRAM")]
    pub programs: Vec<PathBuf>,
    /// Compress the bundles. Version 2, the default, needs HIP 6.2, and version 3 needs HIP 7.
    #[arg(compress())]
    pub compress: Option<u16>,
    /// Split each ELF binary, pack the kernel databases, and attach the shim, which runs on any HIP.
    #[arg(long, conflicts_with = "compress")]
    pub pack: bool,
    /// Leave the least: --pack, --compression dense and --strip-debug, but only slim a library that
    /// is too small to pay for the shim. Equal files become hard links.
    #[arg(long, conflicts_with_all = ["compress", "compression"])]
    pub smallest: bool,
    /// Do not pack or strip the files of kernel databases. Those for other GPUs still go.
    #[arg(long)]
    pub keep_databases: bool,
    /// With --pack: attach this libkpack_hip.so in place of the built-in one.
    #[arg(long, value_name = "FILE", requires = "packing")]
    pub shim: Option<PathBuf>,
    /// With `pack`: how the archives store their objects.
    #[command(flatten)]
    pub write: WriteOptions,
    /// Remove the debug sections of the code objects. They load and run as before.
    #[arg(long)]
    pub strip_debug: bool,
    /// Keep the unstripped code in this folder, as archives that ROCM_KPACK_PATH_PREFIX can name.
    #[arg(long, value_name = "DIR", requires = "strip_debug")]
    pub debug_dir: Option<PathBuf>,
    /// Change a signed Windows binary, and drop its signature.
    #[arg(long)]
    pub drop_signature: bool,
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

impl SlimOptions {
    /// The same, with all that `smallest` stands for.
    pub(super) fn spelled_out(&self) -> Self {
        let mut options = self.clone();
        if self.smallest {
            (options.pack, options.strip_debug) = (true, true);
            options.write.scheme = Scheme::Dense;
        }
        options
    }

    pub(super) fn strips_databases(&self, install: &Install, notes: &mut Notes) -> bool {
        let is_asked = self.strip_debug && !self.keep_databases;
        is_asked && crate::databases::may_strip(install, self.debug_dir.as_deref(), notes)
    }

    /// How to split each binary, with `pack`.
    pub(super) fn pack_settings(&self, keep: &Selection) -> Result<Option<Settings>> {
        if !self.pack {
            return Ok(None);
        }
        self.write.check()?;
        Ok(Some(Settings {
            selection: keep.clone(),
            write: self.write.clone(),
            strip_debug: self.strip_debug,
            debug_dir: self.debug_dir.clone(),
            shim: any_hip::choose_shim(true, self.shim.as_deref())?.map(Arc::new),
            shim_file: self.shim.clone(),
            is_in_place: self.output.is_none(),
            threads: self.threads,
            progress: self.progress.only_cancelling(),
            ..Settings::default()
        }))
    }
}

/// One file that was rewritten, or would be.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SlimmedFile {
    /// Where it is in the input. A kernel database is one entry, for its folder.
    #[serde(serialize_with = "json::path")]
    pub path: PathBuf,
    /// Whether it is split, or is a packed database or the library of one.
    pub packed: bool,
    /// The targets whose code goes.
    pub dropped_targets: Vec<String>,
    /// Its size as it was.
    pub bytes_before: u64,
    /// Its new size, with its archives and any new shim.
    pub bytes_after: u64,
}

/// What was slimmed, or would be.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct SlimReport {
    /// Whether nothing was changed, as asked.
    pub dry_run: bool,
    /// Whether the input is of a kind that is never changed in place.
    #[serde(skip)]
    pub needs_output: bool,
    /// The new wheel, if one was written.
    #[serde(serialize_with = "json::optional_path")]
    pub wheel: Option<PathBuf>,
    /// The new image, tar file or zip file, if one was written.
    #[serde(serialize_with = "json::optional_path")]
    pub image: Option<PathBuf>,
    /// The other programs that need a library which `--for` removes.
    #[serde(serialize_with = "json::paths")]
    pub stopped_programs: Vec<PathBuf>,
    /// What it saves that equal files become hard links.
    pub linked_bytes: u64,
    /// Each binary, bundle and database that changes, and each archive that shrinks.
    pub files: Vec<SlimmedFile>,
    /// Each archive and database file that loses some or all of its code.
    pub removals: Vec<Removal>,
    /// The size of all those as they were.
    pub bytes_before: u64,
    /// Their new size.
    pub bytes_after: u64,
    /// The size of the whole tree as it was. A file with several names counts once.
    pub tree_bytes_before: u64,
    /// Its new size.
    pub tree_bytes_after: u64,
    /// How it will fare on the kept GPUs.
    #[serde(flatten)]
    pub outlook: Outlook,
    /// What stripping saved, if it was asked for.
    pub stripped: Option<Stripped>,
    /// Warnings and hints for the user.
    #[serde(flatten)]
    pub notes: Notes,
    /// The archives that were shrunk, as they are now.
    #[serde(skip)]
    pub(super) rewritten: Vec<ArchiveReport>,
}

impl SlimReport {
    /// Takes in the report on another image of the same store.
    pub(super) fn append(&mut self, more: Self) {
        self.stopped_programs.extend(more.stopped_programs);
        self.files.extend(more.files);
        self.removals.extend(more.removals);
        self.linked_bytes += more.linked_bytes;
        self.bytes_before += more.bytes_before;
        self.bytes_after += more.bytes_after;
        self.tree_bytes_before += more.tree_bytes_before;
        self.tree_bytes_after += more.tree_bytes_after;
        self.outlook.overrides.extend(more.outlook.overrides);
        self.outlook.will_not_run.extend(more.outlook.will_not_run);
        let stripper = Stripper::new(more.stripped.is_some());
        self.stripped.take().into_iter().chain(more.stripped).for_each(|part| stripper.add(part));
        self.stripped = stripper.total();
        self.notes.append(more.notes);
    }
}
