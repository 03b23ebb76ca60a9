//! One LZ4 block for each object, decoded by the core.

use kpack_base::Result;

use crate::archive::destination::Destination;
use crate::archive::fetch::Fetch;

pub(in crate::archive) fn decode(
    fetch: Fetch<'_>,
    frame: &mut Vec<u8>,
    object: &mut (impl Destination + ?Sized),
) -> Result<()> {
    object.make_room(fetch.stored)?;
    // lz4_flex writes only to initialized memory.
    let object = object.initialized(fetch.stored);
    fetch.read_frame(frame)?;
    fetch.timed("decode", || fetch.stored.decode(frame, object))?;
    Ok(())
}
