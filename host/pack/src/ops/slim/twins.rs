//! `--smallest`: equal files become hard links of one.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::path::PathBuf;

use kpack_base::{InFile, Progress, Result, sys};
use kpack_install::image::Form;
use kpack_install::machine::Override;
use kpack_install::targets::{Reach, Selection, TargetId, TargetKind};
use kpack_install::{Found, Install};

use crate::change::access::{extended_attributes, readers_within};

/// The sets of files that the plan takes for hard links, though they are not yet.
#[derive(Default)]
pub(super) struct Twins {
    /// The real paths of each set.
    pub sets: Vec<Vec<PathBuf>>,
    /// What they take now beyond one file of each.
    pub extra_bytes: u64,
}

/// What the names of one file must share.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Likeness {
    mode_and_owner: [u64; 3],
    attributes: Vec<(OsString, Vec<u8>)>,
    /// The layer of an image, or the file system. No link leads from one to another.
    volume: u64,
}

impl Likeness {
    fn of(install: &Install, file: &Found) -> Result<Self> {
        if let Some(image) = install.image() {
            let own = image.attributes(&file.relative).cloned().unwrap_or_default();
            let attributes = own.records.into_iter().filter(|(key, _)| !key.ends_with("time"));
            let member = image.nodes.get(&file.relative).and_then(|node| node.member);
            return Ok(Self {
                mode_and_owner: [own.mode.into(), own.ids[0], own.ids[1]],
                attributes: attributes.map(|(key, value)| (key.into(), value)).collect(),
                volume: member.map_or(0, |(layer, _)| layer as u64),
            });
        }
        let metadata = file.real.metadata().in_file(file.path())?;
        Ok(Self {
            mode_and_owner: sys::mode_and_owner(&metadata).map(u64::from),
            attributes: extended_attributes(&file.real).in_file(file.path())?,
            volume: sys::file_id(&metadata).map_or(0, sys::FileId::device),
        })
    }
}

impl Twins {
    /// Finds them, and has the install take them for hard links.
    pub fn join(install: &mut Install, keep: &Selection, progress: &Progress) -> Result<Self> {
        let mut twins = Self::default();
        let is_zip = install.image().is_some_and(|image| image.store.form == Form::Zip);
        if cfg!(windows) || install.is_wheel() || is_zip {
            return Ok(twins);
        }
        // Most database files are about to go, and reading them would take longer than all the rest.
        let gpus = keep.expanded(&[TargetKind::Family, TargetKind::Generic]);
        let overrides = gpus.targets().iter().flat_map(|gpu| Override::all_for(gpu.processor()));
        let others = overrides.map(|setting| TargetId::of_label(setting.loads));
        let siblings = gpus.targets().iter().filter_map(TargetId::sibling);
        let code = Selection::new(
            gpus.targets().iter().cloned().chain(others).chain(siblings),
            Reach::Loadable,
        );
        let may_stay = |file: &Found| {
            file.database.as_ref().is_none_or(|database| code.includes_database(&database.target))
        };
        let equal = install.equal_files(may_stay, progress)?;
        let all =
            HashSet::from_iter(equal.iter().flatten().flatten().map(|name| name.real.clone()));
        let (records, debian) = (install.owners(), install.debian_owners(&all));
        for files in equal {
            let mut alike = BTreeMap::<_, Vec<_>>::new();
            for names in files {
                let file = names[0];
                let package = (records.get(&file.real), debian.get(&file.real));
                let readers = readers_within(&install.path, &file.path());
                alike
                    .entry((Likeness::of(install, file)?, package, readers))
                    .or_default()
                    .push(names);
            }
            for files in alike.into_values().filter(|files| files.len() > 1) {
                twins.extra_bytes += files[0][0].len * (files.len() as u64 - 1);
                twins.sets.push(files.iter().flatten().map(|name| name.real.clone()).collect());
            }
        }
        install.take_for_hard_links(&twins.sets)?;
        Ok(twins)
    }

    /// Of the files that stay as they are, each that is to be replaced by a link, and to which.
    pub fn links<'a>(
        &self,
        install: &'a Install,
        is_unchanged: impl Fn(&Found) -> bool,
    ) -> Vec<(&'a Found, &'a Found)> {
        let mut links = Vec::new();
        for set in &self.sets {
            let mut names =
                set.iter().filter_map(|real| install.find(real)).filter(|name| is_unchanged(name));
            let Some(first) = names.next() else { continue };
            links.extend(
                names.filter(|name| name.version != first.version).map(|name| (name, first)),
            );
        }
        links
    }
}
