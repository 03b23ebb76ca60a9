//! A zstd decoder (RFC 8878) that needs no allocator, and no window but its output.
//!
//! It is our own because no crate decodes in a fixed 16 KB. `ruzstd` allocates, and `zstd-zero` and
//! `structured-zstd` want a window as large as the frame's besides the output. They must, as they
//! stream to any length. An archive states each object's size, so here the output is the window, and
//! a block's literals wait at its end.
//!
//! Inside, `None` means that the frame is damaged or that reading it failed. [`decode`] tells which.

mod bits;
mod block;
mod frame;
mod fse;
mod huffman;
mod input;
mod literals;
mod sequences;
mod window;

use core::fmt;
use core::ops::Range;

pub(crate) use frame::FrameHeader;
use input::{Input, InputBuffer};

use crate::error::addressable;
use crate::source::Source;
use crate::{Error, Result};

/// The memory in which a zstd object is decoded: about 12 KB, whatever the object's size.
///
/// It keeps nothing from one object to the next. See [`Archive::load_with`](crate::archive::Archive::load_with).
///
/// ```
/// use kpack_core::archive::Workspace;
///
/// static mut WORKSPACE: Workspace = Workspace::new();
/// assert!(size_of::<Workspace>() < 16_000);
/// ```
pub struct Workspace {
    tables: block::Tables,
    input: InputBuffer,
}

impl Workspace {
    /// A workspace of zeros, so that a `static` one takes no flash.
    pub const fn new() -> Self {
        Self { tables: block::Tables::new(), input: [0; _] }
    }

    /// Makes one in `heap`, or fails where `Box` would abort.
    #[cfg(feature = "alloc")]
    pub(crate) fn in_heap(heap: &mut alloc::vec::Vec<Self>) -> Result<&mut Self> {
        heap.try_reserve_exact(1).map_err(|_| Error::OutOfMemory)?;
        heap.resize_with(1, Self::new);
        heap.first_mut().ok_or(Error::OutOfMemory)
    }
}

impl Default for Workspace {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Workspace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Workspace").finish_non_exhaustive()
    }
}

/// Decodes the frames in `range` of `source`, which must fill `output` exactly after its first `prefix`
/// bytes. The first frame may copy from those.
///
/// Each frame is checked against the checksum that it carries. If that covers the whole output it is
/// returned, so that the caller need not hash it again.
pub(crate) fn decode(
    source: &mut dyn Source,
    range: Range<u64>,
    output: &mut [u8],
    prefix: usize,
    workspace: &mut Workspace,
) -> Result<Option<u32>> {
    let len = addressable(range.end.saturating_sub(range.start))?;
    let mut input = Input::new(source, range.start, len, &mut workspace.input);
    let decoded = frame::decode_all(&mut input, output, prefix, &mut workspace.tables);
    if input.has_failed() { Err(Error::Read) } else { decoded }
}
