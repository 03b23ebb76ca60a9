//! Changing where split binaries look for their archives, and attaching the shim to them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kpack_base::input::Input;
use kpack_base::paths::real_path;
use kpack_base::{Error, ErrorKind, InFile, Progress, Result, sys};
use kpack_binary::shim::{Shim, path_to_shim};
use kpack_binary::{Linkage, read_split_binary};
use kpack_core::marker::encode_stamped;
use kpack_core::search::TARGET_PLACEHOLDER;
use kpack_install::names::{ARCHIVE_FOLDER, relative_to};
use kpack_install::note::{NoteKind, Notes};
use kpack_install::{Found, json};
use serde::Serialize;

use crate::any_hip;
use crate::change::access::Access;
use crate::change::{Action, Change, Content, Guard, Plan};
use crate::rewriting::{PendingRewrite, binaries_with};

/// How to [`relink`].
#[derive(Clone, Debug, Default, clap::Args)]
#[non_exhaustive]
pub struct RelinkOptions {
    /// Where one binary's archives are, from its folder, such as ../.kpack/blas_@GFXARCH@.kpack.
    /// With none, each binary keeps its own.
    #[arg(long = "search-path", value_name = "P", num_args = 1..)]
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub search_paths: Vec<String>,
    /// Attach the shim, so that the result also runs on a HIP without kpack support.
    #[arg(long)]
    pub any_hip: bool,
    /// Attach this libkpack_hip.so, such as one for another architecture. It implies --any-hip.
    #[arg(long, value_name = "FILE")]
    pub shim: Option<PathBuf>,
    /// Change a signed Windows binary, and drop its signature.
    #[arg(long)]
    pub drop_signature: bool,
    /// Also replace files that are in the way, and that kpack did not write or someone has changed.
    #[arg(long)]
    pub force: bool,
    /// Can cancel the work.
    #[arg(skip)]
    pub progress: Progress,
}

/// One binary that was relinked.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Relinked {
    /// Where it is.
    #[serde(serialize_with = "json::path")]
    pub path: PathBuf,
    /// Where it now looks for its archives.
    pub search_paths: Vec<String>,
    /// The shim that it was attached to.
    #[serde(serialize_with = "json::optional_path")]
    pub shim: Option<PathBuf>,
}

/// What [`relink`] did.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct RelinkReport {
    /// Each binary.
    pub binaries: Vec<Relinked>,
    /// Warnings and hints for the user.
    #[serde(flatten)]
    pub notes: Notes,
}

/// Changes each split binary that is named, and each one in a folder that is.
///
/// ```
/// use kpack_host::ops::{RelinkOptions, relink, split};
///
/// # let library = concat!(env!("CARGO_MANIFEST_DIR"), "/../../test_assets/hip/libfat.so");
/// # let out = tempfile::tempdir()?;
/// split(library.as_ref(), out.path(), &Default::default())?;
/// let mut options = RelinkOptions::default();
/// options.search_paths = vec!["../gpu/fat_@GFXARCH@.kpack".into()];
/// let report = relink(&[out.path().join("libfat.so")], &options)?;
/// assert_eq!(report.binaries[0].search_paths, options.search_paths);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn relink(paths: &[PathBuf], options: &RelinkOptions) -> Result<RelinkReport> {
    plan_relink(paths, options)?.run()
}

/// Plans to [`relink`].
pub fn plan_relink(paths: &[PathBuf], options: &RelinkOptions) -> Result<Plan<RelinkReport>> {
    if !options.search_paths.is_empty() && (paths.len() != 1 || paths[0].is_dir()) {
        return Err(Error::new(ErrorKind::InvalidArgument, "--search-path takes one binary"));
    }
    let mut guard = Guard::new(options.force, &options.progress);
    let shim = any_hip::choose_shim(options.any_hip, options.shim.as_deref())?;
    let mut links = HashMap::new();
    let binaries = binaries_with(paths, &mut guard, |install, binaries| {
        let obstacles = any_hip::Obstacles::of(install, shim.as_ref(), None);
        binaries.iter().try_for_each(|binary| {
            links.insert(binary.path(), Vec::from_iter(install.links_to(binary).map(Found::path)));
            obstacles.check(binary)
        })
    })?;
    if binaries.is_empty() {
        let error = kpack_base::Refusal::NothingToDo.because("there is no split binary");
        return Err(error.in_file(paths.first().map_or(Path::new("."), PathBuf::as_path)));
    }
    let mut relinking = Relinking {
        options: options.clone(),
        shim,
        pending: Vec::new(),
        shims: BTreeMap::new(),
        report: RelinkReport::default(),
    };
    binaries.iter().try_for_each(|path| relinking.add(path, &links[path]).in_file(path))?;

    binaries.iter().for_each(|path| guard.changes(path, Action::Replace));
    for (path, (_, is_attached)) in &relinking.shims {
        // Writing it again is the cure for a damaged shim.
        guard.writes(path.clone(), if *is_attached { Content::Revised } else { Content::Shim });
    }
    guard.approve(move |change| relinking.run(change))
}

struct Relinking {
    options: RelinkOptions,
    shim: Option<Shim>,
    pending: Vec<PendingRewrite>,
    /// Each place that needs a copy of the shim, and whether a binary has it as its shim already.
    shims: BTreeMap<PathBuf, (Access, bool)>,
    report: RelinkReport,
}

impl Relinking {
    fn add(&mut self, path: &Path, links: &[PathBuf]) -> Result<()> {
        let input = Arc::new(Input::open(path)?);
        let split = read_split_binary(&input)?;
        let marker = split.marker()?;
        let mut search_paths = self.options.search_paths.clone();
        if search_paths.is_empty() {
            search_paths.extend(marker.search_paths().map(str::to_owned));
        }
        let new_marker =
            encode_stamped(marker.kernel_name(), &search_paths, &Vec::from_iter(marker.stamps()));
        let mut rewrite =
            kpack_binary::plan_relink(&input, &new_marker, self.options.drop_signature)?;

        let real = real_path(path);
        let linkage = Linkage::read(&input)?;
        let attached = linkage.as_ref().and_then(|linkage| linkage.needed().find_map(path_to_shim));
        // A library that was moved away from its archives has left its shim behind too.
        let has_lost_shim = attached.is_some_and(|shim| !real.with_file_name(shim).exists());
        if has_lost_shim && self.shim.is_none() {
            self.shim = any_hip::choose_shim(true, None)?;
        }
        let mut shim_file = None;
        if let Some(shim) = &self.shim {
            let name = attached
                .and_then(|old| old.rsplit('/').next())
                .map_or(kpack_install::names::shim_name(None), str::to_owned);
            let mut file = archive_folder(&real, &search_paths).join(&name);
            let mut way = relative_to(&real, &file)?;
            // `$ORIGIN` is the folder of the link that a library is opened by. From links at other
            // depths a way upwards could lead out of the tree, so each folder then gets a shim.
            let leads_elsewhere = |link: &PathBuf| real_path(&link.with_file_name(&way)) != file;
            if way.starts_with("..") && links.iter().any(leads_elsewhere) {
                way = format!("{ARCHIVE_FOLDER}/{name}");
                file = real.with_file_name(&way);
            }
            let names = links.iter().map(PathBuf::as_path).chain(path.is_symlink().then_some(path));
            let attach = kpack_binary::plan_attach(
                &rewrite.preview(&input),
                shim,
                &way,
                kpack_binary::Calls::OfHip,
            )?;
            rewrite = rewrite.then(attach);
            for copy in BTreeSet::from_iter(
                names.map(|name| real_path(&name.with_file_name(&way))).chain([file.clone()]),
            ) {
                let (access, is_attached) = self.shims.entry(copy.clone()).or_default();
                access.readers = access.readers | sys::readers(input.metadata());
                access.in_place = Some(real.clone());
                *is_attached |=
                    attached.is_some_and(|old| real_path(&real.with_file_name(old)) == copy);
            }
            shim_file = Some(file);
        }
        rewrite.notes.iter().for_each(|note| self.report.notes.about(path, NoteKind::Layout, note));
        self.pending.push(PendingRewrite::new(&input, rewrite));
        self.report.binaries.push(Relinked {
            path: path.to_owned(),
            search_paths,
            shim: shim_file,
        });
        Ok(())
    }

    fn run(mut self, change: &mut Change) -> Result<RelinkReport> {
        if let Some(shim) = &self.shim {
            any_hip::note_glibc(
                self.pending.iter().map(|binary| &*binary.path),
                shim,
                &mut self.report.notes,
            )?;
            for (path, (access, _)) in &self.shims {
                change.write_shim(path, &shim.bytes, access)?;
            }
        }
        self.pending.iter().try_for_each(|binary| binary.write(change))?;
        Ok(self.report)
    }
}

/// The first folder that a binary's search paths lead to and that exists, or else the first.
fn archive_folder(binary: &Path, search_paths: &[String]) -> PathBuf {
    let folder_of = |search_path: &String| {
        let is_fixed = |path: &&Path| !path.to_string_lossy().contains(TARGET_PLACEHOLDER);
        let relative = Path::new(search_path);
        let is_folder = binary.with_file_name(relative).is_dir();
        let fixed = relative.ancestors().skip((!is_folder).into()).find(is_fixed);
        real_path(&binary.with_file_name(fixed.unwrap_or(Path::new(""))))
    };
    let folders: Vec<_> = search_paths.iter().map(folder_of).collect();
    folders.iter().find(|folder| folder.is_dir()).or(folders.first()).cloned().unwrap_or_default()
}
