//! One object on its way out of an archive.

use kpack_base::input::Input;
use kpack_base::{Result, ranges};
use kpack_core::archive::Stored;

/// What a codec is asked to decode.
#[derive(Clone, Copy)]
pub(super) struct Fetch<'a> {
    pub input: &'a Input,
    pub stored: &'a Stored,
}

impl Fetch<'_> {
    /// Runs `work` inside the timed range of this step.
    pub fn timed<T>(self, step: &str, work: impl FnOnce() -> T) -> T {
        let _range = ranges::enter(step, self.input.path().display());
        work()
    }

    /// Replaces the contents of `frame` with the object's stored bytes.
    pub fn read_frame(self, frame: &mut Vec<u8>) -> Result<()> {
        self.timed("read", || self.input.read_reusing(self.stored.range(), frame))
    }
}
