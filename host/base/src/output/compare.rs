//! Telling whether an output is there already.

use std::path::Path;

use crate::Result;
use crate::input::Input;

/// Whether `existing` is the same link as `new`, or a file with the same bytes.
pub fn is_equal(new: &Path, existing: &Path) -> Result<bool> {
    if new.is_symlink() || existing.is_symlink() {
        return Ok(new.read_link().ok() == existing.read_link().ok());
    }
    match Input::open(existing) {
        Ok(existing) => have_same_bytes(&Input::open(new)?, &existing),
        Err(error) if error.is_exhaustion() => Err(error),
        Err(_) => Ok(false),
    }
}

/// Whether two files have the same bytes.
pub fn have_same_bytes(a: &Input, b: &Input) -> Result<bool> {
    const STEP: u64 = 1 << 20;
    if a.len() != b.len() {
        return Ok(false);
    }
    for start in (0..a.len()).step_by(STEP as usize) {
        let range = start..a.len().min(start + STEP);
        if a.read(range.clone())? != b.read(range)? {
            return Ok(false);
        }
    }
    Ok(true)
}
