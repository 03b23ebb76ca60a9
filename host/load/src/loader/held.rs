//! Holding on to a binary's archives, so that an upgrade under a running program does no harm.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kpack_base::input::Input;
use kpack_base::sys::ForkSafeMutex;

/// An archive as it was when a binary was loaded, and a target for which the binary looks there.
pub(super) type HeldArchive = (String, Arc<Input>);

/// Mappings keep the files, so they need no descriptor, which a program might close.
#[derive(Debug, Default)]
pub(super) struct Held(ForkSafeMutex<Files>);

#[derive(Debug, Default)]
struct Files {
    by_path: HashMap<PathBuf, Arc<Input>>,
    by_binary: HashMap<PathBuf, Vec<HeldArchive>>,
}

impl Held {
    /// Returns false, and holds none, if another version of one is held already.
    #[cfg(unix)]
    pub fn add(&self, binary: &Path, mut archives: Vec<HeldArchive>) -> bool {
        let version = |input: &Input| kpack_base::sys::FileVersion::of(input.metadata());
        self.0.with(|files| {
            let is_changed = |(_, new): &HeldArchive| {
                files.by_path.get(new.path()).is_some_and(|old| version(old) != version(new))
            };
            if archives.iter().any(is_changed) {
                return false;
            }
            for (_, input) in &mut archives {
                *input =
                    files.by_path.entry(input.path().to_owned()).or_insert(input.clone()).clone();
            }
            files.by_binary.insert(binary.to_owned(), archives);
            true
        })
    }

    pub fn at(&self, path: &Path) -> Option<Arc<Input>> {
        self.0.with(|files| files.by_path.get(path).cloned())
    }

    /// Where a binary found archives for these targets. Its links and folders may be gone by now.
    pub fn paths_of(&self, binary: &Path, targets: &[String]) -> Vec<PathBuf> {
        self.0.with(|files| {
            let archives = files.by_binary.get(binary).into_iter().flatten();
            let wanted = archives.filter(|(target, _)| targets.contains(target));
            wanted.map(|(_, input)| input.path().to_owned()).collect()
        })
    }
}
