//! The entry point of the `elf` and `pe` fuzz targets.

use std::path::Path;
use std::sync::Arc;

use kpack_base::Result;
use kpack_base::input::Input;

use super::{FileType, Rewrite};
use crate::bundle;

/// Padding may rightly be huge, and writing it would pass for a hang.
const WRITE_LIMIT: u64 = 16 << 20;

/// Reads, verifies and rewrites a binary in every way. Returns its split or relinked form.
pub fn rewrite_binary(path: &Path) -> Result<Option<Vec<u8>>> {
    let input = Arc::new(Input::open(path)?);
    let write = |rewrite: Rewrite| {
        let mut bytes = Vec::new();
        if rewrite.size() > WRITE_LIMIT {
            return Ok(None);
        }
        rewrite.write_to(&input, &mut bytes)?;
        assert_eq!(bytes.len() as u64, rewrite.size());
        Ok(Some(bytes))
    };
    super::verify(&input)?;
    if let Ok(Some(rewrite)) = super::plan_normalize(&input) {
        write(rewrite)?;
    }
    match FileType::of(&input)? {
        FileType::Fat(fat) => {
            let bundles = bundle::read_all(&input, fat.section.clone())?;
            let starts: Vec<_> = bundles.iter().map(|bundle| bundle.range.start).collect();
            write(fat.plan_split(&input, &starts, &[vec![0x80; 100]], true)?)
        }
        FileType::Split(_) => write(super::plan_relink(&input, &[0x80; 4100], true)?),
        _ => Ok(None),
    }
}
