//! pip's RECORD files in an installed tree: who owns a file, and keeping them true.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::File;
use std::io;
use std::path::{Component, Path, PathBuf};

use kpack_base::input::Input;
use kpack_base::paths::real_path;
use kpack_base::{InFile, Progress, Result, rocm};

use crate::names::{ARCHIVE_FOLDER, kernel_name};
use crate::rewriting;
use crate::scan::handlers::database_of;
use crate::scan::walk::walk;
use crate::wheel_file::record::{Fingerprint, quoted};
use crate::wheel_file::source::copy;

const DIST_INFO: &str = ".dist-info";

/// One installed package.
struct Record {
    path: PathBuf,
    /// The folder that its paths start from.
    site: PathBuf,
    text: String,
}

/// One line of a RECORD.
struct Line<'a> {
    file: PathBuf,
    /// The path, as the line spells it.
    name: &'a str,
    size: Option<u64>,
}

/// The RECORDs that may list a tree's files.
#[derive(Default)]
pub(crate) struct Records(Vec<Record>);

impl Record {
    fn parse<'a>(&self, line: &'a str) -> Option<Line<'a>> {
        let (rest, size) = line.trim_end().rsplit_once(',')?;
        let (name, _digest) = rest.rsplit_once(',')?;
        let unquoted = name
            .strip_prefix('"')
            .and_then(|name| name.strip_suffix('"'))
            .map_or(name.to_owned(), |name| name.replace("\"\"", "\""));
        let mut file = self.site.clone();
        for part in Path::new(&unquoted).components() {
            if part == Component::ParentDir {
                file.pop();
            } else {
                file.push(part);
            }
        }
        Some(Line { file, name, size: size.parse().ok() })
    }

    /// What the names of this package's archives and shim end with.
    fn package(&self) -> String {
        let folder =
            self.path.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
        folder.split('-').next().unwrap_or_default().to_owned()
    }
}

fn line_of(name: &str, file: &Path, ending: &str, progress: &Progress) -> Result<String> {
    let opened = File::open(file).in_file(file)?;
    let fingerprint = Fingerprint::of(&mut io::sink(), progress, |to| copy(opened, u64::MAX, to))
        .in_file(file)?;
    Ok(format!("{name},{}{ending}", fingerprint.0))
}

impl Records {
    /// Those in the tree. With `also_above`, also those of a `site-packages` that it lies in.
    pub fn read(tree: &Path, also_above: bool) -> Result<Self> {
        let tree = real_path(tree);
        let is_info =
            |folder: &Path| folder.as_os_str().as_encoded_bytes().ends_with(DIST_INFO.as_bytes());
        let mut folders = Vec::new();
        if tree.is_dir() {
            for listed in walk(&tree) {
                folders.extend(
                    Some(listed?.0)
                        .filter(|folder| is_info(folder))
                        .map(|folder| tree.join(folder)),
                );
            }
        }
        for above in tree.ancestors().skip(1).filter(|_| also_above) {
            folders.extend(rocm::children(above, "").into_iter().filter(|folder| is_info(folder)));
        }
        let mut records = Vec::new();
        for folder in folders {
            let path = folder.join("RECORD");
            if path.is_file() {
                let text = std::fs::read_to_string(&path).in_file(&path)?;
                records.push(Record {
                    site: folder.parent().unwrap_or(&folder).to_owned(),
                    path,
                    text,
                });
            }
        }
        Ok(Self(records))
    }

    /// The package that owns each of these files, by their real paths.
    pub fn owners(&self, files: &HashSet<PathBuf>) -> HashMap<PathBuf, String> {
        let mut owners = HashMap::new();
        for record in &self.0 {
            let listed = record
                .text
                .lines()
                .filter_map(|line| record.parse(line))
                .filter(|line| files.contains(&line.file));
            owners.extend(listed.map(|line| (line.file, record.package())));
        }
        owners
    }

    /// Makes the lines for GPU code in `tree` true. It goes by what is there and not by what was
    /// done, so it also finishes for a run that was killed. `holders` are the real paths of the
    /// files that have or had GPU code, and `rewritten` of those that may differ at the same size.
    pub fn update(
        &self,
        tree: &Path,
        holders: &HashSet<PathBuf>,
        rewritten: &HashSet<PathBuf>,
        progress: &Progress,
    ) -> Result<()> {
        let tree = real_path(tree);
        for record in &self.0 {
            let ending = if record.text.contains("\r\n") { "\r\n" } else { "\n" };
            let mut text = String::new();
            let mut listed = HashSet::new();
            let mut holding = Vec::new();
            for old in record.text.split_inclusive('\n') {
                let Some(line) = record.parse(old).filter(|line| line.file.starts_with(&tree))
                else {
                    text += old;
                    continue;
                };
                let is_holder = holders.contains(&line.file);
                let is_ours = is_holder
                    || database_of(&line.file, false).is_some()
                    || line.file.iter().any(|part| part == ARCHIVE_FOLDER);
                match is_ours.then(|| line.file.metadata().ok()) {
                    Some(None) => continue,
                    Some(Some(file))
                        if line.size.is_some_and(|size| size != file.len())
                            || rewritten.contains(&line.file) =>
                    {
                        text += &line_of(line.name, &line.file, ending, progress)?
                    }
                    _ => text += old,
                }
                if is_holder {
                    holding.push(line.file.clone());
                }
                listed.insert(line.file);
            }
            for file in added_beside(&holding, &record.package())
                .iter()
                .filter(|file| !listed.contains(*file))
            {
                if !text.ends_with('\n') {
                    text += ending;
                }
                let name = crate::names::relative_to(&record.site.join("_"), file)
                    .unwrap_or_else(|_| kernel_name(file));
                text += &line_of(&quoted(&name), file, ending, progress)?;
            }
            if text != record.text {
                rewriting::replace(&Input::open(&record.path)?, |file| {
                    Ok(file.write_all(text.as_bytes())?)
                })?;
            }
        }
        Ok(())
    }
}

/// The archives and shims that packing these binaries of a package has put beside them.
fn added_beside(binaries: &[PathBuf], package: &str) -> BTreeSet<PathBuf> {
    let mut added = BTreeSet::new();
    for binary in binaries {
        let folder = binary.with_file_name(ARCHIVE_FOLDER);
        let archives =
            rocm::children(&folder, &format!("{}_", crate::names::group_of_file(binary)));
        added.extend(
            archives
                .into_iter()
                .filter(|file| file.extension().is_some_and(|extension| extension == "kpack")),
        );
        added.extend(
            Some(folder.join(crate::any_hip::shim_name(Some(package))))
                .filter(|shim| shim.exists()),
        );
    }
    added
}
