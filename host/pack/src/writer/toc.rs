//! Collecting entries, and encoding them as a table of contents.

use kpack_core::stamp::Stamp;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use kpack_base::{Error, ErrorKind, Result};
use kpack_core::archive::{Header, Scheme};
use kpack_core::limits;

use super::msgpack::Document;
use super::options::WriteOptions;

/// One stored object, which several entries may share.
#[derive(Debug)]
pub(super) struct Blob {
    pub range: Range<u64>,
    pub size: u64,
    pub checksum: Option<u32>,
}

#[derive(Debug)]
struct Row {
    target: usize,
    ordinal: usize,
    metadata: Vec<u8>,
}

/// Distinct strings, numbered in order of arrival.
#[derive(Debug, Default)]
struct Names {
    list: Vec<String>,
    numbers: HashMap<String, usize>,
}

impl Names {
    fn number(&mut self, name: &str) -> usize {
        self.numbers.get(name).copied().unwrap_or_else(|| {
            self.list.push(name.to_owned());
            *self.numbers.entry(name.to_owned()).or_insert(self.list.len() - 1)
        })
    }
}

#[derive(Debug, Default)]
pub(super) struct TocBuilder {
    pub group: String,
    pub family: String,
    pub blobs: Vec<Blob>,
    /// By kernel name and target.
    pub stamps: BTreeMap<String, BTreeMap<String, Stamp>>,
    keys: Names,
    targets: Names,
    /// The rows of each key.
    rows: Vec<Vec<Row>>,
    taken: HashSet<(usize, usize)>,
}

impl TocBuilder {
    pub fn declare(&mut self, target: &str) {
        self.targets.number(target);
    }

    /// Refuses an entry that cannot be added, before its bytes are written.
    pub fn admit(&self, key: &str, target: &str) -> Result<()> {
        let invalid = |cause: String| Err(Error::new(ErrorKind::InvalidArgument, cause));
        let numbers = self.keys.numbers.get(key).zip(self.targets.numbers.get(target));
        if numbers.is_some_and(|(&key, &target)| self.taken.contains(&(key, target))) {
            return invalid(format!("{key} for {target} is given twice"));
        }
        if key.contains('\0') || target.contains('\0') {
            return invalid(format!("{key:?} for {target:?}: C cannot ask for a name with a NUL"));
        }
        if self.taken.len() == limits::ENTRIES {
            return Err(kpack_core::Error::TooManyEntries.into());
        }
        Ok(())
    }

    pub fn push(&mut self, key: &str, target: &str, ordinal: usize, metadata: &[u8]) {
        let key = self.keys.number(key);
        let target = self.targets.number(target);
        self.taken.insert((key, target));
        self.rows.resize_with(self.keys.list.len(), Vec::new);
        self.rows[key].push(Row { target, ordinal, metadata: metadata.to_owned() });
    }

    /// How many entries have each ordinal.
    pub fn uses(&self) -> Vec<u64> {
        let mut uses = vec![0; self.blobs.len()];
        self.rows.iter().flatten().for_each(|row| uses[row.ordinal] += 1);
        uses
    }

    /// `ordinals` has the new ordinal for each old one.
    pub fn renumber(&mut self, ordinals: &[usize]) {
        self.rows.iter_mut().flatten().for_each(|row| row.ordinal = ordinals[row.ordinal]);
    }

    pub fn encode(&self, options: &WriteOptions, payload: Range<u64>) -> Result<Vec<u8>> {
        let compressed = options.scheme != Scheme::None;
        let mut toc = Document::default();
        let is_stamped = !options.plain && !self.stamps.is_empty();
        toc.map(7 + usize::from(compressed) + usize::from(is_stamped));
        toc.str("format_version").uint(Header::VERSION.into());
        toc.str("group_name").str(&self.group).str("gfx_arch_family").str(&self.family);
        toc.str("gfx_arches").strings(&self.targets.list);
        toc.str("toc").map(self.rows.len());
        for (key, rows) in self.keys.list.iter().zip(&self.rows) {
            toc.str(key).map(rows.len());
            for row in rows {
                self.encode_row(&mut toc, row, compressed && !options.plain);
            }
        }
        toc.str("compression_scheme").str(options.scheme.name());
        if compressed {
            toc.str("zstd_offset").uint(payload.start);
            toc.str("zstd_size").uint(payload.end - payload.start);
        } else {
            toc.str("blobs").array(self.blobs.len());
            for blob in &self.blobs {
                toc.map(2).str("offset").uint(blob.range.start).str("size").uint(blob.size);
            }
        }
        if is_stamped {
            self.encode_stamps(&mut toc);
        }
        match toc.finish() {
            toc if toc.len() as u64 <= limits::TOC_BYTES => Ok(toc),
            toc => Err(kpack_core::Error::TocTooLarge(toc.len() as u64).into()),
        }
    }

    fn encode_stamps(&self, toc: &mut Document) {
        toc.str("build_stamps").map(self.stamps.len());
        for (name, stamps) in &self.stamps {
            toc.str(name).map(stamps.len());
            for (target, stamp) in stamps {
                toc.str(target).str(&stamp.to_string());
            }
        }
    }

    fn encode_row(&self, toc: &mut Document, row: &Row, with_frame: bool) {
        let Blob { range, size, checksum } = &self.blobs[row.ordinal];
        let numbers = [
            ("ordinal", Some(row.ordinal as u64)),
            ("original_size", Some(*size)),
            ("frame_offset", with_frame.then_some(range.start)),
            ("frame_size", with_frame.then_some(range.end - range.start)),
            ("checksum", checksum.map(u64::from)),
        ];
        let numbers = numbers.into_iter().filter_map(|(name, value)| Some((name, value?)));
        let fields = 1 + numbers.clone().count() + usize::from(!row.metadata.is_empty());
        toc.str(&self.targets.list[row.target]).map(fields).str("type").str("hsaco");
        for (name, value) in numbers {
            toc.str(name).uint(value);
        }
        if !row.metadata.is_empty() {
            toc.str("metadata").raw(&row.metadata);
        }
    }
}
