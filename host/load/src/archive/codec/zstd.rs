//! One zstd frame for each object, decoded by libzstd.

use kpack_base::{Error, ErrorKind, Result};
use zstd::zstd_safe::{self, DCtx};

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
            let len = self.decompress(frame, object)?;
            if !is_self_checking || len as u64 != stored.size() {
                stored.verify(&object.as_slice()[..len])?;
            }
            Ok(())
        })
    }

    fn decompress(
        &mut self,
        frame: &[u8],
        object: &mut (impl Destination + ?Sized),
    ) -> Result<usize> {
        let context = match &mut self.context {
            Some(context) => context,
            None => self.context.insert(DCtx::try_create().ok_or(kpack_core::Error::OutOfMemory)?),
        };
        context.decompress(object, frame).map_err(|code| {
            // A context that has failed is not trusted again.
            self.context = None;
            let cause = format!("the object is damaged ({})", zstd_safe::get_error_name(code));
            Error::new(ErrorKind::DecompressionFailed, cause)
        })
    }
}
