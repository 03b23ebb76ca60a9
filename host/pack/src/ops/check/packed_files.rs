//! Whether packed database files are whole, and their libraries will open them through the shim.

use std::collections::BTreeMap;
use std::path::PathBuf;

use kpack_base::input::Input;
use kpack_base::{Progress, Result, parallel};
use kpack_binary::Linkage;
use kpack_install::component::{Collection, Files, Part};
use kpack_install::databases::Handler;
use kpack_install::examiner::Examiner;
use kpack_install::note::NoteKind;
use kpack_install::reach::Scope;
use kpack_install::readers::Home;
use kpack_install::{Found, Install};

use super::report::{Cause, CheckReport, Problem};
use crate::any_hip::Shims;

pub(super) fn check(
    install: &Install,
    scope: &Scope,
    examiner: &Examiner<'_>,
    threads: usize,
    report: &mut CheckReport,
) -> Result<()> {
    let packed = install.files.iter().filter(|file| file.is_packed_file() && scope.has(file));
    let unread = packed.filter(|file| !examiner.has_read(file));
    parallel::map_in_order(
        threads,
        unread.map(|file| Ok((file, file.decoded_len()))),
        |(), file| (file, file.decode().err()),
        |(file, error)| error.map_or(Ok(()), |error| report.damaged(&file.path(), error)),
    )?;
    check_readers(install, scope, report);
    Ok(())
}

/// The folder of a packed database of each kind that the install's libraries would open.
fn packed_databases(install: &Install, scope: &Scope) -> BTreeMap<Handler, PathBuf> {
    let named = Handler::all()
        .filter_map(|handler| Some((handler, install.variable(handler.path_variable()?)?.into())));
    let parts = install.components().into_iter().flat_map(|component| component.parts);
    let elsewhere = parts.filter_map(|part| match part {
        Part::Files(files @ Files { collection: Collection::Database(handler), .. })
            if files.is_elsewhere() =>
        {
            Some((handler, files.path))
        }
        _ => None,
    });
    let is_packed = |(_, folder): &(_, PathBuf)| {
        let other = Install::as_it_lies(folder, 0, &Progress::default());
        other.is_ok_and(|other| other.files.iter().any(Found::is_packed_file))
    };
    let own = install.files.iter().filter(|file| file.is_packed_file() && scope.has(file));
    let own = own.filter_map(Home::of).map(|home| (home.handler, home.folder));
    own.chain(elsewhere.chain(named).filter(is_packed)).collect()
}

pub(super) fn check_readers(install: &Install, scope: &Scope, report: &mut CheckReport) {
    let mut shims = Shims::default();
    for (handler, folder) in packed_databases(install, scope) {
        let readers = install.readers(handler);
        if readers.is_empty() {
            let note = "it is packed, so its library needs the shim; that library is not here, and was not examined";
            report.notes.about(&folder, NoteKind::NotExamined, note);
        }
        for library in
            readers.into_iter().map(|reader| reader.file).filter(|library| scope.has(library))
        {
            let path = &library.path();
            let linkage = Input::open(path).and_then(|input| Linkage::read(&input)).ok().flatten();
            let again = "run `kpack slim --pack --target all --yes` on the tree";
            let problem = match linkage.filter(Linkage::opens_files_through_shim) {
                None => Problem::new(
                    path,
                    Cause::PackedDatabase,
                    format!("it cannot read {}, which is packed", folder.display()),
                    format!(
                        "the library was installed again after packing; {again}, or install the database's package again too"
                    ),
                ),
                // A split binary's shim has been looked at already.
                Some(_) if library.kind == kpack_install::Kind::Split => continue,
                Some(linkage) => {
                    let mut names = [library].into_iter().chain(install.links_to(library));
                    let Some(fault) = names.find_map(|name| shims.fault(&name.path(), &linkage))
                    else {
                        continue;
                    };
                    let hint = format!(
                        "a copy skipped the hidden .kpack folder, or the shim is damaged; {again}"
                    );
                    Problem::new(
                        path,
                        Cause::MissingShim,
                        format!("it does not start: {fault}"),
                        hint,
                    )
                }
            };
            report
                .binaries
                .iter_mut()
                .filter(|binary| binary.path == *path)
                .for_each(|binary| binary.loads_on.clear());
            report.problems.push(problem);
        }
    }
}
