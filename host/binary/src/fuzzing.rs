//! The entry point of the `elf`, `pe` and `static_library` fuzz targets.

use std::path::Path;
use std::sync::Arc;

use kpack_base::Result;
use kpack_base::input::Input;

use super::{FileType, Rewrite};
use crate::bundle::{self, NewBundle};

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
    super::embeds_code_object(&input)?;
    super::library_names_in(&input)?;
    if let Ok(bundles) = super::read_bundles(&input) {
        let has_even_size = |payload: &bundle::Payload| payload.size() % 2 == 0;
        let is_small = bundles
            .iter()
            .flat_map(|old| &old.payloads)
            .all(|payload| payload.size() <= WRITE_LIMIT);
        let new: Result<Vec<_>> = bundles
            .iter()
            .filter(|_| is_small)
            .map(|old| NewBundle::of_entries(&input, old, has_even_size, None))
            .collect();
        if let Ok(slimmed) = new.and_then(|new| super::plan_rebundle(&input, &bundles, &new, true))
        {
            write(slimmed)?;
        }
    }
    match FileType::of(&input)? {
        FileType::Fat(fat) => {
            let bundles = bundle::read_all(&input, fat.section.clone())?;
            let starts: Vec<_> = bundles.iter().map(|bundle| bundle.range.start).collect();
            write(fat.plan_split(&input, &starts, &[0x80; 100], true)?)
        }
        FileType::Split(_) => {
            if let Ok(joined) =
                super::plan_join(&input, &[NewBundle::of_objects(&input, Vec::new(), None)?], true)
            {
                write(joined)?;
            }
            write(super::plan_relink(&input, &[0x80; 4100], true)?)
        }
        _ => Ok(None),
    }
}
