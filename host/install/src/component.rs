//! Grouping files into what runs or fails together.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::databases::Handler;
use crate::found::{Found, Kind};
use crate::install::Install;
use crate::names::ARCHIVE_FOLDER;

/// A library with its bundles or archives and its kernel database, or GPU code that has no library.
#[derive(Debug)]
pub struct Component<'a> {
    /// The library, or else the file or folder of the code.
    pub path: PathBuf,
    /// A GPU needs each of them.
    pub parts: Vec<Part<'a>>,
}

/// Some GPU code that a component needs.
#[derive(Debug)]
pub enum Part<'a> {
    /// The bundles of a binary, a static library or an object file.
    Fat(&'a Found),
    /// The archives of a split binary.
    Split(&'a Found),
    /// Files among which a library or program picks by name.
    Files(Files<'a>),
}

/// Files of which a GPU needs some.
#[derive(Debug)]
pub struct Files<'a> {
    /// What they are.
    pub collection: Collection,
    /// Their folder, or the only one of them.
    pub path: PathBuf,
    /// Each file and link.
    pub files: Vec<&'a Found>,
}

/// What some [`Files`] are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Collection {
    /// A kernel database.
    Database(Handler),
    /// Loose bundles and code objects.
    Loose,
    /// The archives of an install that has no binary, such as a device package.
    Archives,
}

impl Part<'_> {
    /// Its file or folder.
    pub fn path(&self) -> PathBuf {
        match self {
            Self::Fat(file) | Self::Split(file) => file.path(),
            Self::Files(files) => files.path.clone(),
        }
    }
}

impl Collection {
    /// What messages call its files.
    pub fn name(self) -> &'static str {
        match self {
            Self::Database(handler) => handler.name(),
            Self::Loose | Self::Archives => "GPU code",
        }
    }
}

impl Install {
    /// Its components. The libraries come first, in the order of their files.
    pub fn components(&self) -> Vec<Component<'_>> {
        let mut components = Vec::new();
        let mut collections = BTreeMap::<_, Vec<_>>::new();
        let mut archives = Vec::new();
        for file in &self.files {
            if let Some(database) = &file.database
                && (file.is_file() || self.end_of(file).is_some())
            {
                let key = (Collection::Database(database.handler), database.folder.clone());
                collections.entry(key).or_default().push(file);
            }
        }
        for file in self.with_outside().filter(|file| file.database.is_none()) {
            let mut add =
                |part| components.push(Component { path: file.path(), parts: vec![part] });
            match file.kind {
                Kind::Fat | Kind::Object | Kind::StaticLibrary => add(Part::Fat(file)),
                Kind::Split => add(Part::Split(file)),
                Kind::Bundle | Kind::CodeObject => {
                    collections
                        .entry((Collection::Loose, loose_folder(file)))
                        .or_default()
                        .push(file);
                }
                Kind::Archive => archives.push(file),
                _ => {}
            }
        }
        // Beside binaries, archives that none of them uses decide nothing.
        if components.is_empty() && !archives.is_empty() {
            collections.insert((Collection::Archives, self.path.clone()), archives);
        }
        for ((collection, folder), files) in collections {
            let (path, owner) = match (collection, &files[..]) {
                (Collection::Database(handler), _) => {
                    (folder.clone(), self.nearest_reader(handler, &folder).map(Found::path))
                }
                (Collection::Loose, [only]) => (only.path(), None),
                _ => (folder, None),
            };
            let part = Part::Files(Files { collection, path: path.clone(), files });
            let library = owner
                .as_ref()
                .and_then(|owner| components.iter_mut().find(|component| component.path == *owner));
            match library {
                Some(library) => library.parts.push(part),
                None => {
                    components.push(Component { path: owner.unwrap_or(path), parts: vec![part] })
                }
            }
        }
        components
    }

    /// The file of the tree that an archive in a `.kpack` folder holds code for under this name.
    pub fn binary_named_by(&self, archive: &Path, kernel_name: &str) -> Option<&Found> {
        let folder = archive.parent().filter(|folder| folder.ends_with(ARCHIVE_FOLDER))?;
        self.find(&folder.with_file_name(kernel_name))
    }
}

/// The folder of a loose file, or the one above folders that are named after GPUs.
fn loose_folder(file: &Found) -> PathBuf {
    let is_for_one_gpu = |folder: &&Path| {
        folder.file_name().is_some_and(|name| name.to_string_lossy().contains("gfx"))
    };
    let topmost = file.relative.ancestors().skip(1).filter(is_for_one_gpu).last();
    let path = file.root.join(topmost.unwrap_or(&file.relative));
    path.parent().unwrap_or(&path).to_owned()
}
