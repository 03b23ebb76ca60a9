//! A wheel as a temporary tree, so that whatever works on trees works on it.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use kpack_base::input::Input;
use kpack_base::{Error, InFile, Progress, Result, parallel, sys};
use tempfile::TempDir;

use super::metadata::installed_name;
use super::sink::{NewFile, Sink, Staged, WheelFormat};
use super::source::{Source, copy};
use crate::names::kernel_name;
use crate::note::Notes;
use crate::scan::walk::walk;

pub(crate) struct Unpacked {
    source: Source,
    folder: TempDir,
    /// The real path of `folder`.
    root: PathBuf,
    /// What messages call the files that are not simply members of `source`.
    origins: HashMap<PathBuf, PathBuf>,
}

impl Unpacked {
    /// `None` if the path is no wheel.
    pub fn of(path: &Path, progress: &Progress) -> Result<Option<Self>> {
        let is_wheel =
            path.extension().is_some_and(|extension| extension == "whl") && path.is_file();
        if !is_wheel || Input::open(path)?.read_start(2)? != b"PK" {
            return Ok(None);
        }
        let unpacked = Self::empty(path)?;
        unpack(&unpacked.source, |name| unpacked.root.join(name), progress)?;
        Ok(Some(unpacked))
    }

    /// A host wheel and its device wheels in one tree, as an installer lays them out.
    pub fn installed(host: &Path, devices: &[&Path], progress: &Progress) -> Result<Self> {
        let mut tree = Self::empty(host)?;
        let place = |name: &str| tree.root.join(installed_name(name).unwrap_or(name));
        let mut install = |source: &Source| {
            for member in source.members.iter().filter(|member| !member.is_folder()) {
                let origin = source.path_of(member);
                if let Some(other) = tree.origins.insert(place(&member.name), origin.clone()) {
                    let cause = format!("installing it would overwrite {}", other.display());
                    return Err(Error::malformed(cause).in_file(origin));
                }
            }
            unpack(source, place, progress)
        };
        install(&tree.source)?;
        devices.iter().try_for_each(|device| install(&Source::open(device)?))?;
        Ok(tree)
    }

    fn empty(wheel: &Path) -> Result<Self> {
        let source = Source::open(wheel)?;
        let folder = TempDir::with_prefix("kpack-wheel-").in_file(std::env::temp_dir())?;
        let root = kpack_base::paths::real_path(folder.path());
        Ok(Self { source, folder, root, origins: HashMap::new() })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// What messages call a file of the tree: the wheel's path, and then the member's.
    pub fn name_of(&self, file: &Path) -> PathBuf {
        if let Some(origin) = self.origins.get(file) {
            return origin.clone();
        }
        match file.strip_prefix(&self.root) {
            Ok(member) if member.as_os_str().is_empty() => self.source.path.clone(),
            Ok(member) => self.source.path.join(member),
            Err(_) => file.to_owned(),
        }
    }

    pub fn rename_in_text(&self, text: &mut String) {
        *text = text.replace(&*self.root.to_string_lossy(), &self.source.path.to_string_lossy());
    }

    pub fn rename_in_error(&self, error: Error) -> Error {
        match error.path().map(|path| self.name_of(path)) {
            Some(path) => error.with_path(path),
            None => error,
        }
    }

    pub fn rename_in_notes(&self, notes: &mut Notes) {
        notes.relocate(&self.root, &self.source.path);
    }

    /// Writes the tree, as it is now, as a wheel with a new RECORD.
    pub fn pack(&self, path: &Path, progress: &Progress) -> Result<()> {
        let record = self.source.members.iter().find_map(|member| {
            member
                .name
                .strip_suffix("/RECORD")
                .filter(|folder| folder.ends_with(".dist-info") && !folder.contains('/'))
        });
        let dist_info = record.ok_or_else(|| {
            Error::malformed("every wheel has a RECORD, but this has none")
                .in_file(&self.source.path)
        })?;
        let mut files = Vec::new();
        for listed in walk(self.folder.path()) {
            let (relative, kind) = listed?;
            let name = kernel_name(&relative);
            // A signature of the old RECORD no longer holds.
            if kind.is_file() && !name.starts_with(&format!("{dist_info}/RECORD")) {
                files.push((name, self.root.join(relative)));
            }
        }
        files.sort_by_key(|(name, _)| name.starts_with(dist_info));
        let fill = |sink: &mut Sink<'_>| {
            files.iter().try_for_each(|(name, path)| {
                let file = File::open(path).in_file(path)?;
                let metadata = file.metadata().in_file(path)?;
                let new = NewFile {
                    name,
                    mode: super::source::mode_of(&metadata),
                    size: metadata.len(),
                    deflate: true,
                };
                sink.add(new, |to| copy(file, metadata.len(), to))
            })
        };
        Staged::write(WheelFormat::Wheel, path, dist_info, progress, fill)?.commit().map(drop)
    }
}

/// Writes each member to the path that `place` gives for its name.
fn unpack(
    source: &Source,
    place: impl Fn(&str) -> PathBuf + Sync,
    progress: &Progress,
) -> Result<()> {
    parallel::map_in_order(
        0,
        source.members.iter().map(|member| Ok((member, 0))),
        |(), member| {
            let file = place(&member.name);
            if member.is_folder() {
                return fs::create_dir_all(&file).in_file(&file);
            }
            fs::create_dir_all(file.parent().unwrap_or(&file)).in_file(&file)?;
            let mut output = File::create_new(&file).in_file(&file)?;
            source.copy(member, &mut output).in_file(&file)?;
            sys::set_mode(&output, member.mode | 0o600).in_file(&file)
        },
        |unpacked: Result<()>| unpacked.and_then(|()| progress.check()),
    )
}
