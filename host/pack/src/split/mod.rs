//! The main job: a tree of fat binaries becomes host binaries and one archive per target.

pub mod archives;
pub mod binary;
pub mod overwrite;
mod report;
pub mod tree;

use std::path::Path;

use archives::{Archives, Destination};
use kpack_base::paths::real_path;
use kpack_base::{Error, ErrorKind, Progress, Result};
use kpack_core::search::TARGET_PLACEHOLDER;
pub use report::{SplitReport, WrittenArchive};
use tree::{HostBinaries, Pointer};

use crate::WriteOptions;
use crate::mirror::{self, Mirror};
use crate::scan::{Found, Kind, Scanner};

/// The folder, at a tree's root, that holds its archives.
pub const ARCHIVE_FOLDER: &str = ".kpack";

/// How to [`split`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SplitOptions {
    /// What archive names start with. The default is the input's file name.
    pub group: Option<String>,
    /// Keep only code that these GPUs could load. Empty keeps all.
    pub targets: Vec<String>,
    /// How objects are stored.
    pub write: WriteOptions,
    /// How many threads compress, or 0 for every core. The output does not depend on it.
    pub threads: usize,
    /// Split a signed Windows binary, whose signature then no longer holds, and drop that.
    pub drop_signature: bool,
    /// Attach the shim to each ELF binary, so that it runs on a HIP without kpack support.
    pub any_hip: bool,
    /// A `libkpack_hip.so` to attach in place of the built-in one. It implies `any_hip`.
    pub shim: Option<std::path::PathBuf>,
    /// Hears of the bytes of GPU code that are done.
    pub progress: Progress,
}

/// An archive's path from the root of its tree.
pub fn archive_path(group: &str, target: &str) -> String {
    format!("{ARCHIVE_FOLDER}/{group}_{target}.kpack")
}

/// Refuses a name that cannot be part of a file name and a search path.
pub fn check_name(name: &str) -> Result<()> {
    if name.is_empty() || name.contains(['/', '\\', '\0']) || name.contains(TARGET_PLACEHOLDER) {
        let cause = format!("{name:?} cannot be part of a file name; choose another name");
        return Err(Error::new(ErrorKind::InvalidArgument, cause));
    }
    Ok(())
}

/// Mirrors a file or tree into `output`, with its GPU code in `output/.kpack/GROUP_<target>.kpack`.
///
/// Every binary is planned before anything is written, and the input is never changed.
///
/// ```
/// # let library = concat!(env!("CARGO_MANIFEST_DIR"), "/../../test_assets/hip/libfat.so");
/// # let output = tempfile::tempdir()?;
/// let report = kpack_host::split(library.as_ref(), output.path(), &Default::default())?;
/// assert!(report.bytes_after < report.bytes_before);
/// assert!(output.path().join(".kpack/libfat.so_gfx1100.kpack").exists());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn split(input: &Path, output: &Path, options: &SplitOptions) -> Result<SplitReport> {
    let group = options.group.clone().unwrap_or_else(|| default_group(input));
    split_tree(input, output, &group, None, options)
}

/// One archive for every target, as AMD's `pack_tree` makes.
pub struct FamilyArchive<'a> {
    pub family: &'a str,
    /// Targets to declare even if there is no code for them.
    pub declared: &'a [String],
}

pub fn split_tree(
    input: &Path,
    output: &Path,
    group: &str,
    single: Option<FamilyArchive<'_>>,
    options: &SplitOptions,
) -> Result<SplitReport> {
    check_name(group)?;
    single.iter().try_for_each(|single| check_name(single.family))?;
    mirror::check_apart(input, output)?;
    let mut tree = Scanner::with_handlers([]).threads(options.threads).collect(input)?;
    // The input may lie inside the output, as long as nothing lands on it.
    for found in tree.iter().filter(|found| found.relative.iter().count() == 1) {
        if !matches!(found.kind, Kind::Symlink(_)) {
            mirror::check_apart(input, &output.join(&found.relative))?;
        }
    }

    let mut hosts = HostBinaries::new(options, None)?;
    let path_for = |target: &str| match &single {
        Some(single) => format!("{ARCHIVE_FOLDER}/{group}-{}.kpack", single.family),
        None => archive_path(group, target),
    };
    let pointer =
        Pointer { from_root: &path_for(TARGET_PLACEHOLDER), also_beside: single.is_none() };
    hosts.plan(&tree, Path::new(""), pointer, options)?;
    let archives = Archives::plan(&hosts.planned, group, options, |target| Destination {
        path: output.join(path_for(target)),
        family: single.as_ref().map_or(target, |single| single.family).to_owned(),
        declared: single.as_ref().map_or(Vec::new(), |single| single.declared.to_vec()),
    })?;
    let folder = output.join(ARCHIVE_FOLDER);
    mirror::check_not_link(&folder)?;
    overwrite::check_none_stale(&folder, group, &archives, false)?;
    plan_carried_archives(&mut tree, output, &archives)?;

    mirror::make_root(input, output)?;
    let mut report = archives.write(|_, _| Vec::new())?;
    hosts.write_shims(output)?;
    let mut mirror = Mirror::default();
    for found in &tree {
        hosts.write(&mut mirror, found, &output.join(&found.relative))?;
    }
    mirror.finish()?;
    if hosts.planned.is_empty() {
        report.notes.push(format!("{}: no GPU code to move; copied unchanged", input.display()));
    }
    report.notes.extend(hosts.notes);
    Ok(report)
}

fn default_group(input: &Path) -> String {
    let real = real_path(input);
    binary::kernel_name(input.file_name().or(real.file_name()).unwrap_or_default().as_ref())
}

/// Archives that the input holds already are copied too, unless this run writes them anew.
/// Either way, nothing that they or the output hold may be lost.
fn plan_carried_archives(tree: &mut Vec<Found>, output: &Path, new: &Archives<'_>) -> Result<()> {
    let written = new.paths();
    for found in tree.iter().filter(|found| found.kind == Kind::Archive) {
        let to = output.join(&found.relative);
        if written.contains(&to) {
            overwrite::check_replaceable(&found.path(), new.entries_of(&to))?;
        } else {
            overwrite::check_copy_loses_nothing(found, &to)?;
        }
    }
    tree.retain(|found| !written.contains(&output.join(&found.relative)));
    Ok(())
}
