//! Opening an archive and getting an object out of it, with no heap.

use super::{Entry, Header, Scheme, Source, Stored, Toc, Workspace};
use crate::error::addressable;
use crate::target::Target;
use crate::{Error, Result};

/// An open archive that borrows all its memory.
///
/// ```
/// use kpack_core::archive::Archive;
/// use kpack_core::target::Target;
///
/// # let flash = include_bytes!("../../../test_assets/archives/test_noop.kpack");
/// let mut archive = Archive::from_slice(flash)?;
/// let entry = archive.best("lib/libtest.so#0", &Target::parse("gfx906:sramecc+:xnack-")?)?;
/// // An uncompressed object is used where it lies, so it needs no buffer.
/// assert!(archive.load(&entry, &mut [])?.starts_with(b"KERNEL2_GFX906"));
/// # Ok::<(), kpack_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Archive<'a, S = &'a [u8]> {
    toc: Toc<'a>,
    source: S,
    /// The whole archive, if it can be addressed.
    in_memory: Option<&'a [u8]>,
}

impl<'a> Archive<'a> {
    /// Opens an archive in memory or in mapped flash. The slice must end where the archive does.
    pub fn from_slice(bytes: &'a [u8]) -> Result<Self> {
        let header = Header::parse(bytes, bytes.len() as u64)?;
        let toc = Toc::parse(&header, crate::source::slice(bytes, header.toc_range())?)?;
        Ok(Self { toc, source: bytes, in_memory: Some(bytes) })
    }
}

impl<'a, S: Source> Archive<'a, S> {
    /// The size of the buffer that [`Archive::open`] needs.
    pub fn toc_size(source: &mut S) -> Result<usize> {
        let range = read_header(source)?.toc_range();
        addressable(range.end - range.start)
    }

    /// Opens an archive behind a [`Source`], and keeps its table of contents in `toc_buffer`.
    /// If that is too small, [`Error::BufferTooSmall`] tells the size.
    pub fn open(mut source: S, toc_buffer: &'a mut [u8]) -> Result<Self> {
        let header = read_header(&mut source)?;
        let range = header.toc_range();
        let needed = addressable(range.end - range.start)?;
        let bytes = toc_buffer.get_mut(..needed).ok_or(Error::BufferTooSmall { needed })?;
        source.read_at(range.start, bytes)?;
        Ok(Self { toc: Toc::parse(&header, bytes)?, source, in_memory: None })
    }

    /// The table of contents.
    pub fn toc(&self) -> &Toc<'a> {
        &self.toc
    }

    /// The entry with this key that suits `gpu` best. See [`Target::preference`].
    pub fn best(&self, key: &str, gpu: &Target<'_>) -> Result<Entry<'a>> {
        best(&self.toc, key, gpu)
    }

    /// The size of the buffer that [`Archive::load`] and [`Archive::load_with`] need for this entry.
    pub fn buffer_size(&mut self, entry: &Entry<'_>) -> Result<usize> {
        let stored = self.toc.locate(entry, &mut self.source)?;
        self.needed(&stored)
    }

    /// An LZ4 block that must be read first lies in the buffer behind the decoded object.
    fn needed(&self, stored: &Stored) -> Result<usize> {
        let decoded = if stored.scheme() == Scheme::None { 0 } else { stored.size() };
        let range = stored.range();
        let is_staged =
            self.in_memory.is_none() && matches!(stored.scheme(), Scheme::None | Scheme::Lz4);
        addressable(decoded + if is_staged { range.end - range.start } else { 0 })
    }

    /// Gives an entry's object, verified: in place if it can be, else at the start of `buffer`.
    ///
    /// A zstd object needs the `zstd` feature, which takes a [`Workspace`] from the heap.
    pub fn load<'b>(&mut self, entry: &Entry<'_>, buffer: &'b mut [u8]) -> Result<&'b [u8]>
    where
        'a: 'b,
    {
        let stored = self.toc.locate(entry, &mut self.source)?;
        #[cfg(feature = "alloc")]
        if stored.scheme() == Scheme::Dense
            || (cfg!(feature = "zstd") && stored.scheme() == Scheme::Zstd)
        {
            return self.load_with(entry, buffer, Workspace::in_heap(&mut alloc::vec::Vec::new())?);
        }
        self.load_whole(&stored, buffer)
    }

    /// As [`Archive::load`], but a zstd object is decoded in `workspace`, and so needs no heap. A
    /// dense one still takes up to twice its size from the heap, while it is decoded.
    ///
    /// ```
    /// use kpack_core::archive::{Archive, Workspace};
    /// use kpack_core::target::Target;
    ///
    /// # let flash = include_bytes!("../../../test_assets/archives/firmware_zstd.kpack");
    /// let mut archive = Archive::from_slice(flash)?;
    /// let entry = archive.best("firmware#0", &Target::parse("gfx1100")?)?;
    /// let mut buffer = [0; 8 << 10];
    /// let object = archive.load_with(&entry, &mut buffer, &mut Workspace::new())?;
    /// assert!(object.starts_with(b"\x7fELF"));
    /// # Ok::<(), kpack_core::Error>(())
    /// ```
    pub fn load_with<'b>(
        &mut self,
        entry: &Entry<'_>,
        buffer: &'b mut [u8],
        workspace: &mut Workspace,
    ) -> Result<&'b [u8]>
    where
        'a: 'b,
    {
        let stored = self.toc.locate(entry, &mut self.source)?;
        match stored.scheme() {
            Scheme::Zstd => stored.decode_zstd(&mut self.source, stored.range(), buffer, workspace),
            #[cfg(feature = "alloc")]
            Scheme::Dense => stored.decode_dense(&mut self.source, buffer, workspace),
            Scheme::None | Scheme::Lz4 => self.load_whole(&stored, buffer),
        }
    }

    /// Decodes an object whose stored bytes must all be at hand.
    fn load_whole<'b>(&mut self, stored: &Stored, buffer: &'b mut [u8]) -> Result<&'b [u8]>
    where
        'a: 'b,
    {
        let needed = self.needed(stored)?;
        let too_small = Error::BufferTooSmall { needed };
        let buffer = buffer.get_mut(..needed).ok_or(too_small)?;
        let (decoded, bytes) = match self.in_memory {
            Some(archive) => (buffer, crate::source::slice(archive, stored.range())?),
            None => {
                let range = stored.range();
                let at = needed.saturating_sub(addressable(range.end - range.start)?);
                let (decoded, bytes) = buffer.split_at_mut_checked(at).ok_or(too_small)?;
                self.source.read_at(range.start, bytes)?;
                (decoded, &*bytes)
            }
        };
        stored.decode(bytes, decoded)
    }
}

/// Not generic, so that firmware with two kinds of source holds it once.
fn best<'a>(toc: &Toc<'a>, key: &str, gpu: &Target<'_>) -> Result<Entry<'a>> {
    let (mut best, mut highest) = (Err(Error::NoSuchKey), None);
    for entry in toc.entries().filter(|entry| entry.key == key) {
        match gpu.preference(entry.target) {
            None if highest.is_none() => best = Err(Error::NoCodeForGpu),
            preference if preference >= highest => (best, highest) = (Ok(entry), preference),
            _ => {}
        }
    }
    best
}

fn read_header(source: &mut impl Source) -> Result<Header> {
    let mut start = [0; Header::LEN];
    let len = source.size().min(Header::LEN as u64) as usize;
    let start = start.get_mut(..len).unwrap_or_default();
    source.read_at(0, start)?;
    Header::parse(start, source.size())
}
