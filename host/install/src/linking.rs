//! Which libraries a binary gets, by the dynamic linker's rules.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use kpack_base::input::Input;
use kpack_base::paths::real_path;
use kpack_base::rocm::children;
use kpack_binary::shim::path_to_shim;
use kpack_binary::{Linkage, library_names_in};

use crate::found::Found;
use crate::hip_runtime::HipRuntime;
use crate::install::Install;

/// Where dynamic linkers look, besides the folders in these that are named after a system.
const STANDARD_FOLDERS: [&str; 4] = ["lib64", "usr/lib64", "lib", "usr/lib"];
/// HIP opens this library as it starts, and can load no code without it.
const COMGR: &str = "libamd_comgr.so.";

/// What one file asks of the dynamic linker.
#[derive(Debug, Default)]
struct Needs {
    machine: u16,
    soname: Option<String>,
    needed: Vec<String>,
    rpath: Vec<String>,
    runpath: Vec<String>,
    calls_dlopen: bool,
}

/// Why a library that is needed does not load.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lack {
    /// A system's root does not have it.
    Missing,
    /// A system's root has it only here, where the dynamic linker does not look.
    OffThePath(PathBuf),
    /// This file has its name, but is not that library, or is not whole.
    Damaged(PathBuf),
    /// It is a HIP, and the install has another.
    OtherHip,
}

/// A library that does not load.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unmet {
    /// As it is asked for.
    pub name: String,
    /// The real path of the file that asks.
    pub needed_by: PathBuf,
    /// Why.
    pub lack: Lack,
}

/// All that loading one binary brings along.
#[derive(Debug, Default)]
pub struct Closure {
    /// The real path of each file of the install, the binary's own first.
    pub files: Vec<PathBuf>,
    /// The libraries that the system must provide.
    pub from_system: BTreeSet<String>,
    /// Those that do not load.
    pub unmet: Vec<Unmet>,
}

/// The libraries of an install.
#[derive(Debug)]
pub struct Libraries<'a> {
    install: &'a Install,
    root: PathBuf,
    /// Whether it has its own dynamic linker, so that all it needs must be inside it.
    pub is_system: bool,
    /// The real folders in which every binary finds libraries.
    search_path: Vec<PathBuf>,
    has_own_hip: bool,
    by_name: HashMap<&'a str, Vec<&'a Found>>,
    /// By real path. `None` for a file that cannot be loaded.
    needs: RefCell<HashMap<PathBuf, Option<Rc<Needs>>>>,
    opened_names: RefCell<HashMap<PathBuf, Rc<BTreeSet<String>>>>,
}

/// A file that is to be loaded.
struct Pending {
    real: PathBuf,
    /// The folder of the name that it is opened by.
    origin: PathBuf,
    /// The `DT_RPATH`s of the files that led to it.
    inherited: Vec<PathBuf>,
}

impl<'a> Libraries<'a> {
    /// Only names are looked at until a closure is asked for.
    pub fn of(install: &'a Install) -> Self {
        let root = real_path(&install.path);
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for file in &install.files {
            let name = file.relative.file_name().and_then(|name| name.to_str());
            by_name.entry(name.unwrap_or_default()).or_default().push(file);
        }
        by_name.retain(|name, _| name.contains(".so"));
        let standard =
            STANDARD_FOLDERS.iter().filter_map(|folder| install.follow(&root.join(folder)));
        let standard = Vec::from_iter(
            standard.filter(|folder| folder.starts_with(&root)).flat_map(|folder| {
                let mut folders = children(&folder, "");
                folders.retain(|child| {
                    child.file_name().is_some_and(|name| name.to_string_lossy().contains("-linux-"))
                });
                folders.into_iter().chain([folder])
            }),
        );
        let has_linker = |folder: &PathBuf| {
            ["ld-linux", "ld-musl", "ld64.so"]
                .iter()
                .any(|start| !children(folder, start).is_empty())
        };
        let mut libraries = Self {
            install,
            is_system: install.is_tree && standard.iter().any(has_linker),
            root,
            search_path: Vec::new(),
            has_own_hip: install.own_hip().is_some(),
            by_name,
            needs: RefCell::default(),
            opened_names: RefCell::default(),
        };
        let variable = install.variable("LD_LIBRARY_PATH").unwrap_or_default();
        let mut folders = Vec::from_iter(
            variable.split(':').filter(|folder| !folder.is_empty()).map(str::to_owned),
        );
        if libraries.is_system {
            libraries.read_configuration("/etc/ld.so.conf", 0, &mut folders);
        }
        let folders = folders.iter().filter_map(|folder| libraries.inside(folder.as_ref()));
        libraries.search_path = folders.chain(standard).collect();
        libraries
    }

    fn read_configuration(&self, file: &str, depth: usize, folders: &mut Vec<String>) {
        let text = self
            .inside(file.as_ref())
            .filter(|real| real.is_file())
            .and_then(|real| std::fs::read(real).ok());
        let text = String::from_utf8_lossy(&text.unwrap_or_default()).into_owned();
        for line in text.lines().map(|line| line.split('#').next().unwrap_or_default().trim()) {
            let Some(pattern) = line.strip_prefix("include ").filter(|_| depth < 4) else {
                folders.extend(line.starts_with('/').then(|| line.to_owned()));
                continue;
            };
            let pattern = Path::new("/etc").join(pattern.trim());
            let name = pattern.file_name().unwrap_or_default().to_string_lossy();
            let (start, end) = name.split_once('*').unwrap_or((&name, ""));
            let folder = pattern.parent().unwrap_or(&pattern);
            for file in self.inside(folder).iter().flat_map(|real| children(real, start)) {
                let included = folder.join(file.file_name().unwrap_or_default());
                if let Some(included) = included.to_str().filter(|name| name.ends_with(end)) {
                    self.read_configuration(included, depth + 1, folders);
                }
            }
        }
    }

    /// The real path in the install that a path means. In a system's root, `/` is that root.
    fn inside(&self, path: &Path) -> Option<PathBuf> {
        let from_top =
            path.strip_prefix("/").ok().filter(|_| self.is_system && !path.starts_with(&self.root));
        let path = from_top
            .map_or_else(|| std::path::absolute(path).ok(), |rest| Some(self.root.join(rest)))?;
        let real = self.install.follow(&path)?;
        (self.install.is_tree
            && (real.starts_with(&self.root) || !self.is_system && path.starts_with(&self.root)))
        .then_some(real)
    }

    /// Whether every program finds this file by its name.
    pub fn is_on_search_path(&self, file: &Found) -> bool {
        let mut names = self.install.links_to(file).chain([file]);
        names.any(|name| self.search_path.iter().any(|folder| name.real.parent() == Some(folder)))
    }

    fn needs(&self, real: &Path) -> Option<Rc<Needs>> {
        let read = || {
            let input = Input::open(real).ok()?;
            let Some(linkage) = Linkage::read(&input).ok()? else {
                // A library needs no section headers, but then nothing more is known of it.
                let start = input.read_start(64).ok()?;
                return (start.starts_with(b"\x7fELF") && start.get(60..62)? == [0, 0])
                    .then(Rc::default);
            };
            let [rpath, runpath] =
                linkage.search_paths().map(|paths| paths.map(str::to_owned).collect());
            Some(Rc::new(Needs {
                machine: linkage.machine,
                soname: linkage.soname().map(str::to_owned),
                needed: linkage.needed().map(str::to_owned).collect(),
                rpath,
                runpath,
                calls_dlopen: linkage.imports().any(|name| matches!(name, "dlopen" | "dlmopen")),
            }))
        };
        self.needs.borrow_mut().entry(real.to_owned()).or_insert_with(read).clone()
    }

    /// Whether a file is a program or library whose needs can be followed.
    pub fn is_binary(&self, real: &Path) -> bool {
        self.needs(real).is_some()
    }

    fn opened_names(&self, real: &Path) -> Rc<BTreeSet<String>> {
        let read = || {
            Rc::new(
                Input::open(real).and_then(|input| library_names_in(&input)).unwrap_or_default(),
            )
        };
        self.opened_names.borrow_mut().entry(real.to_owned()).or_insert_with(read).clone()
    }

    /// What loading a binary loads. With `opens`, also what it may open by name later on.
    pub fn closure(&self, binary: &Path, opens: bool) -> Closure {
        let mut closure = Closure::default();
        let mut asked = HashSet::new();
        let mut loaded = HashSet::from([binary.to_owned()]);
        let origin = binary.parent().unwrap_or(binary).to_owned();
        let mut pending =
            VecDeque::from([Pending { real: binary.to_owned(), origin, inherited: Vec::new() }]);
        while let Some(file) = pending.pop_front() {
            closure.files.push(file.real.clone());
            let Some(needs) = self.needs(&file.real) else { continue };
            asked.extend(needs.soname.clone());
            let folders = |paths: &[String]| {
                let origin = file.origin.to_string_lossy();
                let paths = paths
                    .iter()
                    .map(|path| path.replace("${ORIGIN}", &origin).replace("$ORIGIN", &origin));
                Vec::from_iter(paths.filter_map(|path| self.inside(path.as_ref())))
            };
            let inherited = [folders(&needs.rpath), file.inherited.clone()].concat();
            let own =
                if needs.runpath.is_empty() { inherited.clone() } else { folders(&needs.runpath) };
            let folders = [own, self.search_path.clone()].concat();
            let is_hip = HipRuntime::is_named(&file.real);
            let opened =
                (needs.calls_dlopen && (opens || is_hip)).then(|| self.opened_names(&file.real));
            let opened = opened.unwrap_or_default();
            let comgr = opened.iter().filter(|name| is_hip && name.starts_with(COMGR));
            let comgr = comgr.max_by_key(|name| self.by_name.contains_key(name.as_str()));
            let mut found = Vec::new();
            for name in needs.needed.iter().chain(comgr).filter(|name| path_to_shim(name).is_none())
            {
                if asked.insert(name.clone()) {
                    found.extend(self.find(name, &file.real, &needs, &folders, &mut closure));
                }
            }
            found.extend(opened.iter().filter(|_| opens).flat_map(|name| self.named_like(name)));
            for (real, origin) in found.into_iter().filter(|(real, _)| loaded.insert(real.clone()))
            {
                pending.push_back(Pending { real, origin, inherited: inherited.clone() });
            }
        }
        closure
    }

    /// Each file with this name, and the folder of the name. A program may add a version to it.
    fn named_like(&self, name: &str) -> Vec<(PathBuf, PathBuf)> {
        let has_version =
            |own: &str| own.strip_prefix(name).is_some_and(|rest| rest.starts_with('.'));
        let files = match self.by_name.get(name) {
            Some(exact) => exact.clone(),
            None => self
                .by_name
                .iter()
                .filter(|entry| has_version(entry.0))
                .flat_map(|entry| entry.1.clone())
                .collect(),
        };
        let located =
            |file: &Found| Some((self.install.follow(&file.real)?, file.real.parent()?.to_owned()));
        files.into_iter().filter_map(located).collect()
    }

    /// A library's real path and the folder that it is found in, or else a record of its lack.
    fn find(
        &self,
        name: &str,
        asker: &Path,
        needs: &Needs,
        folders: &[PathBuf],
        closure: &mut Closure,
    ) -> Option<(PathBuf, PathBuf)> {
        let mut lacks =
            |lack| closure.unmet.push(Unmet { name: name.into(), needed_by: asker.into(), lack });
        // The dynamic linker passes over a library for another architecture, but not a damaged one.
        let is_native = |(real, _): &(PathBuf, PathBuf)| {
            self.needs(real)
                .is_none_or(|other| other.machine == needs.machine || other.machine == 0)
        };
        let in_folder = |folder: &PathBuf| Some((self.inside(&folder.join(name))?, folder.clone()));
        let on_path = folders.iter().filter_map(in_folder).find(is_native);
        let is_on_path = on_path.is_some();
        let elsewhere = || {
            self.by_name
                .contains_key(name)
                .then(|| self.named_like(name).into_iter().find(is_native))
        };
        let Some((real, folder)) = on_path.or_else(|| elsewhere().flatten()) else {
            let is_beside = !self.install.is_tree && asker.with_file_name(name).exists();
            if self.has_own_hip && HipRuntime::is_named(name.as_ref()) && !is_beside {
                lacks(Lack::OtherHip);
            } else if self.is_system {
                lacks(Lack::Missing);
            } else {
                closure.from_system.insert(name.to_owned());
            }
            return None;
        };
        // The dynamic linker goes by the name, so even a doubtful file is reached.
        if !self.is_that_library(&real, name, asker) {
            lacks(Lack::Damaged(folder.join(name)));
        } else if self.is_system && !is_on_path {
            lacks(Lack::OffThePath(folder.join(name)));
        }
        Some((real, folder))
    }

    /// A library under another name than its own may still stand in, if it has what is asked of it.
    fn is_that_library(&self, real: &Path, name: &str, asker: &Path) -> bool {
        let Some(needs) = self.needs(real) else { return false };
        let stem = |name: &str| {
            name.rsplit('/').next().and_then(|last| last.split(".so").next()).map(str::to_owned)
        };
        if needs.soname.as_deref().is_none_or(|own| stem(own) == stem(name)) {
            return true;
        }
        let linkage =
            |path| Input::open(path).and_then(|input| Linkage::read(&input)).ok().flatten();
        linkage(real).zip(linkage(asker)).is_some_and(|(library, asker)| {
            let exports = HashSet::<_>::from_iter(library.exports());
            let is_standard = |name: &str| name.starts_with("_Z") || name.starts_with("__");
            // Any C++ library may export such symbols, so they do not identify this one.
            asker.imports().any(|name| !is_standard(name) && exports.contains(name))
                && !needs
                    .soname
                    .as_ref()
                    .is_some_and(|own| asker.needed().any(|needed| needed == own))
        })
    }

    /// The file that a user means: by an ordinary path, or one that starts at the tree's top.
    pub fn named_by_user(&self, path: &Path) -> Option<PathBuf> {
        let ordinary = std::path::absolute(path).ok().and_then(|path| {
            self.install.follow(&real_path(path.parent()?).join(path.file_name()?))
        });
        let from_top =
            || self.install.follow(&self.root.join(path.strip_prefix("/").unwrap_or(path)));
        let own = ordinary.clone().filter(|real| real.starts_with(&self.root));
        own.or_else(|| from_top().filter(|_| self.install.is_tree)).or(ordinary)
    }
}
