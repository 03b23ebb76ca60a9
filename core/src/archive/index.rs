//! The table of contents, owned and hashed.

use alloc::string::String;
use alloc::vec::Vec;
use core::hash::BuildHasher;
use core::ops::Range;

use hashbrown::{DefaultHashBuilder, HashTable};

use super::{Chain, Entry, Header, Scheme, Source, Stored, Toc};
use crate::stamp::{BinaryStamps, Stamp};
use crate::{Error, Result};

/// A table of contents with look-ups in constant time. Building one never aborts for memory.
///
/// ```
/// use kpack_core::archive::{Header, Index};
///
/// # let bytes = &include_bytes!("../../../test_assets/archives/test_noop.kpack")[..];
/// let header = Header::parse(bytes, bytes.len() as u64)?;
/// let index = Index::parse(&header, &bytes[header.toc_range().start as usize..])?;
/// assert_eq!(index.find("lib/libtest.so#0", "gfx906").unwrap().size, Some(219));
/// # Ok::<(), kpack_core::Error>(())
/// ```
#[derive(Debug)]
pub struct Index {
    header: Header,
    scheme: Scheme,
    group: Span,
    family: Span,
    targets: Vec<Span>,
    blobs: Vec<Range<u64>>,
    region: Range<u64>,
    table: Table,
}

/// A range of an arena. Arenas are no larger than the TOC, whose limit fits 32 bits.
#[derive(Clone, Copy, Debug, Default)]
struct Span(u32, u32);

impl Span {
    fn of(start: usize, len: usize) -> Self {
        Self(start as u32, (start + len) as u32)
    }

    fn range(self) -> Range<usize> {
        self.0 as usize..self.1 as usize
    }
}

/// An [`Entry`] whose text lives in the arenas.
#[derive(Debug)]
struct Slot {
    key: Span,
    target: Span,
    metadata: Span,
    ordinal: u64,
    size: Option<u64>,
    checksum: Option<u32>,
    frame: Option<Range<u64>>,
}

/// The stamp of one binary's code for one target.
#[derive(Debug)]
struct StampSlot {
    kernel_name: Span,
    target: Span,
    stamp: Stamp,
}

#[derive(Debug, Default)]
struct Table {
    text: String,
    metadata: Vec<u8>,
    slots: Vec<Slot>,
    /// Each slot's hash and position.
    positions: HashTable<(u64, usize)>,
    stamps: Vec<StampSlot>,
    /// Each stamp's hash and position.
    stamp_positions: HashTable<(u64, usize)>,
    hasher: DefaultHashBuilder,
}

fn out_of_memory<E>(_: E) -> Error {
    Error::OutOfMemory
}

impl Table {
    /// Room for what so long a TOC usually holds. Growing step by step touches twice the pages,
    /// and page faults are most of an open.
    fn sized_for(toc_len: usize) -> Result<Self> {
        const USUAL_ENTRY_BYTES: usize = 112;
        let (mut table, entries) = (Self::default(), toc_len / USUAL_ENTRY_BYTES);
        table.text.try_reserve_exact(toc_len / 3).map_err(out_of_memory)?;
        table.slots.try_reserve_exact(entries).map_err(out_of_memory)?;
        table.positions.try_reserve(entries, |&(hash, _)| hash).map_err(out_of_memory)?;
        Ok(table)
    }

    fn text(&self, span: Span) -> &str {
        self.text.get(span.range()).unwrap_or_default()
    }

    fn keep(&mut self, text: &str) -> Result<Span> {
        self.text.try_reserve(text.len()).map_err(out_of_memory)?;
        let span = Span::of(self.text.len(), text.len());
        self.text.push_str(text);
        Ok(span)
    }

    fn position(&self, hash: u64, key: &str, target: &str) -> Option<usize> {
        let matches = |slot: &Slot| self.text(slot.key) == key && self.text(slot.target) == target;
        let found = self.positions.find(hash, |&(_, at)| self.slots.get(at).is_some_and(matches));
        found.map(|&(_, position)| position)
    }

    fn insert(&mut self, key: Span, key_hash: u64, entry: Entry<'_>) -> Result<()> {
        let hash = self.hasher.hash_one((key_hash, entry.target));
        let metadata = Span::of(self.metadata.len(), entry.metadata.len());
        self.metadata.try_reserve(entry.metadata.len()).map_err(out_of_memory)?;
        self.metadata.extend_from_slice(entry.metadata);
        let Entry { ordinal, size, checksum, frame, .. } = entry;
        let target = self.keep(entry.target)?;
        let slot = Slot { key, target, metadata, ordinal, size, checksum, frame };
        let duplicate = self.position(hash, entry.key, entry.target);
        if let Some(earlier) = duplicate.and_then(|position| self.slots.get_mut(position)) {
            *earlier = slot;
            return Ok(());
        }
        self.slots.try_reserve(1).map_err(out_of_memory)?;
        self.positions.try_reserve(1, |&(hash, _)| hash).map_err(out_of_memory)?;
        self.positions.insert_unique(hash, (hash, self.slots.len()), |&(hash, _)| hash);
        self.slots.push(slot);
        Ok(())
    }

    fn stamp_position(&self, hash: u64, kernel_name: &str, target: &str) -> Option<usize> {
        let matches = |slot: &StampSlot| {
            self.text(slot.target) == target && self.text(slot.kernel_name) == kernel_name
        };
        let is_at = |&(_, at): &(u64, usize)| self.stamps.get(at).is_some_and(matches);
        self.stamp_positions.find(hash, is_at).map(|&(_, position)| position)
    }

    fn insert_stamps(&mut self, stamps: BinaryStamps<'_>) -> Result<()> {
        for (name, targets) in stamps {
            let kernel_name = self.keep(name)?;
            let name_hash = self.hasher.hash_one(name);
            for (target, stamp) in targets {
                let hash = self.hasher.hash_one((name_hash, target));
                let duplicate = self.stamp_position(hash, name, target);
                if let Some(earlier) = duplicate.and_then(|at| self.stamps.get_mut(at)) {
                    earlier.stamp = stamp;
                    continue;
                }
                let target = self.keep(target)?;
                self.stamps.try_reserve(1).map_err(out_of_memory)?;
                let positions = &mut self.stamp_positions;
                positions.try_reserve(1, |&(hash, _)| hash).map_err(out_of_memory)?;
                positions.insert_unique(hash, (hash, self.stamps.len()), |&(hash, _)| hash);
                self.stamps.push(StampSlot { kernel_name, target, stamp });
            }
        }
        Ok(())
    }

    fn entry(&self, slot: &Slot) -> Entry<'_> {
        Entry {
            key: self.text(slot.key),
            target: self.text(slot.target),
            ordinal: slot.ordinal,
            size: slot.size,
            checksum: slot.checksum,
            frame: slot.frame.clone(),
            metadata: self.metadata.get(slot.metadata.range()).unwrap_or_default(),
        }
    }
}

fn collect<T>(items: impl ExactSizeIterator<Item = Result<T>>) -> Result<Vec<T>> {
    let mut collected = Vec::new();
    collected.try_reserve_exact(items.len()).map_err(out_of_memory)?;
    for item in items {
        collected.push(item?);
    }
    Ok(collected)
}

impl Index {
    /// Verifies and indexes the bytes of [`Header::toc_range`], which it does not keep.
    pub fn parse(header: &Header, bytes: &[u8]) -> Result<Self> {
        let mut table = Table::sized_for(bytes.len())?;
        // A key is kept and hashed once, however many targets it has.
        let mut current: Option<(&str, Span, u64)> = None;
        let toc = Toc::parse_visiting(header, bytes, |entry| {
            let (_, key, hash) = match current {
                Some(known) if core::ptr::eq(known.0, entry.key) => known,
                _ => {
                    let hash = table.hasher.hash_one(entry.key);
                    *current.insert((entry.key, table.keep(entry.key)?, hash))
                }
            };
            table.insert(key, hash, entry)
        })?;
        table.insert_stamps(toc.stamps.clone())?;
        Ok(Self {
            header: *header,
            scheme: toc.scheme(),
            group: table.keep(toc.group())?,
            family: table.keep(toc.family())?,
            targets: collect(toc.targets().map(|target| table.keep(target)))?,
            blobs: collect(toc.blobs.clone().map(Ok))?,
            region: toc.region,
            table,
        })
    }

    /// The header that the index was built from.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// See [`Toc::group`].
    pub fn group(&self) -> &str {
        self.table.text(self.group)
    }

    /// See [`Toc::family`].
    pub fn family(&self) -> &str {
        self.table.text(self.family)
    }

    /// How the objects are stored.
    pub fn scheme(&self) -> Scheme {
        self.scheme
    }

    /// The targets that the archive declares, in file order.
    pub fn targets(&self) -> impl ExactSizeIterator<Item = &str> {
        self.targets.iter().map(|&span| self.table.text(span))
    }

    /// Every entry, in file order.
    pub fn entries(&self) -> impl ExactSizeIterator<Item = Entry<'_>> {
        self.table.slots.iter().map(|slot| self.table.entry(slot))
    }

    /// The entry with exactly this key and target.
    pub fn find(&self, key: &str, target: &str) -> Option<Entry<'_>> {
        let table = &self.table;
        let hash = table.hasher.hash_one((table.hasher.hash_one(key), target));
        table.slots.get(table.position(hash, key, target)?).map(|slot| table.entry(slot))
    }

    /// The build stamp of a binary's code for exactly this target.
    pub fn stamp(&self, kernel_name: &str, target: &str) -> Option<Stamp> {
        let table = &self.table;
        let hash = table.hasher.hash_one((table.hasher.hash_one(kernel_name), target));
        table.stamps.get(table.stamp_position(hash, kernel_name, target)?).map(|slot| slot.stamp)
    }

    /// Each build stamp behind its kernel name and target, in file order.
    pub fn stamps(&self) -> impl Iterator<Item = (&str, &str, Stamp)> {
        let table = &self.table;
        let slots = table.stamps.iter();
        slots.map(|slot| (table.text(slot.kernel_name), table.text(slot.target), slot.stamp))
    }

    /// Starts a walk over the frames of a compressed archive.
    pub fn chain(&self, source: &mut impl Source) -> Result<Chain> {
        Chain::start(&self.header, self.region.clone(), source)
    }

    /// Where and how an entry is stored. For AMD's compressed layout, which does not say,
    /// `walk` is asked for the frame with the entry's ordinal.
    pub fn locate<E: From<Error>>(
        &self,
        entry: &Entry<'_>,
        walk: impl FnOnce(u64) -> Result<Option<Range<u64>>, E>,
    ) -> Result<Stored, E> {
        let range = match (self.scheme, &entry.frame) {
            (Scheme::None, _) => {
                usize::try_from(entry.ordinal).ok().and_then(|at| self.blobs.get(at)).cloned()
            }
            (_, Some(frame)) => Some(frame.clone()),
            (_, None) => walk(entry.ordinal)?,
        };
        Ok(Stored::new(&self.header, self.scheme, entry, range)?)
    }
}
