//! pip's RECORD files, which say what package owns a file.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use kpack_base::paths::real_path;
use kpack_base::{InFile, Result, rocm};

use crate::install::Install;

/// One installed package.
#[derive(Debug)]
pub struct Record {
    /// The real path of its RECORD.
    pub path: PathBuf,
    /// The text of that.
    pub text: String,
}

/// One line of a RECORD.
#[derive(Debug)]
pub struct Line<'a> {
    /// The absolute path of its file.
    pub file: PathBuf,
    /// The path, as the line spells it.
    pub name: &'a str,
    /// The size that it states.
    pub size: Option<u64>,
}

/// Whether a path is that of an installed package's RECORD.
pub fn is_record(path: &Path) -> bool {
    path.ends_with("RECORD")
        && path.parent().and_then(Path::extension).is_some_and(|ending| ending == "dist-info")
}

impl Record {
    /// The folder that its paths start from.
    pub fn site(&self) -> &Path {
        self.path.ancestors().nth(2).unwrap_or(&self.path)
    }

    /// `None` for what is no line of a RECORD.
    pub fn parse<'a>(&self, line: &'a str) -> Option<Line<'a>> {
        let (rest, size) = line.trim_end().rsplit_once(',')?;
        let (name, _digest) = rest.rsplit_once(',')?;
        let quoted = name.strip_prefix('"').and_then(|name| name.strip_suffix('"'));
        let unquoted = quoted.map_or(name.to_owned(), |name| name.replace("\"\"", "\""));
        let mut file = self.site().to_owned();
        for part in Path::new(&unquoted).components() {
            if part == Component::ParentDir {
                file.pop();
            } else {
                file.push(part);
            }
        }
        Some(Line { file, name, size: size.parse().ok() })
    }

    /// The package's name, which the name of its shim ends with.
    pub fn package(&self) -> String {
        let folder = self.path.parent().and_then(Path::file_name).unwrap_or_default();
        folder.to_string_lossy().split('-').next().unwrap_or_default().to_owned()
    }
}

impl Install {
    /// The records in the tree. With `also_above`, also those of a `site-packages` that it lies in.
    pub fn records(&self, also_above: bool) -> Result<Vec<Record>> {
        let mut paths = Vec::new();
        paths.extend(self.files.iter().filter(|_| self.is_tree).map(|file| file.real.clone()));
        for above in real_path(&self.path).ancestors().skip(1).filter(|_| also_above) {
            paths.extend(rocm::children(above, "").iter().map(|folder| folder.join("RECORD")));
        }
        let read = |path: PathBuf| {
            Ok(Record { text: std::fs::read_to_string(&path).in_file(&path)?, path })
        };
        paths.into_iter().filter(|path| is_record(path) && path.is_file()).map(read).collect()
    }
}

/// The package that owns each file which passes a test, by the file's real path.
pub fn owners(records: &[Record], test: impl Fn(&Path) -> bool) -> HashMap<PathBuf, String> {
    let mut owners = HashMap::new();
    for record in records {
        let lines = record.text.lines().filter_map(|line| record.parse(line));
        owners.extend(
            lines.filter(|line| test(&line.file)).map(|line| (line.file, record.package())),
        );
    }
    owners
}
