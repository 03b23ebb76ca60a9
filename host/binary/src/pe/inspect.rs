//! Finding a binary's GPU code.

use super::headers::Pe;
use super::sections::contents;
use super::sections::{BUNDLE_SECTION, MARKER_SECTION, WRAPPER_SECTION, read_wrappers};
use crate::split_binary::{GpuCode, SplitBinary};
use kpack_base::Result;
use kpack_base::input::Input;

/// A PE file with a bundle section that lies inside it.
#[derive(Debug)]
pub(crate) struct Fat {
    pub(super) pe: Pe,
    /// The bundle section's index.
    pub(super) index: usize,
}

impl Fat {
    pub fn has_wrappers(&self) -> bool {
        self.pe.stored(WRAPPER_SECTION).next().is_some()
    }
}

pub(crate) fn inspect(input: &Input) -> Result<Option<GpuCode<Fat>>> {
    let Some(pe) = Pe::read(input)? else { return Ok(None) };
    let bundles = pe.stored(BUNDLE_SECTION).next();
    if let Some(marker) = pe.stored(MARKER_SECTION).next() {
        let wrappers = read_wrappers(&pe, input)?.1;
        let marker = || contents(input, &pe, marker);
        if let Some(split) = SplitBinary::read(input, &wrappers, bundles.is_some(), marker)? {
            return Ok(Some(GpuCode::Split(split)));
        }
    }
    let Some(index) = bundles else { return Ok(None) };
    let section = contents(input, &pe, index)?;
    Ok(Some(GpuCode::Fat(section, Fat { pe, index })))
}
