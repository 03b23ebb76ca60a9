//! The dense scheme, decoded by the core, with libzstd for its frames.

use kpack_base::input::reserve;
use kpack_base::{Result, sys};

use super::zstd::ZstdDecoder;
use crate::archive::destination::Destination;
use crate::archive::fetch::Fetch;

/// `scratch` takes the filtered forms of the object and its base.
pub(in crate::archive) fn decode(
    fetch: Fetch<'_>,
    zstd: &mut ZstdDecoder,
    frame: &mut Vec<u8>,
    scratch: &mut Vec<u8>,
    object: &mut (impl Destination + ?Sized),
) -> Result<()> {
    let records = fetch.stored.dense_records(&mut { fetch.input })?;
    if scratch.len() < records.scratch_len() {
        // A new buffer spares a copy of the old one.
        *scratch = Vec::new();
        reserve(scratch, records.scratch_len() as u64)?;
        sys::prefault(scratch);
        scratch.resize(records.scratch_len(), 0);
    }
    object.make_room(fetch.stored)?;
    let object = object.initialized(fetch.stored);
    fetch.timed("decode", || {
        records.decode_with(object, scratch, |place, buffer, prefix| {
            fetch.timed("read", || fetch.input.read_reusing(place, frame))?;
            let (prefix, filtered) = buffer.split_at_mut(prefix);
            zstd.decompress_behind(prefix, frame, filtered)
        })?;
        Ok(fetch.stored.verify(object)?)
    })
}
