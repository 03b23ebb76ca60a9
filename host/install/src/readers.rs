//! The libraries that read a kernel database.

use std::path::{Path, PathBuf};

use kpack_base::input::Input;
use kpack_base::paths::real_path;
use kpack_base::rocm::children;
use kpack_binary::Linkage;

use crate::databases::Handler;
use crate::found::{Found, Kind};
use crate::install::Install;

/// The database of a file that can be packed.
#[derive(Clone, Debug)]
pub struct Home {
    /// The kind of database.
    pub handler: Handler,
    /// Its folder.
    pub folder: PathBuf,
}

impl Home {
    /// `None` unless a library opens the file or link as a whole, in a way that the shim can serve.
    /// The tables that all GPUs share count too, though they are no GPU's database files.
    pub fn of(file: &Found) -> Option<Self> {
        let name = file.relative.file_name()?.to_str()?;
        let ends_in = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
        let Some(database) = &file.database else {
            let (handler, folder) = file.shared_in().filter(|_| ends_in(&[".dat"]))?;
            return Some(Self { handler, folder });
        };
        let is_packable = match database.handler {
            Handler::Miopen => ends_in(&[".fdb.txt", ".db.txt"]),
            handler => handler.is_tensile() && ends_in(&[".co", ".hsaco", ".dat"]),
        };
        is_packable.then(|| Self { handler: database.handler, folder: database.folder.clone() })
    }
}

/// A library that reads the databases of some handler.
#[derive(Debug)]
pub struct Reader<'a> {
    /// Its file. For one outside the install, that has the name of a link to it.
    pub file: &'a Found,
    /// Whether it is the handler's own library, and not another that holds or serves that.
    pub is_main: bool,
}

impl Handler {
    /// What follows `.so`, `.dll` or `.a` in a name of its library, which a wheel may have lengthened.
    pub(crate) fn version_in(self, name: &str) -> Option<&str> {
        let rest = name.strip_prefix("lib").unwrap_or(name).strip_prefix(self.library()?)?;
        let rest = rest
            .strip_prefix('-')
            .map_or(rest, |hash| hash.trim_start_matches(|c: char| c.is_ascii_hexdigit()));
        let numbers = [".so", ".dll", ".a"].into_iter().find_map(|end| rest.strip_prefix(end))?;
        numbers.chars().all(|c| c == '.' || c.is_ascii_digit()).then_some(numbers)
    }

    /// Whether a file's name suggests a library that opens its databases.
    pub(crate) fn may_be_read_by(self, file: &Found) -> bool {
        let name = file.relative.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let stem = self.signature().and(self.library()).map(str::to_lowercase);
        let is_tensile = self.is_tensile() && name.starts_with("libtensile");
        file.is_named_as_library()
            && !name.ends_with(".debug")
            && (is_tensile || stem.is_some_and(|stem| name.contains(&stem)))
    }

    /// A function that only its library defines.
    fn signature(self) -> Option<&'static str> {
        match self {
            Self::Rocblas => Some("rocblas_create_handle"),
            Self::Hipblaslt => Some("hipblasLtCreate"),
            Self::Hipsparselt => Some("hipsparseLtInit"),
            Self::Miopen => Some("miopenCreate"),
            _ => None,
        }
    }
}

impl Install {
    /// Every library that may read a handler's databases, under whatever name. A variable can point
    /// any of them at any such database.
    pub fn readers(&self, handler: Handler) -> Vec<Reader<'_>> {
        let name_of = |file: &Found| {
            file.relative.file_name().unwrap_or_default().to_string_lossy().into_owned()
        };
        if handler.signature().is_none() {
            return Vec::new();
        }
        let reader = |file| {
            let mut names = [file].into_iter().chain(self.links_to(file)).map(name_of);
            if names.any(|name| handler.version_in(&name).is_some()) {
                return Some(Reader { file, is_main: true });
            }
            let name = name_of(file).to_lowercase();
            let is_tensile = handler.is_tensile() && name.starts_with("libtensile");
            if !handler.may_be_read_by(file) && !matches!(file.kind, Kind::Fat | Kind::Split) {
                return None;
            }
            let linkage = Linkage::read(&Input::open(&file.path()).ok()?).ok()??;
            let is_main = linkage.soname().is_some_and(|name| handler.version_in(name).is_some());
            let holds_it = || linkage.exports().any(|name| Some(name) == handler.signature());
            (is_main || is_tensile || holds_it()).then_some(Reader { file, is_main })
        };
        self.with_outside().filter(|file| file.is_file()).filter_map(reader).collect()
    }

    /// Each library that loads Tensile's code, and would find none of these databases, with the
    /// folder that it looks in. That may be there all the same: behind a link, or beside one file.
    pub(crate) fn libraries_without_database(
        &self,
        handler: Handler,
        databases: &[PathBuf],
    ) -> Vec<(&Found, PathBuf)> {
        let folder_of = |library: &Found| {
            let name = library.relative.file_name()?.to_str().filter(|_| library.is_file())?;
            let major = handler.version_in(name)?.split('.').nth(1).unwrap_or_default();
            let names = self.links_to(library).chain([library]);
            let folders = names.flat_map(|name| name.real.ancestors().skip(1).take(2));
            let homes =
                folders.flat_map(|folder| [folder.join(handler.name()), folder.join("library")]);
            let homes = Vec::from_iter(homes.filter_map(|home| self.follow(&home)));
            let is_found =
                |folder: &PathBuf| homes.iter().any(|home| real_path(folder).starts_with(home));
            let linkage = || Linkage::read(&Input::open(&library.path()).ok()?).ok()?;
            if databases.iter().any(is_found)
                || !linkage()?.imports().any(|name| name.contains("hipModuleLoad"))
            {
                return None;
            }
            let versions = homes
                .iter()
                .flat_map(|home| children(home, major).into_iter().chain([home.clone()]));
            let mut present = versions.filter_map(|home| self.follow(&home.join("library")));
            let usual = || {
                self.is_tree.then(|| library.path().with_file_name(handler.name()).join("library"))
            };
            present.find(|folder| !children(folder, "").is_empty()).or_else(usual)
        };
        self.files.iter().filter_map(|library| Some((library, folder_of(library)?))).collect()
    }

    /// The library of a database's name that is nearest to its folder. Of several versions that lie
    /// side by side, each reads the folder that has its major number.
    pub(crate) fn nearest_reader(&self, handler: Handler, folder: &Path) -> Option<&Found> {
        let version =
            folder.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
        let major = version.split('.').next();
        let libraries = self.with_outside().filter(|file| file.is_file()).filter_map(|file| {
            let numbers = handler.version_in(file.relative.file_name()?.to_str()?)?;
            let path = file.path();
            let shared = path.iter().zip(folder).take_while(|(own, other)| own == other).count();
            let is_shared = !file.has_extension("a");
            Some(((shared, is_shared, numbers.split('.').nth(1) == major, path), file))
        });
        libraries.max_by(|a, b| a.0.cmp(&b.0)).map(|(_, file)| file)
    }
}
