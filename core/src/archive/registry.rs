//! The archives of a firmware image, behind one lock.

use alloc::borrow::Cow;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::cmp::Reverse;

use spin::RwLock;

use super::{Entry, Header, Index, Scheme, Workspace};
use crate::error::addressable;
use crate::search::Miss;
use crate::source::slice;
use crate::target::Target;
use crate::{Error, Result};

/// Indexed archives that any thread may search. It can be a `static`.
///
/// The lock spins, so an interrupt handler must not use a registry that it may have interrupted.
/// It is not held while an object is decoded.
///
/// ```
/// use kpack_core::archive::Registry;
/// use kpack_core::target::Target;
///
/// static ARCHIVES: Registry = Registry::new();
///
/// # let flash = include_bytes!("../../../test_assets/archives/test_noop.kpack");
/// ARCHIVES.add(flash)?;
/// let object = ARCHIVES.load("bin/testapp#0", &Target::parse("gfx900:xnack-")?)?;
/// assert!(object.starts_with(b"KERNEL3_APP_GFX900"));
/// # Ok::<(), kpack_core::Error>(())
/// ```
#[derive(Debug, Default)]
pub struct Registry<'a> {
    archives: RwLock<Vec<Arc<Indexed<'a>>>>,
}

#[derive(Debug)]
struct Indexed<'a> {
    bytes: &'a [u8],
    index: Index,
}

impl<'a> Registry<'a> {
    /// A registry with no archives.
    pub const fn new() -> Self {
        Self { archives: RwLock::new(Vec::new()) }
    }

    /// Checks and indexes an archive. Of equally good entries, the earlier archive's wins.
    pub fn add(&self, bytes: &'a [u8]) -> Result<()> {
        let header = Header::parse(bytes, bytes.len() as u64)?;
        let index = Index::parse(&header, slice(bytes, header.toc_range())?)?;
        let archive = Arc::new(Indexed { bytes, index });
        self.archives.write().push(archive);
        Ok(())
    }

    /// Forgets the archive that was added as `bytes`, and tells whether there was one.
    pub fn remove(&self, bytes: &[u8]) -> bool {
        let mut archives = self.archives.write();
        let before = archives.len();
        archives.retain(|archive| !core::ptr::eq(archive.bytes, bytes));
        archives.len() < before
    }

    /// The verified object with this key that suits `gpu` best, borrowed if it is not compressed.
    /// A damaged entry gives way to the next best, and is the error if there is none.
    pub fn load(&self, key: &str, gpu: &Target<'_>) -> Result<Cow<'a, [u8]>> {
        let archives = self.archives.read().clone();
        let mut offers = Vec::new();
        for archive in &archives {
            for target in archive.index.targets() {
                let Some(preference) = gpu.preference(target).map(Reverse) else { continue };
                let at = offers.partition_point(|&(earlier, _, _)| earlier <= preference);
                offers.insert(at, (preference, archive, target));
            }
        }
        let mut miss = Miss::NoTarget;
        for (_, archive, target) in offers {
            match archive.index.find(key, target).map(|entry| archive.load(&entry)) {
                Some(Ok(object)) => return Ok(object),
                Some(Err(error)) => miss.note(Miss::Damaged(error)),
                None => miss.note(Miss::NoKey),
            }
        }
        Err(match miss {
            Miss::Damaged(error) => error,
            Miss::NoKey => Error::NoSuchKey,
            _ => Error::NoCodeForGpu,
        })
    }
}

impl<'a> Indexed<'a> {
    fn load(&self, entry: &Entry<'_>) -> Result<Cow<'a, [u8]>> {
        let source = &mut &*self.bytes;
        let stored = self.index.locate(entry, |at| self.index.chain(source)?.nth(at, source))?;
        let bytes = slice(self.bytes, stored.range())?;
        match stored.scheme() {
            Scheme::None => return stored.verify(bytes).map(|()| Cow::Borrowed(bytes)),
            Scheme::Zstd => {
                stored.zstd_header(bytes)?;
            }
            Scheme::Dense => {
                stored.dense_records(source)?;
            }
            Scheme::Lz4 => {}
        }
        let (mut object, size) = (Vec::new(), addressable(stored.size())?);
        object.try_reserve_exact(size).map_err(|_| Error::OutOfMemory)?;
        object.resize(size, 0);
        if stored.scheme() == Scheme::Dense {
            stored.decode_dense(source, &mut object, Workspace::in_heap(&mut Vec::new())?)?;
        } else {
            stored.decode(bytes, &mut object)?;
        }
        Ok(Cow::Owned(object))
    }
}
