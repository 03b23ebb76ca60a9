//! Checking the options, and choosing how to plan for the input's form.

use std::path::Path;

use kpack_base::{Error, ErrorKind, Refusal, Result};
use kpack_install::image::Store;
use kpack_install::targets::Selection;
use kpack_install::{Found, Install, Kind};

use super::images;
use super::options::{SlimOptions, SlimReport};
use super::plan::{Scope, plan_install};
use crate::change::{Plan, check_apart};
use crate::writer::WriteOptions;

/// Does all that [`prune`](super::prune()) does, and rewrites each fat binary, static library,
/// object file and loose bundle to hold only what the GPUs in `keep` can load.
///
/// ```
/// use kpack_host::ops::{Reach, Selection, SlimOptions, slim};
///
/// # let library = concat!(env!("CARGO_MANIFEST_DIR"), "/../../test_assets/hip/libfat.so");
/// # let out = tempfile::tempdir()?;
/// let mut options = SlimOptions::default();
/// options.output = Some(out.path().to_owned());
/// let report = slim(library.as_ref(), &Selection::parse(&["gfx1100"], Reach::Loadable)?, &options)?;
/// assert!(report.bytes_after < report.bytes_before);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn slim(path: &Path, keep: &Selection, options: &SlimOptions) -> Result<SlimReport> {
    plan_slim(path, keep, options)?.run()
}

/// Plans to [`slim`]. It reads no code yet, so a file that turns out not to shrink is among its
/// changes, and stays as it is.
pub fn plan_slim(path: &Path, keep: &Selection, options: &SlimOptions) -> Result<Plan<SlimReport>> {
    if (keep.targets().is_empty() && !keep.is_all())
        || options.compress.is_some_and(|version| !matches!(version, 2 | 3))
    {
        return Err(Error::new(
            ErrorKind::InvalidArgument,
            "name the GPUs to keep, and 2 or 3 as the version to compress to",
        ));
    }
    let options = &options.spelled_out();
    if !options.pack && options.write != WriteOptions::default() {
        return Err(Error::new(
            ErrorKind::InvalidArgument,
            "--compression and --level need --pack",
        ));
    }
    if let Some(folder) = &options.debug_dir {
        if !(options.pack && options.strip_debug) {
            let cause = "--debug-dir needs --pack and --strip-debug";
            return Err(Error::new(ErrorKind::InvalidArgument, cause));
        }
        check_apart(path, folder)?;
    }
    plan(path, keep, options, Scope::Everything)
}

pub(super) fn plan(
    path: &Path,
    keep: &Selection,
    options: &SlimOptions,
    scope: Scope,
) -> Result<Plan<SlimReport>> {
    if let Some(store) = Store::open(path, &options.progress)? {
        return images::plan(store, keep, options, scope);
    }
    let install = Install::open(path, options.threads, &options.progress)?;
    if let [Found { kind: Kind::Unexamined(what), .. }] = install.files[..]
        && !install.is_tree
    {
        return Err(Refusal::NothingToDo
            .because(format!("it cannot be slimmed: it is {what}"))
            .in_file(path));
    }
    Ok(plan_install(Some(path), install, keep, options, scope)?.1)
}
