//! What a container sees: layers over each other, with their whiteouts and opaque folders.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use kpack_base::{Error, Refusal, Result};

use super::layer::{Member, MemberKind};

const WHITEOUT: &str = ".wh.";
const OPAQUE: &str = ".wh..wh..opq";
/// As in Linux.
const LINK_LIMIT: usize = 40;

/// The member that is at a path.
#[derive(Clone, Debug)]
pub(super) struct Visible {
    /// Its layer, and its position in that. `None` for a folder that is only implied.
    pub member: Option<(usize, usize)>,
    /// The last layer that wrote it, or something in it.
    layer: usize,
    /// For a hard link, that of its file.
    pub kind: MemberKind,
    pub contents: Option<usize>,
}

/// By path, in which a folder comes right before what it holds.
#[derive(Debug, Default)]
pub(super) struct Merged(pub BTreeMap<PathBuf, Visible>);

impl Merged {
    /// Where a folder is, if its links are followed as in a process whose root is the image.
    pub fn resolve(&self, folder: &Path) -> PathBuf {
        let parts = |path: &Path| {
            Vec::from_iter(path.components().rev().map(|part| part.as_os_str().to_owned()))
        };
        let (mut real, mut rest): (_, Vec<OsString>) = (PathBuf::new(), parts(folder));
        let mut links = 0;
        while let Some(part) = rest.pop() {
            match Path::new(&part).components().next() {
                Some(Component::Normal(name)) => real.push(name),
                Some(Component::ParentDir) => drop(real.pop()),
                Some(Component::RootDir) => real.clear(),
                _ => {}
            }
            if let Some(Visible { kind: MemberKind::Symlink(text), .. }) = self.0.get(&real)
                && links < LINK_LIMIT
            {
                links += 1;
                real.pop();
                rest.extend(parts(text));
            }
        }
        real
    }

    /// The same for a path whose last name is not followed.
    pub fn place_of(&self, path: &Path) -> PathBuf {
        match path.parent().zip(path.file_name()) {
            Some((folder, name)) => self.resolve(folder).join(name),
            None => self.resolve(path),
        }
    }

    /// Removes what is at a path or below it, if a layer under `layer` put it there.
    fn remove_below(&mut self, path: &Path, layer: usize, keeps_folder: bool) {
        let below = self.0.range(path.to_owned()..).take_while(|(own, _)| own.starts_with(path));
        let going =
            below.filter(|(own, visible)| visible.layer < layer && !(keeps_folder && *own == path));
        for path in Vec::from_iter(going.map(|(own, _)| own.clone())) {
            self.0.remove(&path);
        }
    }

    /// Lays a member over what is there, and notes in it where it lands.
    pub fn add(
        &mut self,
        (layer, position): (usize, usize),
        member: &mut Member,
        has_whiteouts: bool,
    ) -> Result<()> {
        member.place = self.place_of(&member.name);
        let Some((folder, name)) = member.place.parent().zip(member.place.file_name()) else {
            return Ok(());
        };
        if let Some(hidden) =
            name.to_str().and_then(|name| name.strip_prefix(WHITEOUT)).filter(|_| has_whiteouts)
        {
            let is_opaque = name == OPAQUE;
            self.remove_below(
                &if is_opaque { folder.to_owned() } else { folder.join(hidden) },
                layer,
                is_opaque,
            );
            return Ok(());
        }
        for above in folder.ancestors().filter(|above| *above != "") {
            let implied = Visible { member: None, layer, kind: MemberKind::Folder, contents: None };
            let visible = self.0.entry(above.to_owned()).or_insert(implied);
            if visible.kind != MemberKind::Folder {
                let cause =
                    format!("its member {:?} is inside {above:?}, which is no folder", member.name);
                return Err(Refusal::UnsafePath.because(cause));
            }
            visible.layer = layer;
        }
        let mut kind = member.kind.clone();
        if let MemberKind::HardLink(target) = &member.kind {
            let file = self
                .0
                .get(&self.place_of(target))
                .filter(|visible| visible.kind != MemberKind::Folder);
            let absent = || {
                Error::malformed(format!(
                    "its member {:?} is a link to {target:?}, which is not there",
                    member.name
                ))
            };
            let file = file.ok_or_else(absent)?;
            (kind, member.contents) = (file.kind.clone(), file.contents);
        }
        if kind != MemberKind::Folder
            || self.0.get(&member.place).is_some_and(|visible| visible.kind != kind)
        {
            self.remove_below(&member.place, usize::MAX, false);
        }
        let visible =
            Visible { member: Some((layer, position)), layer, kind, contents: member.contents };
        self.0.insert(member.place.clone(), visible);
        Ok(())
    }
}
