//! One LZ4 block for each object.

use kpack_base::input::reserve;
use kpack_base::{Error, ErrorKind, Result};
use lz4_flex::block;

/// Compresses into `room`, and returns the part of it that was filled.
pub(crate) fn compress<'a>(object: &[u8], room: &'a mut Vec<u8>) -> Result<&'a [u8]> {
    room.clear();
    let bound = reserve(room, block::get_maximum_output_size(object.len()) as u64)?;
    room.resize(bound, 0);
    let len = block::compress_into(object, room)
        .map_err(|error| Error::caused_by(ErrorKind::Io, error))?;
    Ok(&room[..len])
}
