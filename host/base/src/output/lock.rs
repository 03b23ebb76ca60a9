//! Keeping two runs from changing one file or tree at once.
//!
//! A lock file would change the tree, and `flock` would deadlock with a caller that uses the
//! command of that name. So a run sets read locks on single bytes of each folder above its places,
//! which mean "I work on this path" and "I work somewhere below it", and then looks for those of
//! others. Of two runs that meet, at least one sees the other, steps back and tries again.

use std::collections::BTreeMap;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::time::Duration;

use kpack_core::archive::checksum;

use crate::paths::real_path;
use crate::{Progress, Result, sys};

/// The sole right to change some files and folders, with all that lies in them. It ends when it is
/// dropped, or with the process.
#[derive(Debug)]
pub struct Lock {
    _folders: Vec<File>,
}

/// The bytes of one folder that a run locks, and those that no other run may hold.
#[derive(Default)]
struct Marks {
    own: Vec<u64>,
    excluded: Vec<u64>,
}

impl Lock {
    /// Waits until no other run works on these places, on a folder above one, or inside one.
    pub fn wait_for<'a>(
        places: impl IntoIterator<Item = &'a Path>,
        progress: &Progress,
    ) -> Result<Self> {
        let mut marks = BTreeMap::<PathBuf, Marks>::new();
        for place in places.into_iter().map(real_path) {
            // Two containers may have only one of these folders in common.
            for folder in place.ancestors().filter(|folder| folder.is_dir()) {
                let marks = marks.entry(folder.to_owned()).or_default();
                let relative = place.strip_prefix(folder).unwrap_or(&place);
                for path in relative.ancestors() {
                    let on = u64::from(checksum(path.as_os_str().as_encoded_bytes())) * 2;
                    let below = on + 1;
                    marks.own.push(if path == relative { on } else { below });
                    marks.excluded.push(on);
                    marks.excluded.extend((path == relative).then_some(below));
                }
            }
        }
        loop {
            if let Some(lock) = Self::try_to_take(&marks)? {
                return Ok(lock);
            }
            progress.check()?;
            // Two runs that stepped back together must not come back together.
            std::thread::sleep(Duration::from_millis(10 + RandomState::new().hash_one(()) % 40));
        }
    }

    fn try_to_take(marks: &BTreeMap<PathBuf, Marks>) -> Result<Option<Self>> {
        let mut folders = Vec::new();
        for (folder, marks) in marks {
            let file = match File::open(folder).map_err(crate::Error::from) {
                Ok(file) => file,
                Err(error) if error.is_exhaustion() => return Err(error.in_file(folder)),
                // The other folders above serve as well as one that may not be read.
                Err(_) => continue,
            };
            marks.own.iter().for_each(|&byte| sys::mark_byte(&file, byte));
            if marks.excluded.iter().any(|&byte| sys::is_byte_marked_by_another(&file, byte)) {
                return Ok(None);
            }
            folders.push(file);
        }
        Ok(Some(Self { _folders: folders }))
    }
}
