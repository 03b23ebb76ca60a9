//! One zstd frame for each object, decoded by libzstd.

use kpack_base::{Error, ErrorKind, Result};
use zstd::zstd_safe::{self, DCtx, WriteBuf};

use crate::archive::destination::Destination;
use crate::archive::fetch::Fetch;

/// libzstd's context, which is made on first use and then kept.
#[derive(Default)]
pub(in crate::archive) struct ZstdDecoder {
    context: Option<DCtx<'static>>,
}

impl ZstdDecoder {
    pub fn decode(
        &mut self,
        fetch: Fetch<'_>,
        frame: &mut Vec<u8>,
        object: &mut (impl Destination + ?Sized),
    ) -> Result<()> {
        let stored = fetch.stored;
        fetch.read_frame(frame)?;
        // One frame that ends with the entry's checksum is verified by libzstd itself.
        let is_self_checking = stored.check_zstd_frame(frame)?
            && zstd_safe::find_frame_compressed_size(frame) == Ok(frame.len());
        object.make_room(stored)?;
        fetch.timed("decode", || {
            let len = self.decompress(&[], frame, object)?;
            if !is_self_checking || len as u64 != stored.size() {
                stored.verify(&object.as_slice()[..len])?;
            }
            Ok(())
        })
    }

    /// Fills `bytes` exactly, from a frame that may copy from `prefix`.
    pub fn decompress_behind(
        &mut self,
        prefix: &[u8],
        frame: &[u8],
        bytes: &mut [u8],
    ) -> Result<()> {
        // libzstd would take a prefix with a dictionary's magic for one. No filtered form has that.
        let is_sound = !prefix.starts_with(&zstd_safe::MAGIC_DICTIONARY.to_le_bytes())
            && self.decompress(prefix, frame, bytes)? == bytes.len();
        if is_sound { Ok(()) } else { Err(kpack_core::Error::BadFrame.into()) }
    }

    fn decompress(
        &mut self,
        prefix: &[u8],
        frame: &[u8],
        object: &mut (impl WriteBuf + ?Sized),
    ) -> Result<usize> {
        let context = match &mut self.context {
            Some(context) => context,
            None => self.context.insert(DCtx::try_create().ok_or(kpack_core::Error::OutOfMemory)?),
        };
        context.decompress_using_dict(object, frame, prefix).map_err(|code| {
            // A context that has failed is not trusted again.
            self.context = None;
            let cause = format!("the object is damaged ({})", zstd_safe::get_error_name(code));
            Error::new(ErrorKind::DecompressionFailed, cause)
        })
    }
}
