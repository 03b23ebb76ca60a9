//! Keeping the unstripped code of a split, in archives for a debugging run.

use std::collections::BTreeMap;
use std::mem::replace;
use std::path::{Path, PathBuf};

use kpack_base::Result;

use super::binary::Code;
use super::packing::Packing;
use crate::change::{Change, Content, Entries, Guard};
use crate::stripping::{Stripped, Stripper};

impl Packing {
    /// All lie in one folder, since the loader does not search a folder's folders.
    fn debug_path(&self, archive: &Path) -> Option<PathBuf> {
        let name = archive.file_name()?.to_string_lossy();
        Some(self.settings.debug_dir.as_ref()?.join(format!("{}{name}", self.debug_prefix)))
    }

    /// Each debug archive, with the keys and targets that it will hold.
    pub fn debug_archives(&self) -> BTreeMap<PathBuf, Entries> {
        let archives = self.archives().into_iter();
        archives.filter_map(|(path, entries)| Some((self.debug_path(&path)?, entries))).collect()
    }

    pub fn declare_originals(&self, guard: &mut Guard) {
        for (path, entries) in self.debug_archives() {
            guard.writes_elsewhere(path, Content::Archive(entries));
        }
    }

    /// Writes the debug archives, if any are wanted. They are what the split would write without
    /// stripping, so they have the same keys and stamps.
    pub(super) fn write_originals(
        &mut self,
        change: &mut Change,
        metadata: &dyn Fn(usize, &Code<'_>) -> Vec<u8>,
        stripper: &Stripper,
    ) -> Result<()> {
        // Code without debug sections must not replace an earlier run's, which had them.
        let is_stripped = stripper.total().is_some_and(|total| total.objects > 0);
        if self.settings.debug_dir.is_none() || !is_stripped {
            return Ok(());
        }
        let mut destinations = self.destinations.clone();
        for destination in destinations.values_mut() {
            destination.path = self.debug_path(&destination.path).expect("an archive has a name");
        }
        let mut settings = self.settings.clone();
        settings.strip_debug = false;
        settings.debug_dir = None;
        settings.progress = settings.progress.only_cancelling();
        settings.is_in_place = false;
        let destinations = replace(&mut self.destinations, destinations);
        let settings = replace(&mut self.settings, settings);
        let written = self.write(change, metadata);
        self.destinations = destinations;
        self.settings = settings;

        let debug_archives =
            Vec::from_iter(written?.archives.into_iter().map(|archive| archive.path));
        stripper.add(Stripped { debug_archives, ..Stripped::default() });
        Ok(())
    }
}
