//! A search path in which `@GFXARCH@` stands for a target.

use std::path::{Component, Path, PathBuf};

use kpack_base::sys;
use kpack_core::search::TARGET_PLACEHOLDER;

/// Gives the names in a folder, or at least those that start with a prefix.
pub type List<'a> = &'a mut dyn FnMut(&Path, &str) -> Vec<String>;

#[derive(Debug)]
pub(super) struct Pattern {
    path: PathBuf,
    /// How many of the first bytes name a real folder, in which a placeholder is only text.
    literal_len: usize,
}

fn bytes_of(path: &Path) -> &[u8] {
    path.as_os_str().as_encoded_bytes()
}

fn split_at_placeholder(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let placeholder = TARGET_PLACEHOLDER.as_bytes();
    let at = bytes.windows(placeholder.len()).position(|window| window == placeholder)?;
    Some((&bytes[..at], &bytes[at + placeholder.len()..]))
}

impl Pattern {
    /// Joins a marker's path to a real directory. Leading `..` are applied here, so that they work
    /// when the directory does not exist.
    pub fn beside(directory: &Path, relative: &str) -> Self {
        let mut path = directory.to_owned();
        let mut components = Path::new(relative).components().peekable();
        while let Some(step) =
            components.next_if(|step| matches!(step, Component::CurDir | Component::ParentDir))
        {
            if step == Component::ParentDir {
                path.pop();
            }
        }
        // A path with a root replaces the directory.
        let literal_len = if Path::new(relative).has_root() { 0 } else { bytes_of(&path).len() };
        path.extend(components);
        Self { path, literal_len }
    }

    /// A path from a variable. A folder on it that exists under its very name is taken as it is.
    pub fn from_user(path: &Path) -> Self {
        let has_placeholder = |folder: &&Path| split_at_placeholder(bytes_of(folder)).is_some();
        let literal = path.ancestors().take_while(has_placeholder).find(|folder| folder.is_dir());
        Self {
            path: path.to_owned(),
            literal_len: literal.map_or(0, |folder| bytes_of(folder).len()),
        }
    }

    pub fn as_path(&self) -> &Path {
        &self.path
    }

    /// Whether the pattern's path, or an ancestor of it, depends on the target.
    fn varies(&self, path: &Path) -> bool {
        bytes_of(path).get(self.literal_len..).and_then(split_at_placeholder).is_some()
    }

    fn substitute(&self, target: &str) -> PathBuf {
        let whole = bytes_of(&self.path);
        let (literal, mut rest) = whole.split_at(self.literal_len.min(whole.len()));
        let mut path = literal.to_vec();
        while let Some((before, after)) = split_at_placeholder(rest) {
            path.extend_from_slice(before);
            path.extend_from_slice(target.as_bytes());
            rest = after;
        }
        path.extend_from_slice(rest);
        sys::path_from_bytes(&path)
    }

    /// The path for each candidate, or just the one if there is no placeholder.
    pub fn expand(&self, candidates: &[String]) -> Vec<PathBuf> {
        if !self.varies(&self.path) {
            return vec![self.path.clone()];
        }
        candidates.iter().map(|target| self.substitute(target)).collect()
    }

    /// Lists the folder above the first placeholder for names that fit.
    pub fn installed_targets(&self, list: List<'_>) -> Option<Vec<String>> {
        let varying = self.path.ancestors().take_while(|path| self.varies(path)).last()?;
        let (before, after) = varying.file_name()?.to_str()?.split_once(TARGET_PLACEHOLDER)?;
        let target_in = |name: &String| {
            let target = name.strip_prefix(before)?.strip_suffix(after)?;
            self.substitute(target).exists().then(|| target.to_owned())
        };
        Some(list(varying.parent()?, before).iter().filter_map(target_in).collect())
    }
}
