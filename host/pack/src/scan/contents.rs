//! The code objects that a path stands for, whatever kind of file it is.

use kpack_core::stamp::Stamp;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kpack_base::input::{Input, check_object_size};
use kpack_base::paths::real_path;
use kpack_base::{Error, ErrorKind, InFile, Progress, Result};
use kpack_binary::{FileType, SplitBinary};
use kpack_core::archive::Header;
use kpack_core::code_object::CodeObject;
use kpack_load::loader::paths::SearchPaths;
use kpack_load::{Archive, LoaderOptions};

use super::found::{Form, Found, Kind};
use super::inventory::target_of_code_object;
use super::scanner::Scanner;
use crate::key::Key;
use crate::names::kernel_name;
use crate::note::{NoteKind, Notes, comma_separated};
use crate::targets::Selection;
use crate::wheel_file::unpacked::Unpacked;

/// One code object, not yet read.
pub struct Object<'a> {
    /// Its key, or the one that it would have in an archive.
    pub key: &'a str,
    /// Its label.
    pub target: &'a str,
    /// Its length once decoded.
    pub size: u64,
    /// The file that holds its bytes.
    pub file: &'a Path,
    /// Reads them.
    pub read: &'a mut dyn FnMut() -> Result<Vec<u8>>,
}

impl Object<'_> {
    /// Says that an error is about this object.
    pub fn blame(&self, error: Error) -> Error {
        error.about(format_args!("{} for {}", self.key, self.target)).in_file(self.file)
    }
}

impl fmt::Debug for Object<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} for {} in {:?}", self.key, self.target, self.file)
    }
}

/// Which of a path's code objects are meant. The default means all.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(mut_arg("targets", Selection::filter_flag))]
#[non_exhaustive]
pub struct Filter {
    /// Only this key, such as lib/libfoo.so#0.
    #[arg(long, value_name = "K")]
    pub key: Option<String>,
    /// Only these targets.
    #[command(flatten)]
    pub targets: Selection,
}

impl Filter {
    /// Visits the objects that pass. That none does is an error, which says what there is.
    pub(crate) fn visit(
        &self,
        path: &Path,
        mut visit: impl FnMut(Object<'_>) -> Result<()>,
    ) -> Result<Notes> {
        let mut any_passed = false;
        let mut other_targets = BTreeSet::new();
        let notes = visit_all(path, &mut |object| {
            if self.key.as_ref().is_some_and(|key| key != object.key) {
                return Ok(());
            }
            if !self.targets.includes_label(object.target) {
                other_targets.insert(object.target.to_owned());
                return Ok(());
            }
            any_passed = true;
            visit(object)
        })?;
        let cause = match &self.key {
            _ if any_passed => return Ok(notes),
            _ if !other_targets.is_empty() => {
                format!(
                    "there is no code for {}, only for {}",
                    self.targets,
                    comma_separated(other_targets)
                )
            }
            Some(key) => format!("there is no key {key}; `kpack list` shows the keys"),
            None => "there are no code objects".to_owned(),
        };
        let reasons: String = notes.iter().map(|note| format!("\n  {note}")).collect();
        Err(Error::new(ErrorKind::KernelNotFound, cause + &reasons).in_file(path))
    }
}

type Visit<'v> = &'v mut dyn FnMut(Object<'_>) -> Result<()>;

/// Visits each object of any file that holds GPU code, or of a folder or wheel of them, once.
pub fn visit_all(path: &Path, visit: Visit<'_>) -> Result<Notes> {
    let Some(wheel) = Unpacked::of(path, &Progress::default())? else {
        return visit_files(path, visit);
    };
    let visited = visit_files(wheel.root(), &mut |Object { key, target, size, file, read }| {
        visit(Object { key, target, size, file: &wheel.name_of(file), read })
    });
    let mut notes = visited.map_err(|error| wheel.rename_in_error(error))?;
    wheel.rename_in_notes(&mut notes);
    Ok(notes)
}

fn visit_files(path: &Path, visit: Visit<'_>) -> Result<Notes> {
    let tree = path.is_dir().then(|| real_path(path));
    let mut contents = Visitor {
        visit,
        tree,
        followed: Vec::new(),
        positions: HashMap::new(),
        notes: Notes::default(),
    };
    Scanner::with_handlers([]).thorough().scan(path, |found| contents.file(found))?;
    for followed in std::mem::take(&mut contents.followed) {
        if !followed.wanted.is_empty() {
            let is_wanted = |key: &str, target: &str| {
                Key::parse(key).is_some_and(|key| {
                    followed.wanted.contains(&(key.name.to_owned(), target.to_owned()))
                })
            };
            contents.archive(&Archive::open(&followed.path)?, is_wanted)?;
        }
    }
    Ok(contents.notes)
}

/// One binary's code for one target.
#[derive(Default)]
struct Held {
    stamp: Option<Stamp>,
    bundles: BTreeSet<u32>,
}

/// An archive that a marker leads to. Many binaries may share it, so it is read once, at the end.
struct Followed {
    path: PathBuf,
    /// Whether the scan comes to it anyway.
    is_in_tree: bool,
    /// The targets that it has for each binary.
    held: HashMap<String, BTreeMap<String, Held>>,
    /// The binaries and targets to visit.
    wanted: HashSet<(String, String)>,
}

struct Visitor<'v> {
    visit: Visit<'v>,
    /// The real path of the folder that is scanned, if it is one.
    tree: Option<PathBuf>,
    followed: Vec<Followed>,
    /// Positions in `followed`, by real path.
    positions: HashMap<PathBuf, usize>,
    notes: Notes,
}

impl Visitor<'_> {
    fn file(&mut self, mut found: Found) -> Result<()> {
        if self.tree.is_some() && found.form == Form::CodeObject {
            target_of_code_object(&mut found)?;
        }
        found.note_if_unexamined(&mut self.notes);
        let holds_code = found.has_bundles()
            || found.form == Form::CodeObject
            || matches!(found.kind, Kind::Split | Kind::Archive);
        if self.tree.is_some() && !holds_code {
            return Ok(());
        }
        if let Form::Unexamined(what) = found.form {
            return Err(Error::new(
                ErrorKind::NotImplemented,
                format!("not examined: it is {what}"),
            )
            .in_file(found.path()));
        }
        let input = Input::open(&found.path())?;
        let name = kernel_name(&found.relative);
        if found.has_bundles() {
            return self.bundles(input, &name);
        }
        match FileType::of(&input)? {
            FileType::Split(split) => self.follow(&split),
            FileType::CodeObject => self.code_object(&input, &name).in_file(input.path()),
            // Opening it tells what is wrong with one that is too short to pass for an archive.
            _ if input.read_start(4)? == Header::MAGIC => {
                self.archive(&Archive::from_input(input)?, |_, _| true)
            }
            _ => {
                let cause = "not an archive, an offload bundle or a binary with GPU code";
                Err(Error::malformed(cause).in_file(input.path()))
            }
        }
    }

    fn code_object(&mut self, input: &Input, key: &str) -> Result<()> {
        check_object_size(input.len())?;
        let bytes = input.read(0..input.len())?;
        let target = &CodeObject::parse(&bytes)?.identity().to_string();
        let read = &mut || Ok(bytes.clone());
        (self.visit)(Object { key, target, size: input.len(), file: input.path(), read })
    }

    fn bundles(&mut self, input: Input, name: &str) -> Result<()> {
        let input = Arc::new(input);
        for (bundle, index) in kpack_binary::read_bundles(&input)?.iter().zip(0..) {
            let key = &Key { name, index }.to_string();
            let mut reader = bundle.reader(&input);
            for (target, payload) in bundle.code() {
                let read = &mut || reader.read(payload);
                (self.visit)(Object {
                    key,
                    target,
                    size: payload.size(),
                    file: input.path(),
                    read,
                })?;
            }
            reader.finish()?;
        }
        Ok(())
    }

    fn archive(&mut self, archive: &Archive, is_wanted: impl Fn(&str, &str) -> bool) -> Result<()> {
        for entry in archive.index().entries().filter(|entry| is_wanted(entry.key, entry.target)) {
            let size =
                entry.size.map_or_else(|| archive.object_size(entry.key, entry.target), Ok)?;
            let read = &mut || archive.fetch(entry.key, entry.target);
            (self.visit)(Object {
                key: entry.key,
                target: entry.target,
                size,
                file: archive.path(),
                read,
            })?;
        }
        Ok(())
    }

    /// Its position in `self.followed`.
    fn followed(&mut self, path: PathBuf) -> Result<usize> {
        let real = real_path(&path);
        if let Some(&position) = self.positions.get(&real) {
            return Ok(position);
        }
        let archive = Archive::open(&path)?;
        let mut held = HashMap::<_, BTreeMap<_, _>>::new();
        for entry in archive.index().entries() {
            if let Some(key) = Key::parse(entry.key) {
                let targets = held.entry(key.name.to_owned()).or_default();
                let held: &mut Held = targets.entry(entry.target.to_owned()).or_default();
                held.stamp = archive.index().stamp(key.name, entry.target);
                held.bundles.insert(key.index);
            }
        }
        let is_in_tree = self.tree.as_ref().is_some_and(|tree| real.starts_with(tree));
        self.positions.insert(real, self.followed.len());
        self.followed.push(Followed { path, is_in_tree, held, wanted: HashSet::new() });
        Ok(self.followed.len() - 1)
    }

    fn follow(&mut self, binary: &SplitBinary) -> Result<()> {
        let marker = binary.marker()?;
        let name = marker.kernel_name();
        let mut has_code = false;
        let mut other_builds = BTreeSet::new();
        let options = LoaderOptions::from_env();
        let mut positions = Vec::new();
        for path in SearchPaths::new(&options, &marker, &binary.path).installed_archives() {
            match path.and_then(|path| self.followed(path)) {
                Ok(position) => positions.push(position),
                Err(error) if error.kind() == ErrorKind::FileNotFound => {}
                Err(error) => return Err(error),
            }
        }
        // Each object counts once: from the tree if that has it, or else from the first archive.
        positions.sort_by_key(|&position| !self.followed[position].is_in_tree);
        let mut seen = HashMap::<String, BTreeSet<u32>>::new();
        for position in positions {
            let followed = &mut self.followed[position];
            for (target, Held { stamp, bundles }) in followed.held.get(name).into_iter().flatten() {
                if options.path.is_empty()
                    && stamp.zip(marker.stamp(target)).is_some_and(|(held, own)| held != own)
                {
                    other_builds.insert(followed.path.clone());
                    continue;
                }
                has_code = true;
                let seen = seen.entry(target.clone()).or_default();
                if !followed.is_in_tree && !bundles.is_subset(seen) {
                    followed.wanted.insert((name.to_owned(), target.clone()));
                }
                seen.extend(bundles);
            }
        }
        let paths = marker.search_paths().collect::<Vec<_>>().join(" or ");
        let mut cause = format!("it is split, and no archive at {paths} holds its code");
        for archive in other_builds {
            cause += &format!("; {} is from another build", archive.display());
            self.notes.about(
                &archive,
                NoteKind::LeftOut,
                format_args!("its code for {name} is from another build"),
            );
        }
        match (has_code, &self.tree) {
            (true, _) => {}
            (false, Some(_)) => self.notes.about(&binary.path, NoteKind::NoCode, cause),
            (false, None) => {
                return Err(Error::new(ErrorKind::ArchiveNotFound, cause).in_file(&binary.path));
            }
        }
        Ok(())
    }
}
