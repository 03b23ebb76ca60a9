//! Grouping files into what runs or fails together.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::databases::Handler;
use crate::found::{Found, Kind};
use crate::install::Install;
use crate::names::ARCHIVE_FOLDER;
use crate::targets::TargetId;

/// A library with its bundles or archives and its kernel database, or GPU code that has no library.
#[derive(Debug)]
pub struct Component<'a> {
    /// The library, or else the file or folder of the code.
    pub path: PathBuf,
    /// Its library or program, if it has one.
    pub library: Option<&'a Found>,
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

impl Component<'_> {
    /// The family that it is a copy for, as in Fedora's `lib64/rocm/gfx11`.
    pub fn family(&self) -> Option<TargetId> {
        let folders = Vec::from_iter(self.library?.real.iter().filter_map(|name| name.to_str()));
        let label = folders.windows(2).find(|pair| pair[0] == "rocm" && pair[1].starts_with("gfx"));
        label.map(|pair| TargetId::of_label(pair[1]))
    }

    /// Whether it is hipSPARSELt, which is made for few GPUs, and which its users do without.
    pub fn is_optional(&self) -> bool {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        let own = Collection::Database(Handler::Hipsparselt);
        Handler::Hipsparselt.version_in(&name).is_some()
            || self.parts.iter().any(|part| matches!(part, Part::Files(it) if it.collection == own))
    }
}

impl Files<'_> {
    /// Whether they are a database that the walk did not come by, and that is read by its folder.
    pub fn is_elsewhere(&self) -> bool {
        self.files.is_empty() && !kpack_base::rocm::children(&self.path, "").is_empty()
    }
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
            let library = matches!(file.kind, Kind::Fat | Kind::Split).then_some(file);
            let mut add =
                |part| components.push(Component { path: file.path(), library, parts: vec![part] });
            match file.kind {
                Kind::Fat | Kind::Object | Kind::StaticLibrary => add(Part::Fat(file)),
                Kind::Split => add(Part::Split(file)),
                // Only some calls need such a file, and the verdict on its database tells which.
                Kind::Bundle | Kind::CodeObject if file.shared_in().is_some() => {}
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
        // Archives are a component of their own only in a tree with no binaries.
        if components.is_empty() && !archives.is_empty() {
            collections.insert((Collection::Archives, self.path.clone()), archives);
        }
        let mut parts = Vec::new();
        for ((collection, folder), files) in collections {
            let (path, library) = match (collection, &files[..]) {
                (Collection::Database(handler), _) => {
                    (folder.clone(), self.nearest_reader(handler, &folder))
                }
                (Collection::Loose, [only]) => (only.path(), None),
                _ => (folder, None),
            };
            parts.push((library, Files { collection, path, files }));
        }
        for handler in Handler::all().filter(|handler| handler.is_tensile()) {
            let collection = Collection::Database(handler);
            let own = parts.iter().filter(|(_, files)| files.collection == collection);
            let own = Vec::from_iter(own.map(|(_, files)| files.path.clone()));
            for (library, path) in self.libraries_without_database(handler, &own) {
                parts.push((Some(library), Files { collection, path, files: Vec::new() }));
            }
        }
        for (library, files) in parts {
            let path = library.map_or_else(|| files.path.clone(), Found::path);
            match components
                .iter_mut()
                .find(|component| library.is_some() && component.path == path)
            {
                Some(component) => component.parts.push(Part::Files(files)),
                None => {
                    components.push(Component { path, library, parts: vec![Part::Files(files)] })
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
