//! What one walk of a folder, a file, a wheel or an image found.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use kpack_base::paths::real_path;
use kpack_base::topology::processor_of_version;
use kpack_base::{Error, Progress, Result};
use kpack_load::{Archive, Loader, LoaderOptions};

use crate::archives::{ArchiveContents, Listings};
use crate::databases::DatabaseFile;
use crate::found::{Found, Kind};
use crate::hip_runtime::HipRuntime;
use crate::image::{self, Store};
use crate::links::{Resolver, Route};
use crate::machine::OVERRIDE_VARIABLE;
use crate::note::{NoteKind, Notes};
use crate::packed::Packed;
use crate::source::Source;
use crate::targets::TargetId;
use crate::walk::walk;
use crate::wheel::unpacked::Unpacked;

/// The files of a folder, wheel or image, or one file, each with its kind. Every operation starts here.
///
/// GPU code is read only when it is asked for. A wheel or image is unpacked, so the paths of its
/// files are temporary ones: [`Install::name_of`] gives those to show.
#[derive(Debug)]
pub struct Install {
    /// The folder or file that is read.
    pub path: PathBuf,
    /// Everything in it, in sorted order.
    pub files: Vec<Found>,
    /// The files outside that its links lead to, each under the name of the first such link.
    pub outside: Vec<Found>,
    /// The hidden files and folders of a run that is unfinished. They are not among `files`.
    pub leftovers: Vec<PathBuf>,
    /// Whether it is a tree, and not one file.
    pub is_tree: bool,
    /// How this process's loader would search for archives.
    pub loader_options: LoaderOptions,
    pub(crate) loader: Loader,
    source: Option<Source>,
    /// Positions in `files`, by real path.
    positions: HashMap<PathBuf, usize>,
    /// By the position of each link that leads somewhere.
    routes: HashMap<usize, Route>,
    /// The positions of the links, by the real path at which they end.
    links_by_end: HashMap<PathBuf, Vec<usize>>,
    /// By the real path of each split binary.
    packed: HashMap<PathBuf, OnceLock<Result<Packed>>>,
    archives: Mutex<HashMap<PathBuf, Result<Arc<ArchiveContents>>>>,
    listings: Mutex<Listings>,
}

impl Install {
    /// Opens an install to tell what it holds. It looks inside a wheel or image that is named, behind
    /// links that lead outside, and for GPU code in forms that kpack does not read.
    pub fn open(path: &Path, threads: usize, progress: &Progress) -> Result<Self> {
        Self::read(path, Source::of(path, progress)?, true, threads, progress)
    }

    /// Opens one image of a store, as a container would see it.
    pub fn of_image(
        store: &Arc<Store>,
        position: usize,
        threads: usize,
        progress: &Progress,
    ) -> Result<Self> {
        let source = Source::of_image(store, position, progress)?;
        Self::read(&store.path, Some(source), true, threads, progress)
    }

    /// Opens a host wheel and its device wheels as one install, as an installer lays them out.
    pub fn of_wheels(
        host: &Path,
        devices: &[&Path],
        threads: usize,
        progress: &Progress,
    ) -> Result<Self> {
        Self::read(
            host,
            Some(Source::Wheel(Unpacked::installed(host, devices, progress)?)),
            true,
            threads,
            progress,
        )
    }

    /// Opens a tree that is to be copied or changed as it lies. Only headers are read.
    pub fn as_it_lies(path: &Path, threads: usize, progress: &Progress) -> Result<Self> {
        Self::read(path, None, false, threads, progress)
    }

    /// Has its binaries find only the archives that their markers lead to. What may be deleted must
    /// not depend on this process's `ROCM_KPACK_PATH`. Call it before anything else.
    #[must_use]
    pub fn ignoring_variables(mut self) -> Self {
        self.loader_options = LoaderOptions::default();
        self.loader = Loader::new(LoaderOptions::default());
        self
    }

    fn read(
        path: &Path,
        source: Option<Source>,
        is_thorough: bool,
        threads: usize,
        progress: &Progress,
    ) -> Result<Self> {
        let path = source.as_ref().map_or(path, Source::root).to_owned();
        let mut leftovers = Vec::new();
        let mut files = walk(&path, is_thorough, threads, progress, &mut leftovers)?;
        let mut loader_options = LoaderOptions::from_env();
        if let Some(image) = source.as_ref().and_then(Source::image) {
            files
                .iter_mut()
                .filter(|file| file.is_binary)
                .for_each(|file| file.is_set_id = image.is_privileged(&file.relative));
            loader_options = LoaderOptions::default();
        }
        loader_options.debug = false;
        let mut install = Self {
            is_tree: path.is_dir(),
            positions: files.iter().map(|file| file.real.clone()).zip(0..).collect(),
            loader: Loader::new(loader_options.clone()),
            path,
            files,
            leftovers,
            loader_options,
            source,
            outside: Vec::new(),
            routes: HashMap::new(),
            links_by_end: HashMap::new(),
            packed: HashMap::new(),
            archives: Mutex::default(),
            listings: Mutex::default(),
        };
        install.resolve_links(is_thorough);
        let split = install.with_outside().filter(|file| file.kind == Kind::Split);
        install.packed = split.map(|file| (file.real.clone(), OnceLock::new())).collect();
        Ok(install)
    }

    fn resolve_links(&mut self, looks_outside: bool) {
        let root = real_path(&self.path);
        for position in 0..self.files.len() {
            let resolver = Resolver { root: &root, files: &self.files, positions: &self.positions };
            let link = &self.files[position];
            let Some(route) = link.is_link().then(|| resolver.route(link)).flatten() else {
                continue;
            };
            let link = &mut self.files[position];
            if route.end.is_dir() {
                link.database = DatabaseFile::of(&link.root, &link.relative, &link.real, true);
            }
            let links = self.links_by_end.entry(route.end.clone()).or_default();
            if looks_outside && links.is_empty() && !route.end.starts_with(&root) {
                let mut behind = link.clone();
                behind.real = route.end.clone();
                behind.kind = if route.end.is_dir() { Kind::Directory } else { Kind::Other };
                behind.damage = route.end.is_file().then(|| behind.classify(true).err()).flatten();
                self.outside.push(behind);
            }
            links.push(position);
            self.routes.insert(position, route);
        }
    }

    /// Its own files, and then those outside.
    pub fn with_outside(&self) -> impl Iterator<Item = &Found> {
        self.files.iter().chain(&self.outside)
    }

    /// The file of the tree with this real path.
    pub fn find(&self, real: &Path) -> Option<&Found> {
        self.positions.get(real).map(|&position| &self.files[position])
    }

    /// The real path of what is at an absolute path, if anything is. The tree's own links lead where
    /// [`Install::end_of`] says.
    pub fn follow(&self, path: &Path) -> Option<PathBuf> {
        let mut real = PathBuf::new();
        for part in path.components() {
            if part == std::path::Component::ParentDir {
                real.pop();
                continue;
            }
            real.push(part);
            match self.find(&real) {
                Some(link) if link.is_link() => real = self.end_of(link)?.to_owned(),
                None if real.is_symlink() => real = real.canonicalize().ok()?,
                _ => {}
            }
        }
        real.exists().then_some(real)
    }

    /// A variable that its programs start with. A container has its own, with paths inside it,
    /// though the override is often given on the engine's command line.
    pub fn variable(&self, name: &str) -> Option<String> {
        let own = || std::env::var(name).ok();
        let Some(container) = self.container() else { return own() };
        let Some(value) = container.image().variables.get(name) else {
            return own().filter(|_| name == OVERRIDE_VARIABLE);
        };
        let root = self.path.to_string_lossy();
        let parts = value.split(':').map(|part| {
            if part.starts_with('/') { format!("{root}{part}") } else { part.to_owned() }
        });
        Some(Vec::from_iter(parts).join(":"))
    }

    /// The other GPU that the override has HIP take one for. A container's holds for any GPU. This
    /// process's may be meant for another machine, so it holds only within a generation.
    pub fn overridden(&self, gpu: &TargetId) -> Option<TargetId> {
        let other = processor_of_version(&self.variable(OVERRIDE_VARIABLE)?)?;
        let is_own = self
            .container()
            .is_some_and(|container| container.image().variables.contains_key(OVERRIDE_VARIABLE));
        let generation =
            |processor: &str| processor.get(..processor.len().saturating_sub(2)).map(str::to_owned);
        let holds = is_own || generation(&other) == generation(gpu.processor());
        (holds && other != gpu.processor()).then(|| TargetId::of_label(&other))
    }

    /// What a folder holds, at any depth.
    pub fn inside<'a>(&'a self, folder: &'a Found) -> impl Iterator<Item = &'a Found> {
        let after = self.positions.get(&folder.real).map_or(self.files.len(), |own| own + 1);
        self.files[after..].iter().take_while(|file| file.real.starts_with(&folder.real))
    }

    /// The real path at which a link ends, if something is there.
    pub fn end_of(&self, link: &Found) -> Option<&Path> {
        Some(&self.routes.get(self.positions.get(&link.real)?)?.end)
    }

    /// What a link needs in the tree: itself, the links on its way, and what it ends at.
    pub fn route_of(&self, link: &Found) -> impl Iterator<Item = &Found> {
        let route = self.positions.get(&link.real).and_then(|position| self.routes.get(position));
        route.into_iter().flat_map(|route| {
            route.through.iter().map(|&position| &self.files[position]).chain(self.find(&route.end))
        })
    }

    /// The symbolic links that end at a file.
    pub fn links_to(&self, file: &Found) -> impl Iterator<Item = &Found> {
        let positions = self.links_by_end.get(&file.real).into_iter().flatten();
        positions.map(|&position| &self.files[position])
    }

    /// The files that pass a test, with the hard links of each together.
    pub fn with_hard_links(&self, test: impl Fn(&Found) -> bool) -> Vec<Vec<&Found>> {
        let mut groups = Vec::<Vec<_>>::new();
        let mut positions = HashMap::new();
        for file in self.files.iter().filter(|file| test(file)) {
            let next = groups.len();
            let position = file.shared_id.map_or(next, |id| *positions.entry(id).or_insert(next));
            if position == next {
                groups.push(Vec::new());
            }
            groups[position].push(file);
        }
        groups
    }

    /// All but what `goes`, and but the folders that held only that. A library may list its
    /// database's folders to see which GPUs it supports.
    pub fn without(&self, goes: impl Fn(&Found) -> bool) -> Vec<&Found> {
        let (gone, mut rest): (Vec<_>, Vec<_>) = self.files.iter().partition(|file| goes(file));
        let mut emptied: HashSet<_> =
            gone.iter().flat_map(|file| file.relative.ancestors()).collect();
        for file in &rest {
            if !emptied.contains(&*file.relative) {
                for folder in file.relative.ancestors() {
                    emptied.remove(folder);
                }
            }
        }
        rest.retain(|file| !emptied.contains(&*file.relative));
        rest
    }

    /// The size of the files that pass a test. A file with several names counts once.
    pub fn bytes_of(&self, test: impl Fn(&Found) -> bool) -> u64 {
        let mut seen = HashSet::new();
        let files = self.files.iter().filter(|file| test(file));
        files
            .filter(|file| file.shared_id.is_none_or(|id| seen.insert(id)))
            .map(|file| file.len)
            .sum()
    }

    /// Fails with the damage of the first file that could not be read.
    pub fn check_readable(&self) -> Result<()> {
        self.files.iter().find_map(|file| file.damage.clone()).map_or(Ok(()), Err)
    }

    /// A note for each file that may hold GPU code in a form that kpack does not read.
    pub fn unexamined(&self) -> Notes {
        let mut notes = Notes::default();
        for (store, digest) in self.source.iter().flat_map(Source::absent_images) {
            let note = format_args!(
                "its index names the image {digest}, which is not there and was not examined"
            );
            notes.about(store, NoteKind::NotExamined, note);
        }
        for file in self.with_outside().filter(|file| file.database.is_none()) {
            if let Kind::Unexamined(what) = file.kind {
                let note = format_args!("not examined: it is {what}");
                notes.about(&file.path(), NoteKind::NotExamined, note);
            }
        }
        notes
    }

    /// The marker of one of its split binaries, and the archives that it leads to.
    pub fn packed(&self, binary: &Found) -> Result<&Packed> {
        let read = || {
            let mut listings = self.listings.lock().unwrap_or_else(PoisonError::into_inner);
            Packed::read(&binary.path(), &self.loader_options, &mut listings)
        };
        let packed = self.packed.get(&binary.real);
        let packed = packed.ok_or_else(|| Error::malformed("it is not a split binary"))?;
        packed.get_or_init(read).as_ref().map_err(Error::clone)
    }

    /// What the archive with this real path holds. It need not be in the tree.
    pub fn archive(&self, real: &Path) -> Result<Arc<ArchiveContents>> {
        let mut archives = self.archives.lock().unwrap_or_else(PoisonError::into_inner);
        archives
            .entry(real.to_owned())
            .or_insert_with(|| Ok(Arc::new(ArchiveContents::read(real)?)))
            .clone()
    }

    /// Opens that archive, without reading its table of contents again.
    pub fn open_archive(&self, real: &Path) -> Result<Archive> {
        Archive::reopen(real, self.archive(real)?.catalog.clone())
    }

    /// The targets for which archives hold code that a split binary would load.
    pub fn installed_targets(&self, binary: &Packed) -> BTreeSet<String> {
        let mut targets = BTreeSet::new();
        for archive in binary.archives.iter().filter_map(|path| self.archive(path).ok()) {
            let own = binary.holdings(&archive).filter(|holding| !holding.is_other_build);
            targets.extend(own.map(|holding| holding.target.to_owned()));
        }
        targets
    }

    /// The HIP that it holds, or that lies beside its one file.
    pub fn own_hip(&self) -> Option<HipRuntime> {
        let mut named = self.files.iter().filter(|file| HipRuntime::is_named(&file.relative));
        let beside = || HipRuntime::in_folder(self.path.parent().filter(|_| !self.is_tree)?);
        named.find_map(|file| HipRuntime::read(&file.path()).ok()).or_else(beside)
    }

    /// Its own HIP, or else the one that is installed, which a container would not see.
    pub fn hip(&self) -> Option<HipRuntime> {
        self.own_hip().or_else(|| self.container().is_none().then(HipRuntime::installed)?)
    }

    /// Whether its files are a temporary copy of a wheel's.
    pub fn is_wheel(&self) -> bool {
        matches!(self.source, Some(Source::Wheel(_)))
    }

    /// Whether they are a temporary copy of anything.
    pub fn is_unpacked(&self) -> bool {
        self.source.is_some()
    }

    /// The one image, tar file or zip file that they are a copy of.
    pub fn image(&self) -> Option<&image::Unpacked> {
        self.source.as_ref()?.image()
    }

    fn container(&self) -> Option<&image::Unpacked> {
        self.image().filter(|image| image.store.has_layers())
    }

    /// What reports call a file. In a wheel or image that is its path, and then the member's.
    pub fn name_of(&self, file: &Path) -> PathBuf {
        self.source.as_ref().map_or_else(|| file.to_owned(), |source| source.name_of(file))
    }

    /// The same for each path in a text.
    pub fn rename_in_text(&self, text: &mut String) {
        if self.is_unpacked() {
            let name = self.name_of(&self.path);
            *text = text.replace(&*self.path.to_string_lossy(), &name.to_string_lossy());
        }
    }

    /// The same for each path in some notes.
    pub fn rename_in_notes(&self, notes: &mut Notes) {
        if self.is_unpacked() {
            notes.relocate(&self.path, &self.name_of(&self.path));
        }
    }

    /// The same for the path of an error.
    pub fn rename_in_error(&self, error: Error) -> Error {
        match error.path().map(|path| self.name_of(path)) {
            Some(path) => error.with_path(path),
            None => error,
        }
    }
}
