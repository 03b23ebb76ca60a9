//! Whether packed database files are whole, and their libraries will open them through the shim.

use std::collections::BTreeMap;

use kpack_base::input::Input;
use kpack_base::{Result, parallel};
use kpack_binary::Linkage;
use kpack_install::Install;
use kpack_install::examiner::Examiner;
use kpack_install::note::NoteKind;
use kpack_install::reach::Scope;
use kpack_install::readers::Home;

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
    let unread = packed.clone().filter(|file| !examiner.has_read(file));
    parallel::map_in_order(
        threads,
        unread.map(|file| Ok((file, file.decoded_len()))),
        |(), file| (file, file.decode().err()),
        |(file, error)| error.map_or(Ok(()), |error| report.damaged(&file.path(), error)),
    )?;
    let homes =
        BTreeMap::from_iter(packed.filter_map(Home::of).map(|home| (home.handler, home.folder)));
    let mut shims = Shims::default();
    for (handler, folder) in homes {
        let readers = install.readers(handler);
        if readers.is_empty() {
            let note = "it is packed, so its library needs the shim; that library is not here, and was not examined";
            report.notes.about(&folder, NoteKind::NotExamined, note);
        }
        for library in readers.into_iter().map(|reader| reader.file).filter(|it| scope.has(it)) {
            let path = &library.path();
            let linkage = Input::open(path).and_then(|input| Linkage::read(&input)).ok().flatten();
            let again = "run `kpack slim --pack` on the tree again";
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
                .filter(|it| it.path == *path)
                .for_each(|it| it.loads_on.clear());
            report.problems.push(problem);
        }
    }
    Ok(())
}
