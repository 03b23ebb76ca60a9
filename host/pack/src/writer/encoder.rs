//! Compressing one object. This is the part of writing that runs on many threads.

use kpack_base::input::{check_object_size, reserve};
use kpack_base::{Error, ErrorKind, Result};
use kpack_core::archive::{Scheme, checksum};
use kpack_load::Archive;

use super::codec::{lz4, zstd::Zstd};
use super::dense::{self, Prepared};
use super::options::WriteOptions;

/// What a thread may keep of its output buffer between objects.
const IDLE_ROOM_BYTES: usize = 4 << 20;

/// The usual level for a dense object with no base. On hipBLASLt's large objects it saves 15% over
/// level 9, in about the same time.
const LEVEL_ALONE: i32 = 12;

/// An object in its stored form.
pub(crate) struct Encoded {
    pub(super) bytes: Vec<u8>,
    pub size: u64,
    /// Absent in the plain layout.
    pub checksum: Option<u32>,
    /// A dense object has this, and its bytes are not yet final.
    pub(super) prepared: Option<Prepared>,
}

impl Encoded {
    /// The length of its stored form.
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    /// An entry's stored bytes as they are, once they have been verified.
    pub fn copied(
        archive: &Archive,
        key: &str,
        target: &str,
        options: &WriteOptions,
    ) -> Result<Self> {
        let object = archive.fetch(key, target)?;
        let entry = archive.index().find(key, target).expect("it was just fetched");
        let bytes = archive.input.read(archive.locate(&entry)?.range())?;
        let checksum = (!options.plain).then(|| checksum(&object));
        Ok(Self { bytes, size: object.len() as u64, checksum, prepared: None })
    }
}

/// One thread's compression state, for one set of options.
#[derive(Default)]
pub(crate) struct Encoder {
    zstd: Zstd,
    /// Room for the worst case. It is reused, because fresh pages cost more than a copy out of it.
    room: Vec<u8>,
}

impl Encoder {
    /// An object in its final form. A dense one has no base.
    pub fn encode_alone(&mut self, object: &[u8], options: &WriteOptions) -> Result<Encoded> {
        if options.scheme != Scheme::Dense {
            return self.encode(object, options);
        }
        check_object_size(object.len() as u64)?;
        let level = options.level.unwrap_or(LEVEL_ALONE);
        let bytes = dense::record_alone(&mut self.zstd, object, level)?;
        Ok(Encoded {
            bytes,
            size: object.len() as u64,
            checksum: Some(checksum(object)),
            prepared: None,
        })
    }

    pub fn encode(&mut self, object: &[u8], options: &WriteOptions) -> Result<Encoded> {
        let size = object.len() as u64;
        check_object_size(size)?;
        let mut prepared = None;
        let stored = match options.scheme {
            Scheme::None => object,
            Scheme::Zstd => self.zstd.compress(object, options, &mut self.room)?,
            Scheme::Lz4 => lz4::compress(object, &mut self.room)?,
            Scheme::Dense => {
                prepared = Some(dense::prepare(&mut self.zstd, object, &mut self.room)?);
                &self.room
            }
            unknown => {
                return Err(Error::new(
                    ErrorKind::NotImplemented,
                    format!("this release cannot write {}", unknown.name()),
                ));
            }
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
        Ok(Encoded { bytes, size, checksum, prepared })
    }
}
