//! Whether binaries suit the HIP that they will meet, and have the shim if they need it.

use std::cell::LazyCell;
use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

use kpack_base::input::Input;
use kpack_binary::Linkage;
use kpack_binary::bundle::Bundle;
use kpack_binary::shim::is_from_shim;
use kpack_core::archive::Scheme;
use kpack_install::note::NoteKind;
use kpack_install::reach::Scope;
use kpack_install::{HipRuntime, Install, Kind};

use super::report::{Cause, CheckReport, Problem};
use crate::any_hip::{Obstacles, Shims};

/// A file that cannot be read is in the report already.
pub(super) fn check(
    install: &Install,
    scope: &Scope,
    archives: &BTreeSet<PathBuf>,
    report: &mut CheckReport,
) {
    let files = || install.with_outside().filter(|file| scope.has(file));
    let split = Vec::from_iter(files().filter(|file| file.kind == Kind::Split));
    let mut shims = Shims::default();
    let obstacles = LazyCell::new(|| Obstacles::of_privileges(install));
    let mut never_start = HashSet::new();
    let mut without_shim = Vec::new();
    let mut with_shim = 0;
    for file in &split {
        let binary = file.path();
        let Ok(Some(linkage)) = Input::open(&binary).and_then(|input| Linkage::read(&input)) else {
            continue;
        };
        if linkage.imports().any(is_from_shim) {
            with_shim += 1;
            // The dynamic linker starts from the folder of the name that it was given, even a link's.
            let mut names = [*file].into_iter().chain(install.links_to(file));
            let problem = names.find_map(|name| shims.fault(&name.path(), &linkage)).map(|fault| {
                let hint = "a copy skipped the hidden .kpack folder, the binary was moved, or the shim is damaged; `kpack relink --any-hip` writes the shim again";
                Problem::new(&binary, Cause::MissingShim, format!("it does not start: {fault}"), hint)
            });
            let refused = || {
                let cause = format!("it does not start: {}", obstacles.reason(file)?);
                let hint =
                    "the privileges were given after packing; `kpack join` makes it fat again";
                Some(Problem::new(&binary, Cause::MissingShim, cause, hint))
            };
            if let Some(problem) = problem.or_else(refused) {
                report.problems.push(problem);
                never_start.insert(binary);
            }
        } else if linkage.imports().any(|name| name == "__hipRegisterFatBinary") {
            without_shim.push(binary);
        }
    }
    for binary in report.binaries.iter_mut().filter(|binary| never_start.contains(&binary.path)) {
        binary.loads_on.clear();
    }
    if with_shim == 0 || with_shim < split.len() {
        note_own_schemes(install, archives, report);
    }
    // What the tree's own HIP cannot read is a problem. The installed one may not be the one that is meant.
    let Some(runtime) = install.hip().filter(|_| install.own_hip().is_none()) else { return };
    if let Some(first) = without_shim.first().filter(|_| !runtime.reads_archives) {
        let others = match without_shim.len() {
            1 => String::new(),
            2 => ", like one more split binary,".into(),
            count => format!(", like {} more split binaries,", count - 1),
        };
        let note = format!(
            "it{others} needs a HIP with kpack support, and {runtime} has none; split with --any-hip, or run `kpack relink --any-hip`"
        );
        report.notes.about(first, NoteKind::Compatibility, note);
    }
    for binary in files()
        .filter(|file| file.has_bundles() && file.kind != Kind::Bundle && file.database.is_none())
    {
        let newest =
            binary.bundles().into_iter().flatten().filter_map(Bundle::compression_version).max();
        let unread = newest.filter(|version| !runtime.compressed_bundles().contains(version));
        if let Some(first) = unread.and_then(HipRuntime::first_to_read) {
            let note =
                format!("its compressed bundles need HIP {first} or later, and {runtime} is older");
            report.notes.about(&binary.path(), NoteKind::Compatibility, note);
        }
    }
}

/// Without the shim, an archive is read by whichever loader HIP was linked with.
fn note_own_schemes(install: &Install, archives: &BTreeSet<PathBuf>, report: &mut CheckReport) {
    let schemes = archives
        .iter()
        .filter_map(|path| Some((path, install.archive(path).ok()?.catalog.index.scheme())));
    let mut unread = schemes.filter(|(_, scheme)| !matches!(scheme, Scheme::None | Scheme::Zstd));
    let Some((first, scheme)) = unread.next() else { return };
    let others = match unread.count() {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    let note = format_args!(
        "AMD's loader cannot read the compression {} of this archive{others}; attach the shim with --any-hip, give HIP kpack's library, or run `kpack update --compression zstd`",
        scheme.name()
    );
    report.notes.about(first, NoteKind::Compatibility, note);
}
