//! The sections that hold bundles, wrappers and the marker, in either format.

use std::borrow::Cow;
use std::ops::Range;

use kpack_base::input::Input;
use kpack_base::{Error, Refusal, Result};

use crate::split_binary::{MARKER_LIMIT, SplitBinary};
use crate::wrapper::{self, Placed};

/// Where a binary's GPU code is.
pub(crate) enum GpuCode {
    /// In the section with this index and file range.
    Fat(usize, Range<u64>),
    Split(SplitBinary),
}

/// The section table of an ELF or PE file.
pub(crate) trait Sections {
    const BUNDLES: &str;
    const WRAPPERS: &str;
    const MARKER: &str;

    /// The indices of the sections of this name that have bytes in the file.
    fn stored(&self, name: &str) -> impl Iterator<Item = usize>;

    /// A section's name, and its file range without padding.
    fn name_and_range(&self, index: usize) -> (Cow<'_, str>, Range<u64>);

    /// A section's file range, checked against the file.
    fn range_in(&self, input: &Input, index: usize) -> Result<Range<u64>> {
        let (name, range) = self.name_and_range(index);
        if range.end > input.len() {
            return Err(Error::malformed(format!("section {name} runs past the end of the file")));
        }
        Ok(range)
    }

    /// The wrapper section's index and its records, of which there is at least one.
    fn read_wrappers(&self, input: &Input) -> Result<(usize, Vec<Placed>)> {
        let absent =
            || Error::malformed(format!("it has no wrappers (section {})", Self::WRAPPERS));
        let index = self.stored(Self::WRAPPERS).next().ok_or_else(absent)?;
        Ok((index, wrapper::parse_all(&input.read(self.range_in(input, index)?)?)?))
    }

    /// As much of the section with this index as a marker may take.
    fn read_marker(&self, input: &Input, index: usize) -> Result<Vec<u8>> {
        let range = self.range_in(input, index)?;
        input.read(range.start..range.end.min(range.start + MARKER_LIMIT))
    }

    /// AMD's tools leave a small bundle section in a split binary, so the wrappers decide.
    fn gpu_code(&self, input: &Input) -> Result<Option<GpuCode>> {
        let bundles = self.stored(Self::BUNDLES).next();
        if let Some(marker) = self.stored(Self::MARKER).next() {
            if let Some(indices) = wrapper::packed_indices(&self.read_wrappers(input)?.1) {
                let path = input.path().to_owned();
                let marker_bytes = self.read_marker(input, marker)?;
                return Ok(Some(GpuCode::Split(SplitBinary { path, marker_bytes, indices })));
            } else if bundles.is_none() {
                return Err(Error::malformed(
                    "it has a marker and no bundles, yet a wrapper is fat",
                ));
            }
        }
        bundles.map(|index| Ok(GpuCode::Fat(index, self.range_in(input, index)?))).transpose()
    }

    /// Refuses a fat binary in which it is not plain which sections to rewrite.
    fn check_names(&self) -> Result<()> {
        let repeated =
            [Self::BUNDLES, Self::WRAPPERS].into_iter().find(|name| self.stored(name).count() > 1);
        let cause = match (self.stored(Self::MARKER).next(), repeated) {
            (Some(_), _) => "it is partly split: it has both a marker and fat wrappers".into(),
            (None, Some(name)) => format!("it has more than one {name} section"),
            (None, None) => return Ok(()),
        };
        Err(Refusal::Unrewritable.because(cause))
    }
}
