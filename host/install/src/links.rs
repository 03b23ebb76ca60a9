//! Where the symbolic links of a tree lead.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use kpack_base::paths::real_path;

use crate::found::{Found, Kind};

/// As many links as Linux follows for one path.
const LINK_LIMIT: usize = 40;

/// The way of one link.
#[derive(Debug)]
pub(crate) struct Route {
    /// The positions of the links that it passes through, its own first.
    pub through: Vec<usize>,
    /// The real path at which it ends. Something is there.
    pub end: PathBuf,
}

/// Resolves links as if the tree were the root of a file system, and else as this system does.
pub(crate) struct Resolver<'a> {
    pub root: &'a Path,
    pub files: &'a [Found],
    /// The position of each file, by its real path.
    pub positions: &'a HashMap<PathBuf, usize>,
}

impl Resolver<'_> {
    /// `None` if the link leads nowhere.
    pub fn route(&self, link: &Found) -> Option<Route> {
        let mut through = Vec::new();
        let end = self.resolve(self.root.to_owned(), &link.relative, &mut through)?;
        Some(Route { through, end })
    }

    fn resolve(
        &self,
        mut place: PathBuf,
        path: &Path,
        through: &mut Vec<usize>,
    ) -> Option<PathBuf> {
        for step in path.components() {
            match step {
                Component::CurDir => continue,
                Component::ParentDir => place = place.parent().unwrap_or(&place).to_owned(),
                _ => place.push(step),
            }
            let Some(&position) = self.positions.get(&place) else {
                let is_outside = !place.starts_with(self.root) || place == self.root;
                place = (is_outside && place.exists()).then(|| real_path(&place))?;
                continue;
            };
            if let Kind::Symlink(text) = &self.files[position].kind {
                if through.len() == LINK_LIMIT {
                    return None;
                }
                through.push(position);
                place.pop();
                place = self.follow(place, text, through)?;
            }
        }
        Some(place)
    }

    /// An absolute link leads into the tree whenever its target exists there, as in an image.
    fn follow(&self, folder: PathBuf, text: &Path, through: &mut Vec<usize>) -> Option<PathBuf> {
        let passed = through.len();
        if let Ok(from_root) = text.strip_prefix("/") {
            match self.resolve(self.root.to_owned(), from_root, through) {
                Some(end) => return Some(end),
                // After a loop of links, do not try the other reading too: that doubles the work at each link.
                None if through.len() == LINK_LIMIT => return None,
                None => through.truncate(passed),
            }
        }
        self.resolve(folder, text, through)
    }
}
