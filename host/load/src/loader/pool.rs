//! The archives that a loader has seen: every table of contents, and a few open files.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kpack_base::input::Input;
use kpack_base::sys::{self, FileVersion, ForkSafeMutex};
use kpack_base::{InFile, Result};

use super::held::Held;
use crate::Archive;
use crate::archive::{Catalog, Decoders};

/// The most files to keep open: 64, but no more than a quarter of what the process may have.
fn open_files() -> usize {
    sys::open_file_limit().map_or(64, |limit| (limit / 4).clamp(1, 64) as usize)
}

/// An archive's place in the pool, which it keeps when its file changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct ArchiveId(usize);

/// An archive in the pool, as it was last seen.
pub(super) struct KnownArchive {
    pub id: ArchiveId,
    pub catalog: Arc<Catalog>,
}

#[derive(Debug, Default)]
pub(super) struct Pool {
    state: ForkSafeMutex<PoolState>,
    decoders: Arc<Decoders>,
    /// These stand for whatever has their paths now.
    pub held: Held,
    /// How to open the others, if not as usual.
    pub opener: Option<fn(&Path) -> Result<Input>>,
}

#[derive(Debug, Default)]
struct PoolState {
    slots: Vec<Slot>,
    ids: HashMap<PathBuf, ArchiveId>,
    open: Vec<ArchiveId>,
    clock: u64,
}

#[derive(Debug)]
struct Slot {
    path: PathBuf,
    catalog: Arc<Catalog>,
    input: Option<Arc<Input>>,
    last_use: u64,
}

impl PoolState {
    fn touch(&mut self, id: ArchiveId) -> &mut Slot {
        self.clock += 1;
        self.slots[id.0].last_use = self.clock;
        &mut self.slots[id.0]
    }

    fn install(&mut self, archive: &Archive) -> ArchiveId {
        let path = archive.path();
        let catalog = &archive.catalog;
        let id = *self.ids.entry(path.to_owned()).or_insert(ArchiveId(self.slots.len()));
        if id.0 == self.slots.len() {
            self.slots.push(Slot {
                path: path.to_owned(),
                catalog: catalog.clone(),
                input: None,
                last_use: 0,
            });
        }
        let slot = self.touch(id);
        slot.catalog = catalog.clone();
        if slot.input.replace(archive.input.clone()).is_none() {
            self.open.push(id);
        }
        let most = open_files();
        while self.open.len() > most {
            self.close_least_used();
        }
        id
    }

    /// A fetch that is under way keeps its file open until it ends.
    fn close_least_used(&mut self) {
        let oldest = (0..self.open.len()).min_by_key(|&at| self.slots[self.open[at].0].last_use);
        if let Some(at) = oldest {
            self.slots[self.open.swap_remove(at).0].input = None;
        }
    }
}

impl Pool {
    /// What the file at `path` holds now. It is parsed only if it is new or has changed.
    pub fn refresh(&self, path: &Path) -> Result<KnownArchive> {
        let version = match self.held.at(path) {
            Some(held) => FileVersion::of(held.metadata()),
            None => FileVersion::of(&path.metadata().in_file(path)?),
        };
        match self.known(path, version) {
            Some(known) => Ok(known),
            None => {
                self.open(path).map(|(id, archive)| KnownArchive { id, catalog: archive.catalog })
            }
        }
    }

    /// The archive, if its table of contents passes `test`. A closed file is opened again.
    pub fn archive_if(
        &self,
        id: ArchiveId,
        test: impl Fn(&Catalog) -> bool,
    ) -> Result<Option<Archive>> {
        let (catalog, input) = self.state.with(|state| {
            let slot = state.touch(id);
            (slot.catalog.clone(), slot.input.clone())
        });
        if !test(&catalog) {
            return Ok(None);
        }
        if let Some(input) = input {
            return Ok(Some(Archive { input, catalog, decoders: self.decoders.clone() }));
        }
        let (_, archive) = self.open(&self.path(id))?;
        Ok(test(&archive.catalog).then_some(archive))
    }

    pub fn path(&self, id: ArchiveId) -> PathBuf {
        self.state.with(|state| state.slots[id.0].path.clone())
    }

    /// The archive's table of contents, as it was last seen.
    pub fn catalog(&self, id: ArchiveId) -> Arc<Catalog> {
        self.state.with(|state| state.slots[id.0].catalog.clone())
    }

    /// Closes every file that no fetch is using, and tells whether the pool had any open.
    pub fn close_idle(&self) -> bool {
        self.state.with(|state| {
            let open = std::mem::take(&mut state.open);
            for id in &open {
                state.slots[id.0].input = None;
            }
            !open.is_empty()
        })
    }

    fn known(&self, path: &Path, version: FileVersion) -> Option<KnownArchive> {
        self.state.with(|state| {
            let id = *state.ids.get(path)?;
            let catalog = &state.slots[id.0].catalog;
            (catalog.version == version).then(|| KnownArchive { id, catalog: catalog.clone() })
        })
    }

    fn open(&self, path: &Path) -> Result<(ArchiveId, Archive)> {
        let open = || self.opener.unwrap_or(Input::open)(path).map(Arc::new);
        let input = match self.held.at(path).map_or_else(open, Ok) {
            Err(error) if error.is_exhaustion() && self.close_idle() => open()?,
            opened => opened?,
        };
        let catalog = match self.known(path, FileVersion::of(input.metadata())) {
            Some(known) => known.catalog,
            None => Arc::new(Catalog::read(&input)?),
        };
        let archive = Archive { input, catalog, decoders: self.decoders.clone() };
        Ok((self.state.with(|state| state.install(&archive)), archive))
    }
}
