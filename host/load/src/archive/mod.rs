//! Reading an archive file.

mod catalog;
mod codec;
mod decoder;
mod destination;
mod fetch;

use std::mem::MaybeUninit;
use std::path::Path;
use std::sync::Arc;

pub use catalog::Catalog;
pub(crate) use decoder::Decoders;
use destination::{Destination, UninitBuffer};
use fetch::Fetch;
use kpack_base::input::Input;
use kpack_base::{Error, ErrorKind, Result};
use kpack_core::archive::{Entry, Index, Stored};

/// An open archive. Many threads may fetch from it at once, and a clone shares the file.
///
/// Opening reads only the table of contents. Every object is checked against its size and, where
/// the archive has one, its checksum.
///
/// ```
/// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../test_assets/archives/test_zstd.kpack");
/// let archive = kpack_host::Archive::open(path)?;
/// let object = archive.fetch("lib/libhip.so#0", "gfx1100")?;
/// assert!(object.starts_with(b"HIP_KERNEL_GFX1100_"));
/// # Ok::<(), kpack_host::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Archive {
    #[doc(hidden)]
    pub input: Arc<Input>,
    #[doc(hidden)]
    pub catalog: Arc<Catalog>,
    pub(crate) decoders: Arc<Decoders>,
}

impl Archive {
    /// Opens the file and checks its table of contents.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::from_input(Input::open(path.as_ref())?)
    }

    /// Like [`Archive::open`], for a file that is open already.
    pub fn from_input(input: Input) -> Result<Self> {
        crate::profiling::configure_from_env();
        let catalog = Arc::new(Catalog::read(&input)?);
        Ok(Self { input: Arc::new(input), catalog, decoders: Arc::default() })
    }

    /// Like [`Archive::open`], but takes over `catalog` if the file has not changed since that.
    pub fn reopen(path: &Path, catalog: Arc<Catalog>) -> Result<Self> {
        let input = Input::open(path)?;
        if kpack_base::sys::FileVersion::of(input.metadata()) != catalog.version {
            return Self::from_input(input);
        }
        Ok(Self { input: Arc::new(input), catalog, decoders: Arc::default() })
    }

    /// The path that it was opened by.
    pub fn path(&self) -> &Path {
        self.input.path()
    }

    /// The table of contents.
    pub fn index(&self) -> &Index {
        &self.catalog.index
    }

    /// The targets that the archive declares, in file order.
    pub fn targets(&self) -> impl ExactSizeIterator<Item = &str> {
        self.index().targets()
    }

    /// Each key once, in byte order.
    pub fn keys(&self) -> Vec<&str> {
        let mut keys: Vec<_> = self.index().entries().map(|entry| entry.key).collect();
        keys.sort_unstable();
        keys.dedup();
        keys
    }

    /// The size of an object, without decoding it.
    pub fn object_size(&self, key: &str, target: &str) -> Result<u64> {
        self.with_stored(key, target, |stored| Ok(stored.size()))
    }

    /// The object with exactly this key and target. Its capacity is never zero.
    pub fn fetch(&self, key: &str, target: &str) -> Result<Vec<u8>> {
        self.with_stored(key, target, |stored| {
            let mut object = Vec::new();
            self.decode(stored, &mut object)?;
            Ok(object)
        })
    }

    /// Decodes an object into the start of `buffer`, and returns its size.
    pub fn fetch_into(&self, key: &str, target: &str, buffer: &mut [u8]) -> Result<usize> {
        self.with_stored(key, target, |stored| {
            let object = stored.fit(buffer)?;
            self.decode(stored, object)?;
            Ok(object.len())
        })
    }

    /// Like [`Archive::fetch_into`], for a C caller's buffer, which may be uninitialized.
    pub fn fetch_into_uninit(
        &self,
        key: &str,
        target: &str,
        buffer: &mut [MaybeUninit<u8>],
    ) -> Result<usize> {
        self.with_stored(key, target, |stored| {
            self.decode(stored, &mut UninitBuffer::fit(stored, buffer)?)?;
            Ok(stored.size() as usize)
        })
    }

    /// Where an entry's stored bytes are.
    pub fn locate(&self, entry: &Entry<'_>) -> Result<Stored> {
        self.catalog.locate(entry, &self.input)
    }

    fn decode(&self, stored: &Stored, object: &mut (impl Destination + ?Sized)) -> Result<()> {
        self.decoders.decode(Fetch { input: &self.input, stored }, object)
    }

    fn with_stored<T>(
        &self,
        key: &str,
        target: &str,
        action: impl FnOnce(&Stored) -> Result<T>,
    ) -> Result<T> {
        self.index()
            .find(key, target)
            .ok_or_else(|| Error::new(ErrorKind::KernelNotFound, "no such entry"))
            .and_then(|entry| action(&self.locate(&entry)?))
            .map_err(|error| error.about(format_args!("{key} for {target}")).in_file(self.path()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_codec_fills_an_uninitialized_buffer_of_the_exact_size() {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../test_assets/archives");
        for name in ["test_noop.kpack", "test_zstd.kpack", "firmware_lz4.kpack"] {
            let archive = Archive::open(folder.join(name)).unwrap();
            let Entry { key, target, .. } = archive.index().entries().next().unwrap();
            let expected = archive.fetch(key, target).unwrap();
            let mut buffer = Box::new_uninit_slice(expected.len());
            let too_small = archive.fetch_into_uninit(key, target, &mut buffer[1..]);
            assert_eq!(too_small.unwrap_err().kind(), ErrorKind::InvalidArgument, "{name}");
            let size = archive.fetch_into_uninit(key, target, &mut buffer).unwrap();
            assert_eq!(size, expected.len(), "{name}");
            // SAFETY: the call, which stands for the C API's, has written the whole buffer.
            assert!(*unsafe { buffer.assume_init() } == *expected, "{name}");
        }
    }
}
