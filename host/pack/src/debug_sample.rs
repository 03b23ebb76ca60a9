//! Telling from a few objects of each file whether stripping would help.

use std::sync::Arc;

use kpack_base::Result;
use kpack_base::input::Input;
use kpack_binary::{code_object_sections, debug_bytes, is_debug_section};
use kpack_install::note::{NoteKind, Notes};
use kpack_install::{Found, Kind};
use kpack_load::Archive;

use crate::stripping::notable_share;

const OBJECTS_PER_FILE: usize = 16;
/// How much may be decoded. Of an object that is not compressed, only the headers are read.
const BYTES_PER_FILE: u64 = 4 << 20;
const BYTES_PER_SCAN: u64 = 32 << 20;

#[derive(Default)]
pub(crate) struct DebugSampler {
    decoded: u64,
    pub notes: Notes,
}

/// What was seen of one file.
#[derive(Default)]
struct Sample {
    /// How many bytes may still be decoded.
    room: u64,
    objects: usize,
    bytes: u64,
    debug_bytes: u64,
}

/// A few items, from all over.
fn spread<T>(items: &[T]) -> impl Iterator<Item = &T> {
    items.iter().step_by(items.len().div_ceil(OBJECTS_PER_FILE).max(1))
}

impl Sample {
    fn add(&mut self, bytes: u64, debug_bytes: u64) {
        self.objects += 1;
        self.bytes += bytes;
        self.debug_bytes += debug_bytes.min(bytes);
    }

    fn decode(&mut self, size: u64, read: impl FnOnce() -> Result<Vec<u8>>) -> Result<()> {
        let Some(room) = self.room.checked_sub(size) else { return Ok(()) };
        self.room = room;
        let object = read()?;
        let sections = code_object_sections(&object).into_iter().flatten();
        self.add(
            size,
            sections.filter(|(name, _)| is_debug_section(name)).map(|section| section.1).sum(),
        );
        Ok(())
    }

    /// Returns how many objects the file has.
    fn take(&mut self, found: &Found) -> Result<usize> {
        if found.kind == Kind::Archive {
            let archive = Archive::open(found.path())?;
            let entries = Vec::from_iter(archive.index().entries());
            for entry in spread(&entries) {
                let size = entry.size.unwrap_or(u64::MAX);
                self.decode(size, || archive.fetch(entry.key, entry.target))?;
            }
            return Ok(entries.len());
        }
        let input = Arc::new(Input::open(&found.path())?);
        let bundles = found.bundles()?;
        for bundle in spread(bundles) {
            // To reach a later object of a compressed bundle, all before it must be decoded.
            let Some((_, first)) = bundle.code().next() else { continue };
            match bundle.file_range(first) {
                Some(range) => self.add(first.size(), debug_bytes(&input.window(range)?)?),
                None => self.decode(first.size(), || bundle.reader(&input).read(first))?,
            }
        }
        Ok(bundles.iter().map(|bundle| bundle.code().count()).sum())
    }
}

impl DebugSampler {
    pub fn look_at(&mut self, found: &Found) {
        if found.kind != Kind::Archive && !found.has_bundles() {
            return;
        }
        let room = BYTES_PER_FILE.min(BYTES_PER_SCAN - self.decoded);
        let mut sample = Sample { room, ..Sample::default() };
        let taken = sample.take(found);
        self.decoded += room - sample.room;
        // Finding damaged code is the job of `check`. Here it only means that there is no hint.
        if let (Ok(all), Some(share)) = (taken, notable_share(sample.debug_bytes, sample.bytes)) {
            let note = format_args!(
                "debug sections are {share}% of a sample of {} of its {all} objects; --strip-debug removes them",
                sample.objects
            );
            self.notes.about(&found.path(), NoteKind::Hint, note);
        }
    }
}
