//! Objects that are stored as they are.

use kpack_base::Result;

use crate::archive::destination::Destination;
use crate::archive::fetch::Fetch;

pub(in crate::archive) fn decode(
    fetch: Fetch<'_>,
    object: &mut (impl Destination + ?Sized),
) -> Result<()> {
    object.make_room(fetch.stored)?;
    fetch.timed("read", || object.read_from(fetch.input, fetch.stored))?;
    fetch.timed("decode", || fetch.stored.verify(object.as_slice()))?;
    Ok(())
}
