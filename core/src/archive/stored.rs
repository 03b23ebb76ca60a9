//! An object as it lies in the payload, and the checks that stand between it and a GPU.

use core::ops::Range;

use super::{Entry, Header};
use crate::checksum::checksum;
use crate::error::addressable;
use crate::source::Source;
use crate::zstd::{self, FrameHeader, Workspace};
use crate::{Error, Result, limits};

/// How an archive stores its objects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scheme {
    /// As they are.
    None,
    /// One zstd frame each.
    #[default]
    Zstd,
    /// One LZ4 block each, which needs the smallest decoder. AMD's loader cannot read these.
    Lz4,
    /// Filtered, and compressed behind a similar object: the smallest. AMD's loader cannot read these.
    #[cfg(feature = "alloc")]
    Dense,
}

impl Scheme {
    /// The value of `compression_scheme`.
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Zstd => "zstd-per-kernel",
            Self::Lz4 => "lz4-per-kernel",
            #[cfg(feature = "alloc")]
            Self::Dense => "dense-v1",
        }
    }

    pub(super) fn from_name(name: &str) -> Option<Self> {
        let known = [
            Self::None,
            Self::Zstd,
            Self::Lz4,
            #[cfg(feature = "alloc")]
            Self::Dense,
        ];
        known.into_iter().find(|scheme| scheme.name() == name)
    }

    /// Whether `stored` bytes could decode to `size`, so that a tiny frame cannot claim gigabytes.
    fn can_hold(self, stored: u64, size: u64) -> bool {
        match self {
            Self::None => size == stored,
            // Four bytes make a run-length block of 128 KiB.
            Self::Zstd => size <= stored.saturating_mul(32 << 10),
            // Each byte of a match length adds 255.
            Self::Lz4 => size <= stored.saturating_mul(255),
            // Unfiltering grows that fourfold.
            #[cfg(feature = "alloc")]
            Self::Dense => size <= stored.saturating_mul(128 << 10),
        }
    }
}

/// Where an object's stored bytes are, and what they must decode to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stored {
    range: Range<u64>,
    size: u64,
    checksum: Option<u32>,
    scheme: Scheme,
}

impl Stored {
    pub(super) fn new(
        header: &Header,
        scheme: Scheme,
        entry: &Entry<'_>,
        range: Option<Range<u64>>,
    ) -> Result<Self> {
        let range = range.ok_or(Error::OrdinalOutOfRange(entry.ordinal))?;
        let stored = range.end.saturating_sub(range.start);
        let size = entry.size.unwrap_or(stored);
        if size.max(stored) > limits::OBJECT_BYTES {
            return Err(Error::ObjectTooLarge(size.max(stored)));
        }
        if !header.payload_holds(&range) {
            return Err(Error::ObjectOutOfBounds);
        }
        if !scheme.can_hold(stored, size) {
            return Err(Error::SizeMismatch(size));
        }
        Ok(Self { range, size, checksum: entry.checksum, scheme })
    }

    /// The stored bytes' place in the archive.
    pub fn range(&self) -> Range<u64> {
        self.range.clone()
    }

    /// The decoded size.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// How the bytes are stored.
    pub fn scheme(&self) -> Scheme {
        self.scheme
    }

    /// The part of `buffer` that the decoded object will fill.
    pub fn fit<'b>(&self, buffer: &'b mut [u8]) -> Result<&'b mut [u8]> {
        let needed = addressable(self.size)?;
        buffer.get_mut(..needed).ok_or(Error::BufferTooSmall { needed })
    }

    /// Checks a decoded object's size and checksum.
    pub fn verify(&self, object: &[u8]) -> Result<()> {
        if object.len() as u64 != self.size {
            return Err(Error::SizeMismatch(self.size));
        }
        match self.checksum {
            Some(expected) if expected != checksum(object) => Err(Error::Checksum),
            _ => Ok(()),
        }
    }

    /// Holds a zstd frame's header against the entry, before a buffer for the object exists.
    ///
    /// Returns true if the frame ends with the entry's checksum. A decoder that verifies that one
    /// frame then makes [`Stored::verify`]'s second hash needless.
    pub fn check_zstd_frame(&self, frame: &[u8]) -> Result<bool> {
        let has_checksum = self.zstd_header(frame)?.has_checksum;
        let carried = frame.last_chunk().filter(|_| has_checksum).copied().map(u32::from_le_bytes);
        match carried.zip(self.checksum) {
            Some((carried, expected)) if carried != expected => Err(Error::Checksum),
            both => Ok(both.is_some()),
        }
    }

    /// A frame's header, if it agrees with the entry's size.
    pub(super) fn zstd_header(&self, frame: &[u8]) -> Result<FrameHeader> {
        let (_, header) = FrameHeader::parse(frame).map_err(|_| Error::BadFrame)?;
        if header.size.is_some_and(|size| size != self.size) {
            return Err(Error::SizeMismatch(self.size));
        }
        Ok(header)
    }

    /// Turns the stored bytes into the verified object, which is those bytes themselves or the
    /// start of `buffer`. zstd needs the `zstd` feature. A dense object needs more than its own
    /// bytes, so only an [`Archive`](super::Archive) can decode it.
    pub fn decode<'b>(&self, stored: &'b [u8], buffer: &'b mut [u8]) -> Result<&'b [u8]> {
        match self.scheme {
            Scheme::None => self.verify(stored).map(|()| stored),
            Scheme::Lz4 => self.decode_lz4(stored, buffer),
            #[cfg(feature = "zstd")]
            Scheme::Zstd => {
                let mut heap = alloc::vec::Vec::new();
                let all = 0..stored.len() as u64;
                self.decode_zstd(&mut { stored }, all, buffer, Workspace::in_heap(&mut heap)?)
            }
            #[cfg(feature = "alloc")]
            Scheme::Dense => Err(Error::NeedsArchive),
            #[cfg(not(feature = "zstd"))]
            Scheme::Zstd => Err(Error::ZstdDisabled),
        }
    }

    /// Decodes the frame in `range` of `source` into the start of `buffer`, and verifies it.
    pub(super) fn decode_zstd<'b>(
        &self,
        source: &mut dyn Source,
        range: Range<u64>,
        buffer: &'b mut [u8],
        workspace: &mut Workspace,
    ) -> Result<&'b [u8]> {
        let object = self.fit(buffer)?;
        let verified = zstd::decode(source, range, object, 0, workspace)?;
        if verified.is_none() || verified != self.checksum {
            self.verify(object)?;
        }
        Ok(object)
    }

    /// Checks the headers of a dense object and of its base, before any memory is taken for them.
    #[cfg(feature = "alloc")]
    pub fn dense_records(&self, source: &mut dyn Source) -> Result<crate::dense::Records> {
        // Nothing else would notice a wrong base.
        self.checksum.ok_or(Error::Toc(crate::Malformed::Missing("checksum")))?;
        crate::dense::Records::read(source, self.range(), self.size)
    }

    /// Decodes a dense object into the start of `buffer`, and verifies it.
    #[cfg(feature = "alloc")]
    pub(super) fn decode_dense<'b>(
        &self,
        source: &mut dyn Source,
        buffer: &'b mut [u8],
        workspace: &mut Workspace,
    ) -> Result<&'b [u8]> {
        let object = self.fit(buffer)?;
        self.dense_records(source)?.decode(source, object, workspace)?;
        self.verify(object)?;
        Ok(object)
    }

    fn decode_lz4<'b>(&self, block: &[u8], buffer: &'b mut [u8]) -> Result<&'b [u8]> {
        let object = self.fit(buffer)?;
        let len = lz4_flex::block::decompress_into(block, object).map_err(|_| Error::BadFrame)?;
        self.verify(object.get(..len).unwrap_or_default())?;
        Ok(object)
    }
}
