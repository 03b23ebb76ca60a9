//! Libraries and database files that have the same bytes.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io;
use std::path::PathBuf;

use kpack_base::{InFile, Progress, Result, sys};

use crate::found::Found;
use crate::image::Hashing;
use crate::install::Install;

impl Install {
    /// Each set of two or more equal files among those that pass. A file is the list of its hard links.
    pub fn equal_files(
        &self,
        passes: impl Fn(&Found) -> bool,
        progress: &Progress,
    ) -> Result<Vec<Vec<Vec<&Found>>>> {
        let is_candidate = |file: &Found| {
            let is_library = file.is_binary && file.is_named_as_library();
            let is_of_database = file.database.is_some() || file.shared_in().is_some();
            (is_library || is_of_database) && file.len > 0 && file.damage.is_none() && passes(file)
        };
        let mut by_len = BTreeMap::<_, Vec<_>>::new();
        for names in self.with_hard_links(is_candidate) {
            by_len.entry(names[0].len).or_default().push(names);
        }
        let mut by_digest = BTreeMap::<_, Vec<_>>::new();
        for names in by_len.into_values().filter(|files| files.len() > 1).flatten() {
            progress.check()?;
            let (path, mut hashed) = (names[0].path(), Hashing::new(io::sink()));
            File::open(&path)
                .and_then(|mut file| io::copy(&mut file, &mut hashed))
                .in_file(path)?;
            by_digest.entry(hashed.digest()).or_default().push(names);
        }
        Ok(by_digest.into_values().filter(|files| files.len() > 1).collect())
    }

    /// From now on takes the files of each set, by their real paths, for hard links of one.
    pub fn take_for_hard_links(&mut self, sets: &[Vec<PathBuf>]) -> Result<()> {
        let mut ids = HashMap::new();
        for set in sets {
            let id = sys::file_id(&set[0].metadata().in_file(&set[0])?);
            ids.extend(set.iter().map(|real| (real, id)));
        }
        for file in &mut self.files {
            file.shared_id = ids.get(&file.real).copied().unwrap_or(file.shared_id);
        }
        Ok(())
    }
}
