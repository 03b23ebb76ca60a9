//! zstd in pure Rust, so that firmware reads AMD's archives.

use alloc::boxed::Box;

use ruzstd::decoding::FrameDecoder;

use super::{Stored, checksum};
use crate::{Error, Result};

impl Stored {
    /// Decodes a zstd frame into the start of `buffer`, and verifies it. The decoder's window and
    /// tables come from the heap.
    pub(super) fn decode_zstd<'b>(&self, frame: &[u8], buffer: &'b mut [u8]) -> Result<&'b [u8]> {
        let entry_has_frames_checksum = self.check_zstd_frame(frame)?;
        let object = self.fit(buffer)?;
        let mut decoder = Box::new(FrameDecoder::new());
        let len = decoder.decode_all(frame, object).map_err(|_| Error::BadFrame)?;
        self.verify(object.get(..len).unwrap_or_default())?;
        match decoder.get_checksum_from_data().filter(|_| !entry_has_frames_checksum) {
            Some(carried) if carried != checksum(object) => Err(Error::Checksum),
            _ => Ok(object),
        }
    }
}
