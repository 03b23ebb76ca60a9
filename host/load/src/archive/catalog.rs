//! What is known about an archive file, which stays useful while the file is closed.

use std::ops::Range;

use kpack_base::input::Input;
use kpack_base::sys::{FileVersion, ForkSafeMutex};
use kpack_base::{Error, ErrorKind, InFile, Result};
use kpack_core::archive::{Chain, Entry, Header, Index, Stored};

/// An archive's table of contents, and the frames that have been found so far.
#[derive(Debug)]
pub struct Catalog {
    /// The table of contents.
    pub index: Index,
    /// The state of the file that the index describes.
    pub version: FileVersion,
    walked: ForkSafeMutex<Walked>,
}

/// AMD's layout does not say where frames are, so its chain is walked as far as needed, once.
#[derive(Debug, Default)]
struct Walked {
    frames: Vec<Range<u64>>,
    rest: Option<Chain>,
}

impl Catalog {
    /// Reads and checks the header and the table of contents.
    pub fn read(input: &Input) -> Result<Self> {
        if input.is_empty() {
            return Err(Error::new(ErrorKind::Io, "the file is empty").in_file(input.path()));
        }
        let mut start = [0; Header::LEN];
        let start = &mut start[..input.len().min(Header::LEN as u64) as usize];
        input.read_exact_at(0, start)?;
        let header = Header::parse(start, input.len()).in_file(input.path())?;
        let index =
            Index::parse(&header, &input.read(header.toc_range())?).in_file(input.path())?;
        Ok(Self { index, version: FileVersion::of(input.metadata()), walked: Default::default() })
    }

    /// Whether the archive lists exactly this target.
    pub fn declares(&self, target: &str) -> bool {
        self.index.targets().any(|declared| declared == target)
    }

    /// Where an entry's stored bytes are in `input`, which is this archive's file.
    pub fn locate(&self, entry: &Entry<'_>, input: &Input) -> Result<Stored> {
        self.index.locate(entry, |ordinal| self.chained_frame(ordinal, input)).in_file(input.path())
    }

    /// The frame with this ordinal according to the chain, if there is one.
    pub fn chained_frame(&self, ordinal: u64, mut input: &Input) -> Result<Option<Range<u64>>> {
        self.walked.with(|Walked { frames, rest }| {
            let rest = match rest {
                Some(rest) => rest,
                None => rest.insert(self.index.chain(&mut input)?),
            };
            if ordinal >= frames.len() as u64 + u64::from(rest.frames_left()) {
                return Ok(None);
            }
            while frames.len() as u64 <= ordinal {
                frames.try_reserve(1).map_err(|_| kpack_core::Error::OutOfMemory)?;
                frames.extend(rest.next(&mut input)?);
            }
            Ok(Some(frames[ordinal as usize].clone()))
        })
    }
}
