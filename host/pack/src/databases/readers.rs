//! Which databases may be packed: those whose every reader will open them through the shim.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kpack_base::input::Input;
use kpack_base::{ErrorKind, Result};
use kpack_binary::shim::{FILE_PREFIX, Shim};
use kpack_binary::{Calls, Linkage};
use kpack_install::databases::Handler;
use kpack_install::note::{NoteKind, Notes};
use kpack_install::readers::{Home, Reader};
use kpack_install::{Found, Install};

use super::converting::{Conversion, Form};
use crate::any_hip::{Obstacles, Shims};
use crate::rewriting::PendingRewrite;
use crate::writer::{Encoder, WriteOptions};

/// What the names of functions start with that open a file, and that the shim has no twin of.
const UNCAUGHT: [&str; 9] = [
    "openat",
    "__openat",
    "freopen",
    "gzopen",
    "_ZNSt13basic_fstreamIcSt11char_traitsIcEEC",
    "_ZNSt13basic_fstreamIcSt11char_traitsIcEE4open",
    "_ZNSt12__basic_fileIcE4open",
    "_ZN4llvm12MemoryBuffer7getFile",
    "_ZN5boost9iostreams",
];
/// It would give a packed file's size. MIOpen asks it only of files that are never packed.
const FILE_SIZE: &str = "filesystem9file_size";
/// Any path will do to see whether there is room for one.
const TRIAL_PATH: &str = "../../../../.kpack/libkpack_hip_00000000.so";

/// The databases of one handler that may be packed, and the libraries that must have the shim.
struct Group<'a> {
    /// Each database's folder, and the files in it that stay.
    databases: BTreeMap<PathBuf, Vec<&'a Found>>,
    readers: Vec<&'a Found>,
}

/// What can be packed in an install.
#[derive(Default)]
pub(crate) struct Survey<'a> {
    groups: Vec<Group<'a>>,
}

/// A reader that gets the shim, and keeps whatever GPU code it has.
pub(crate) struct Attachment {
    /// Its hard links.
    pub names: Vec<Found>,
    pub rewrite: PendingRewrite,
}

impl<'a> Survey<'a> {
    /// Looks at the databases of which some files `stay`, and notes why any cannot be packed.
    pub fn of(
        install: &'a Install,
        shim: &Shim,
        obstacles: &Obstacles,
        stays: impl Fn(&Found) -> bool,
        notes: &mut Notes,
    ) -> Result<Self> {
        let mut by_handler = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
        for file in install.files.iter().filter(|file| file.is_file() && stays(file)) {
            if let Some(Home { handler, folder }) = Home::of(file).filter(|_| install.is_tree) {
                by_handler.entry(handler).or_default().entry(folder).or_default().push(file);
            }
        }
        let mut groups = Vec::new();
        for (handler, mut databases) in by_handler {
            // What is left of a database for other GPUs is not worth a shim.
            databases.retain(|_, files| {
                files.iter().any(|file| file.database.is_some() || file.is_packed_file())
            });
            if databases.is_empty() {
                continue;
            }
            let readers = install.readers(handler);
            let mut obstacle = None;
            for Reader { file, .. } in &readers {
                let reason = obstacle_in(install, file, handler, shim, obstacles)?;
                obstacle = obstacle.or(reason.map(|reason| because(file, &reason)));
            }
            databases.retain(|folder, files| {
                let is_near =
                    |reader: &Reader<'_>| reader.is_main && is_near(reader.file, files[0]);
                let absent =
                    || format!("the tree holds no {} library that reads it", handler.name());
                let reason = obstacle.clone().or((!readers.iter().any(is_near)).then(absent));
                reason.map(|reason| note_unpacked(folder, files, &reason, notes)).is_none()
            });
            let readers = readers.into_iter().map(|reader| reader.file).collect();
            groups.push(Group { databases, readers });
        }
        groups.retain(|group| !group.databases.is_empty());
        Ok(Self { groups })
    }

    /// Leaves the databases that would not save what `cost` gives for each of their readers.
    pub fn keep_what_pays(
        &mut self,
        options: &WriteOptions,
        cost: impl Fn(&Found) -> u64,
        notes: &mut Notes,
    ) {
        let conversion = Conversion { form: Form::Packed(options.clone()), strips: false };
        let encoder = &mut Encoder::default();
        self.groups.retain(|group| {
            let mut files = Vec::from_iter(group.databases.values().flatten());
            let is_packed_already = files.iter().any(|file| file.is_packed_file());
            // Try the tables first: they save the most bytes in the least time.
            files.sort_by_key(|file| (file.has_bundles(), std::cmp::Reverse(file.len)));
            let cost: u64 = group.readers.iter().map(|reader| cost(reader)).sum();
            let mut saved = 0;
            let mut counted = HashSet::new();
            files.retain(|file| file.shared_id.is_none_or(|id| counted.insert(id)));
            let pays = is_packed_already
                || files.iter().any(|file| {
                    let new = conversion.apply(file, encoder).ok().flatten();
                    saved += new.map_or(0, |new| file.len - new.bytes.len() as u64);
                    saved > cost
                });
            for (folder, files) in group.databases.iter().filter(|_| !pays) {
                note_unpacked(folder, files, "that would save less than the shim takes", notes);
            }
            pays
        });
    }

    /// Whether a library must open its files through the shim.
    pub fn is_reader(&self, file: &Found) -> bool {
        self.readers().any(|reader| reader.real == file.real)
    }

    pub fn readers(&self) -> impl Iterator<Item = &'a Found> {
        self.groups.iter().flat_map(|group| group.readers.iter().copied())
    }

    /// Leaves the databases that this library reads, since it turns out not to get the shim.
    pub fn give_up(&mut self, reader: &Found, notes: &mut Notes) {
        let reads =
            |group: &mut Group<'_>| group.readers.iter().any(|member| member.real == reader.real);
        for group in self.groups.extract_if(.., reads) {
            let reason = because(reader, "it is not packed");
            group
                .databases
                .iter()
                .for_each(|(folder, files)| note_unpacked(folder, files, &reason, notes));
        }
    }

    /// Plans to attach the shim to each reader that is not `split` by this run, and does not have
    /// one that serves. `shim_path` gives the way to the shim from the folders of these names.
    pub fn attach(
        &self,
        install: &Install,
        shim: &Shim,
        is_split: impl Fn(&Found) -> bool,
        mut shim_path: impl FnMut(&[&Found]) -> String,
    ) -> Result<Vec<Attachment>> {
        let mut attachments = Vec::new();
        let mut shims = Shims::default();
        let readers = HashMap::<_, _>::from_iter(
            self.readers().map(|reader| (&reader.real, reader.shared_id)),
        );
        let is_reader = |file: &Found| {
            readers.contains_key(&file.real)
                || (file.shared_id.is_some() && readers.values().any(|id| *id == file.shared_id))
        };
        for names in install.with_hard_links(|file| is_reader(file) && !is_split(file)) {
            let input = Input::open(&names[0].path())?;
            let linkage = Linkage::read(&input)?.filter(Linkage::opens_files_through_shim);
            let mut all = names.iter().flat_map(|name| install.links_to(name).chain([*name]));
            if linkage.is_some_and(|linkage| {
                all.all(|name| shims.fault(&name.path(), &linkage).is_none())
            }) {
                continue;
            }
            let rewrite =
                kpack_binary::plan_attach(&input, shim, &shim_path(&names), Calls::AndFiles)?;
            let names = names.into_iter().cloned().collect();
            attachments.push(Attachment { names, rewrite: PendingRewrite::new(&input, rewrite) });
        }
        Ok(attachments)
    }

    /// The form for any file or link of the install.
    pub fn form_of(&self, file: &Found, options: &WriteOptions) -> Form {
        let is_packed =
            |home: Home| self.groups.iter().any(|group| group.databases.contains_key(&home.folder));
        if Home::of(file).is_some_and(is_packed) {
            Form::Packed(options.clone())
        } else {
            Form::Same
        }
    }
}

fn because(reader: &Found, reason: &str) -> String {
    format!("{} reads it, and {reason}", reader.path().display())
}

fn note_unpacked(folder: &Path, files: &[&Found], reason: &str, notes: &mut Notes) {
    if files.iter().any(|file| !file.is_packed_file()) {
        let note = format_args!("this database is not packed, because {reason}");
        notes.about(folder, NoteKind::Unchanged, note);
    }
}

/// Whether a library is in the same prefix as a database's file, such as `lib/../share/miopen`.
fn is_near(library: &Found, file: &Found) -> bool {
    let name = Home::of(file).map(|home| home.handler.name());
    let own = file.real.ancestors().find(|folder| name.is_some_and(|name| folder.ends_with(name)));
    let prefix = own.and_then(|own| own.ancestors().take(3).last());
    prefix.is_some_and(|prefix| library.real.starts_with(prefix))
}

/// Why a reader could not be given packed files, if it could not.
fn obstacle_in(
    install: &Install,
    reader: &Found,
    handler: Handler,
    shim: &Shim,
    obstacles: &Obstacles,
) -> Result<Option<String>> {
    if install.find(&reader.real).is_none() {
        return Ok(Some("it is a link to a file outside the tree".into()));
    }
    let input = Arc::new(Input::open(&reader.path())?);
    let Some(linkage) = Linkage::read(&input).ok().flatten() else {
        return Ok(Some("only a shared library for Linux can have the shim".into()));
    };
    let imports = || linkage.imports().map(|name| name.strip_prefix(FILE_PREFIX).unwrap_or(name));
    let is_uncaught = |name: &&str| {
        UNCAUGHT.iter().any(|start| name.starts_with(start))
            || (handler.is_tensile() && name.contains(FILE_SIZE))
    };
    let is_caught = |name: &str| !name.starts_with("hip") && shim.catches(name);
    let reason = if !shim.catches("open") {
        Some("the shim that is named is too old to serve databases".into())
    } else if let Some(name) = imports().find(is_uncaught) {
        Some(format!("it may do so with {name}, which the shim does not catch"))
    } else if !imports().any(is_caught) {
        Some("it imports no way to open a file that the shim catches".into())
    } else {
        obstacles.reason(reader)
    };
    if reason.is_some() {
        return Ok(reason);
    }
    match kpack_binary::plan_attach(&input, shim, TRIAL_PATH, Calls::AndFiles) {
        Err(error) if error.kind() == ErrorKind::Refused => Ok(Some(error.cause().to_owned())),
        planned => planned.map(|_| None),
    }
}
