//! Whether the libraries that a component needs are there, and its HIP can read its code.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kpack_base::input::Input;
use kpack_binary::Linkage;
use kpack_binary::bundle::Bundle;
use kpack_install::component::Component;
use kpack_install::linking::{Lack, Libraries, Unmet};
use kpack_install::note::NoteKind;
use kpack_install::reach::Scope;
use kpack_install::{Found, HipRuntime, Install, Kind};

use super::cures::Packages;
use super::report::{Cause, CheckReport, Problem};

/// Where an ELF header has the version of its ABI, which for a code object is its own less 2.
const ABI_VERSION: usize = 8;

pub(super) fn check(
    install: &Install,
    libraries: &Libraries<'_>,
    scope: &Scope,
    components: &[Component<'_>],
    packages: &Packages<'_>,
    report: &mut CheckReport,
) {
    let own_hip = install.own_hip();
    let mut runtimes = HashMap::new();
    let mut from_system = BTreeSet::new();
    let of_components = components
        .iter()
        .filter_map(|component| Some((&component.library?.real, component.library)));
    let programs =
        scope.programs.iter().filter(|real| !of_components.clone().any(|start| start.0 == *real));
    for (real, library) in of_components.clone().chain(programs.map(|real| (real, None))) {
        let path = &library.map_or_else(|| shown(install, real), Found::path);
        let closure = libraries.closure(real, false);
        // The program that opens a plugin, or a variable, may bring what that needs.
        let is_plugin = library.is_some_and(|library| !libraries.is_on_search_path(library))
            && !scope.programs.contains(real);
        for unmet in &closure.unmet {
            let problem = problem_of(install, path, real, unmet, own_hip.as_ref(), packages);
            if is_plugin && matches!(unmet.lack, Lack::OffThePath(_)) {
                report.notes.about(path, NoteKind::NotExamined, problem.message);
            } else {
                report.problems.push(problem);
            }
        }
        from_system.extend(closure.from_system);
        let hip = closure.files.iter().find(|file| HipRuntime::is_named(file));
        let hip = hip.and_then(|path| {
            runtimes.entry(path.clone()).or_insert_with(|| HipRuntime::read(path).ok()).as_ref()
        });
        let hip = hip.or(own_hip.as_ref().filter(|_| closure.unmet.is_empty()));
        if let Some((library, hip)) = library.zip(hip) {
            report.problems.extend(unreadable_code(install, library, hip));
        }
    }
    report.system_libraries = from_system.into_iter().collect();
}

fn shown(install: &Install, real: &Path) -> PathBuf {
    let file = real
        .ancestors()
        .find_map(|above| Some((install.find(above)?, real.strip_prefix(above).ok()?)));
    file.map_or_else(|| real.to_owned(), |(file, rest)| file.path().iter().chain(rest).collect())
}

fn problem_of(
    install: &Install,
    path: &Path,
    real: &Path,
    Unmet { name, needed_by, lack }: &Unmet,
    own_hip: Option<&HipRuntime>,
    packages: &Packages<'_>,
) -> Problem {
    let asker = match needed_by.file_name().filter(|_| needed_by != real) {
        Some(other) => format!("it needs {}, which", other.display()),
        None => "it".to_owned(),
    };
    let (cause, fault, hint) = match lack {
        Lack::Missing => {
            let hint = format!(
                "this tree is a system's root, so it must hold every library; install the package that has {name}"
            );
            (Cause::MissingLibrary, "that is not in the tree".to_owned(), hint)
        }
        Lack::OffThePath(file) => {
            let folder = shown(install, file.parent().unwrap_or(file));
            let fault = format!(
                "that is only in {}, where the dynamic linker does not look",
                folder.display()
            );
            (Cause::MissingLibrary, fault, format!("add {} to LD_LIBRARY_PATH", folder.display()))
        }
        Lack::Damaged(file) => {
            let fault =
                format!("{} is damaged, or is another library", shown(install, file).display());
            (Cause::MissingLibrary, fault, packages.reinstall(std::slice::from_ref(file)))
        }
        Lack::OtherHip => {
            let own = own_hip.map(|hip| hip.version_text()).unwrap_or_default();
            let hint = format!(
                "install the HIP that has {name}, or a build of this library for HIP {own}"
            );
            (Cause::WrongHip, format!("the tree's own HIP is {own}"), hint)
        }
    };
    Problem::new(path, cause, format!("{asker} needs {name}, and {fault}"), hint)
}

fn unreadable_code(install: &Install, library: &Found, hip: &HipRuntime) -> Option<Problem> {
    let path = &library.path();
    let input = Arc::new(Input::open(path).ok()?);
    let linkage = Linkage::read(&input).ok()??;
    let calls_hip = linkage.imports().any(|name| name == "__hipRegisterFatBinary");
    if library.kind == Kind::Split && calls_hip && !hip.reads_archives {
        let message = format!("it needs a HIP with kpack support, and {hip} has none");
        return Some(Problem::new(
            path,
            Cause::WrongHip,
            message,
            "run `kpack relink --any-hip` on the tree",
        ));
    }
    let bundles = if library.kind == Kind::Fat { library.bundles().ok()? } else { &[] };
    let compressions = BTreeSet::from_iter(bundles.iter().map(Bundle::compression_version));
    if let Some(message) =
        compressions.into_iter().find_map(|version| hip.cannot_read(version, None))
    {
        let hint = "install a newer HIP, or run `kpack slim --pack --target all --yes`, whose result any HIP reads";
        return Some(Problem::new(path, Cause::WrongHip, message, hint));
    }
    // One compiler made all of a library's code, so the first object's version holds for all.
    let first = || match library.kind {
        Kind::Fat => bundles
            .iter()
            .find_map(|bundle| bundle.reader(&input).read(bundle.code().next()?.1).ok()),
        _ => {
            let binary = install.packed(library).ok()?;
            let archive = install.open_archive(binary.archives.first()?).ok()?;
            let entry = archive
                .index()
                .entries()
                .find(|entry| entry.key.starts_with(&binary.kernel_name))?;
            archive.fetch(entry.key, entry.target).ok()
        }
    };
    let object = (!hip.reads_every_code_object())
        .then(first)?
        .filter(|object| object.starts_with(b"\x7fELF"))?;
    let message = hip.cannot_read(None, Some(object.get(ABI_VERSION)?.saturating_add(2)))?;
    Some(Problem::new(
        path,
        Cause::WrongHip,
        message,
        "install a newer HIP, or a build of this library for that one",
    ))
}
