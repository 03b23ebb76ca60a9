//! One image's merged view as a folder, in which no link leads outside.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use kpack_base::output::WorkFolder;
use kpack_base::sys::{self, FileId};
use kpack_base::{InFile, Progress, Result};

use super::layer::{Attributes, Member, MemberKind, Unpacker};
use super::merged::Merged;
use super::store::{Form, Image, Store};
use crate::databases::DatabaseFile;
use crate::found::Found;

/// A file, link or folder of the merged view.
#[derive(Clone, Debug)]
pub struct Node {
    /// Its layer, and its position in that. `None` for a folder that is only implied.
    pub member: Option<(usize, usize)>,
    /// Whether it is in the folder. A device is not.
    pub is_on_disk: bool,
    /// For a file, its identity as it was unpacked. Its time is then the start of 1970.
    pub id: Option<FileId>,
}

/// An image that has been unpacked.
#[derive(Debug)]
pub struct Unpacked {
    /// What holds it.
    pub store: Arc<Store>,
    /// Its position among the images of that.
    pub position: usize,
    /// The members of each layer.
    pub layers: Vec<Vec<Member>>,
    /// By the path from the root.
    pub nodes: BTreeMap<PathBuf, Node>,
    /// For each of the contents that no name leads to any more: whether it is GPU code.
    pub hidden: HashMap<usize, bool>,
    /// For each of the others, a path that has it.
    pub shown: HashMap<usize, PathBuf>,
    root: PathBuf,
    _folder: Arc<WorkFolder>,
}

impl Unpacked {
    /// Unpacks an image into the new folder `root`, which is in `folder`.
    pub(crate) fn new(
        store: &Arc<Store>,
        position: usize,
        folder: &Arc<WorkFolder>,
        root: PathBuf,
        progress: &Progress,
    ) -> Result<Self> {
        let contents = WorkFolder::scratch()?;
        let mut unpacker =
            Unpacker { folder: contents.path(), progress, files: 0, members: 0, bytes: 0 };
        let (mut merged, mut layers) = (Merged::default(), Vec::new());
        for (number, layer) in store.images[position].layers.iter().enumerate() {
            let mut read = || {
                let is_zip = store.form == Form::Zip;
                let mut members = if is_zip {
                    unpacker.read_zip(&store.path)
                } else {
                    unpacker.read_tar(store, layer)
                }?;
                let mut numbered = members.iter_mut().enumerate();
                numbered.try_for_each(|(at, member)| {
                    merged.add((number, at), member, store.has_layers())
                })?;
                Ok(members)
            };
            layers.push(
                read().map_err(|error: kpack_base::Error| {
                    error.with_path(store.path_of(&layer.name))
                })?,
            );
        }
        let (nodes, hidden, shown) = Default::default();
        let mut image = Self {
            store: store.clone(),
            position,
            layers,
            nodes,
            hidden,
            shown,
            root,
            _folder: folder.clone(),
        };
        fs::create_dir_all(&image.root).in_file(&image.root)?;
        image.lay_out(&merged, contents.path())?;
        for member in image.layers.iter().flatten() {
            if let Some(number) = member.contents.filter(|number| !image.shown.contains_key(number))
            {
                let absolute = Path::new("/").join(&member.place);
                let is_gpu_code = DatabaseFile::of("/".as_ref(), &member.place, &absolute, false)
                    .is_some()
                    || Found::at(&contents.path().join(number.to_string())).is_ok_and(|file| {
                        file.is_gpu_file() || file.kind == crate::found::Kind::CodeObject
                    });
                *image.hidden.entry(number).or_default() |= is_gpu_code;
            }
        }
        Ok(image)
    }

    fn lay_out(&mut self, merged: &Merged, contents: &Path) -> Result<()> {
        for (place, visible) in &merged.0 {
            let path = self.root.join(place);
            let mode = visible
                .member
                .map_or(0o755, |(layer, at)| self.layers[layer][at].attributes.mode & 0o777);
            let mut id = None;
            let mut make = || match (&visible.kind, visible.contents) {
                (MemberKind::Folder, _) => {
                    fs::create_dir(&path).and_then(|()| sys::set_folder_mode(&path, mode | 0o700))
                }
                (MemberKind::Symlink(text), _) => {
                    let folder = place.parent().unwrap_or(place);
                    let way = pathdiff::diff_paths(merged.place_of(&folder.join(text)), folder);
                    let way = way.filter(|way| *way != Path::new("")).unwrap_or(".".into());
                    sys::symlink(way.as_path(), &path)
                }
                (_, Some(number)) => {
                    match self.shown.get(&number) {
                        Some(first) => fs::hard_link(self.root.join(first), &path)?,
                        None => {
                            fs::rename(contents.join(number.to_string()), &path)?;
                            let file = File::options().write(true).open(&path)?;
                            file.set_modified(SystemTime::UNIX_EPOCH)?;
                            sys::set_mode(&file, mode | 0o600)?;
                            self.shown.insert(number, place.clone());
                        }
                    }
                    id = sys::file_id(&path.metadata()?);
                    Ok(())
                }
                _ => Ok(()),
            };
            make().in_file(self.store.path.join(place))?;
            let is_on_disk = visible.kind != MemberKind::Special;
            self.nodes.insert(place.clone(), Node { member: visible.member, is_on_disk, id });
        }
        Ok(())
    }

    /// The real path of its folder.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Its configuration and layers.
    pub fn image(&self) -> &Image {
        &self.store.images[self.position]
    }

    /// What the image says of a file. For a hard link, that is what it says of the file itself.
    pub fn attributes(&self, relative: &Path) -> Option<&Attributes> {
        let (layer, at) = self.nodes.get(relative)?.member?;
        let member = &self.layers[layer][at];
        let is_file = |other: &&Member| {
            other.contents == member.contents && matches!(other.kind, MemberKind::File { .. })
        };
        let file = matches!(member.kind, MemberKind::HardLink(_))
            .then(|| self.layers.iter().flatten().find(is_file));
        Some(&file.flatten().unwrap_or(member).attributes)
    }

    /// Whether a program gets rights from its file, which its copy in the folder does not show.
    pub(crate) fn is_privileged(&self, relative: &Path) -> bool {
        self.attributes(relative).is_some_and(|attributes| {
            attributes.mode & 0o6000 != 0
                || attributes.records.iter().any(|(key, _)| key.ends_with("security.capability"))
        })
    }
}
