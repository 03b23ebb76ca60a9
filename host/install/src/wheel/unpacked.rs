//! A wheel as a temporary tree, so that whatever works on trees works on it.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use kpack_base::input::Input;
use kpack_base::output::WorkFolder;
use kpack_base::{Error, InFile, Progress, Result, parallel, sys};

use super::metadata::installed_name;
use super::source::Source;

#[derive(Debug)]
pub(crate) struct Unpacked {
    source: Source,
    _folder: WorkFolder,
    /// The real path of that folder.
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
        let folder = WorkFolder::scratch()?;
        let root = folder.path().to_owned();
        Ok(Self { source, _folder: folder, root, origins: HashMap::new() })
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
