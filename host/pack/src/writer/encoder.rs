//! Compressing one object. This is the part of writing that runs on many threads.

use kpack_base::input::{check_object_size, reserve};
use kpack_base::{Error, ErrorKind, Result};
use kpack_core::archive::{Entry, Scheme, checksum};
use kpack_load::Archive;
use zstd::zstd_safe::{self, CCtx, CParameter};

use super::WriteOptions;

/// What a thread may keep of its output buffer between objects.
const IDLE_ROOM_BYTES: usize = 4 << 20;

/// An object in its stored form.
pub struct Encoded {
    pub(super) bytes: Vec<u8>,
    pub size: u64,
    /// Absent in the plain layout.
    pub(super) checksum: Option<u32>,
}

impl Encoded {
    /// An entry's stored bytes as they are, once they have been verified.
    pub fn copied(archive: &Archive, entry: &Entry<'_>, options: &WriteOptions) -> Result<Self> {
        let object = archive.fetch(entry.key, entry.target)?;
        let bytes = archive.input.read(archive.locate(entry)?.range())?;
        let checksum = (!options.plain).then(|| checksum(&object));
        Ok(Self { bytes, size: object.len() as u64, checksum })
    }
}

/// One thread's compression state, for one set of options.
#[derive(Default)]
pub struct Encoder {
    zstd: Option<CCtx<'static>>,
    /// Room for the worst case. It is reused, because fresh pages cost more than a copy out of it.
    room: Vec<u8>,
}

fn zstd_error(code: usize) -> Error {
    Error::new(ErrorKind::Io, format!("zstd failed: {}", zstd_safe::get_error_name(code)))
}

impl Encoder {
    pub fn encode(&mut self, object: &[u8], options: &WriteOptions) -> Result<Encoded> {
        let size = object.len() as u64;
        check_object_size(size)?;
        let stored = match options.scheme {
            Scheme::Zstd => self.compress_zstd(object, options)?,
            Scheme::Lz4 => self.compress_lz4(object)?,
            _ => object,
        };
        let mut bytes = Vec::new();
        reserve(&mut bytes, stored.len() as u64)?;
        bytes.extend_from_slice(stored);
        if self.room.len() > IDLE_ROOM_BYTES {
            self.room = Vec::new();
        }
        let checksum = (!options.plain).then(|| match bytes.last_chunk() {
            // libzstd has just hashed the object in the same way.
            Some(&carried) if options.scheme == Scheme::Zstd => u32::from_le_bytes(carried),
            _ => checksum(object),
        });
        Ok(Encoded { bytes, size, checksum })
    }

    fn compress_lz4(&mut self, object: &[u8]) -> Result<&[u8]> {
        self.room.clear();
        let bound =
            reserve(&mut self.room, lz4_flex::block::get_maximum_output_size(object.len()) as u64)?;
        self.room.resize(bound, 0);
        let len = lz4_flex::block::compress_into(object, &mut self.room);
        Ok(&self.room[..len.map_err(|error| Error::new(ErrorKind::Io, error.to_string()))?])
    }

    fn compress_zstd(&mut self, object: &[u8], options: &WriteOptions) -> Result<&[u8]> {
        let context = match &mut self.zstd {
            Some(context) => context,
            None => self.zstd.insert(CCtx::try_create().ok_or(kpack_core::Error::OutOfMemory)?),
        };
        context.set_parameter(CParameter::CompressionLevel(options.level)).map_err(zstd_error)?;
        // At half their usual size, level 3's tables stay in the cache. 0 is a level's own size.
        let (hash_log, chain_log) = if options.level == 3 { (16, 15) } else { (0, 0) };
        context.set_parameter(CParameter::ChainLog(chain_log)).map_err(zstd_error)?;
        context.set_parameter(CParameter::HashLog(hash_log)).map_err(zstd_error)?;
        context.set_parameter(CParameter::ChecksumFlag(!options.plain)).map_err(zstd_error)?;
        self.room.clear();
        reserve(&mut self.room, zstd_safe::compress_bound(object.len()) as u64)?;
        context.compress2(&mut self.room, object).map_err(zstd_error)?;
        Ok(&self.room)
    }
}
