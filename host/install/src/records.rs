//! The records in which pip, conda and dpkg say what package owns a file.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::ops::Range;
use std::path::{Path, PathBuf};

use kpack_base::paths::{Places, real_path};
use kpack_base::rocm::children;
use serde::Deserialize;

use crate::install::Install;

/// A package manager whose records say what is installed now.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Manager {
    /// pip or uv, with `NAME.dist-info/RECORD`.
    Pip,
    /// conda or mamba, with `conda-meta/NAME.json`.
    Conda,
}

/// The record of one installed package.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Record {
    /// Whose it is.
    pub manager: Manager,
    /// Its real path.
    pub path: PathBuf,
}

impl Record {
    fn at(path: &Path) -> Option<Self> {
        let folder = path.parent()?;
        let manager = if path.ends_with("RECORD") && folder.extension()? == "dist-info" {
            Manager::Pip
        } else if folder.ends_with("conda-meta") && path.extension()? == "json" {
            Manager::Conda
        } else {
            return None;
        };
        path.is_file().then(|| Self { manager, path: real_path(path) })
    }

    /// The folder that its paths start from.
    pub fn base(&self) -> &Path {
        self.path.ancestors().nth(2).unwrap_or(&self.path)
    }

    /// The package's name.
    pub fn package(&self) -> String {
        let name =
            |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        match self.manager {
            Manager::Pip => {
                name(&self.path.with_file_name("")).split('-').next().map(str::to_owned)
            }
            Manager::Conda => name(&self.path).rsplitn(3, '-').last().map(str::to_owned),
        }
        .unwrap_or_default()
    }

    /// The words of the command that installs the package again.
    pub fn reinstall_command(&self) -> Vec<String> {
        let (package, base) = (self.package(), self.base().display().to_string());
        let folder = self.path.with_file_name("");
        let exact = folder.file_stem().unwrap_or_default().to_string_lossy().replacen('-', "==", 1);
        let words: &[&str] = match self.manager {
            Manager::Pip => &["pip", "install", "--force-reinstall", "--no-deps", &exact],
            Manager::Conda => {
                &["conda", "install", "--force-reinstall", "--prefix", &base, &package]
            }
        };
        words.iter().map(|&word| word.to_owned()).collect()
    }

    /// The paths that a record with these bytes lists. Its own manager could not read it if that is
    /// malformed, so it then lists none.
    pub fn names(&self, bytes: &[u8]) -> Vec<String> {
        #[derive(Default, Deserialize)]
        struct Package {
            files: Vec<String>,
        }
        match self.manager {
            Manager::Pip => rows(bytes).into_iter().map(|row| row.name).collect(),
            Manager::Conda => serde_json::from_slice::<Package>(bytes).unwrap_or_default().files,
        }
    }
}

/// One row of pip's RECORD.
#[derive(Debug)]
pub struct Row {
    /// The file's path.
    pub name: String,
    /// Its digest, if the row states one.
    pub digest: String,
    /// Its size, if the row states one.
    pub size: Option<u64>,
    /// Where the row is in the RECORD, without the end of its line.
    pub span: Range<usize>,
}

/// The rows of a RECORD.
pub fn rows(bytes: &[u8]) -> Vec<Row> {
    let mut reader = csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(bytes);
    let mut fields = csv::ByteRecord::new();
    let mut rows = Vec::new();
    let mut start = if bytes.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
    while reader.read_byte_record(&mut fields).unwrap_or(false) {
        let end = reader.position().byte() as usize;
        let line = &bytes[start..end];
        let is_break = |byte: &&u8| b"\r\n".contains(byte);
        let (before, after) = (
            line.iter().take_while(is_break).count(),
            line.iter().rev().take_while(is_break).count(),
        );
        let field = |at| String::from_utf8_lossy(fields.get(at).unwrap_or_default()).into_owned();
        let span = start + before..end - after;
        rows.push(Row { name: field(0), digest: field(1), size: field(2).parse().ok(), span });
        start = end;
    }
    rows
}

impl Install {
    /// The records in the tree. With `also_above`, also those of an environment that it lies in.
    pub fn records(&self, also_above: bool) -> BTreeSet<Record> {
        let own = self.files.iter().filter(|file| self.is_tree && file.is_file());
        let mut records = BTreeSet::from_iter(own.filter_map(|file| Record::at(&file.real)));
        for above in real_path(&self.path).ancestors().skip(1).filter(|_| also_above) {
            // pip puts a package's programs in `bin`, outside the folder of its record.
            let pythons = ["lib", "lib64"].map(|lib| children(&above.join(lib), "python")).concat();
            let sites = pythons
                .iter()
                .flat_map(|python| [python.join("site-packages"), python.join("dist-packages")]);
            let packages = sites.chain([above.to_owned()]).flat_map(|site| children(&site, ""));
            let paths = packages.map(|package| package.join("RECORD"));
            let paths = paths.chain(children(&above.join("conda-meta"), ""));
            records.extend(paths.filter_map(|path| Record::at(&path)));
        }
        records
    }

    /// The record of pip or conda that lists each file, by the file's path.
    pub fn owners(&self) -> HashMap<PathBuf, Record> {
        // conda's records come last and win, since conda also lists the files in pip's records.
        let files = self.records(true).into_iter().flat_map(|record| {
            let names = record.names(&std::fs::read(&record.path).unwrap_or_default());
            names.into_iter().map(move |name| (record.base().join(name), record.clone()))
        });
        files.collect()
    }

    /// The Debian packages that ship any of these files, which are given by their real paths.
    pub fn debian_packages(&self, files: &HashSet<PathBuf>) -> BTreeSet<String> {
        self.debian_owners(files).into_values().collect()
    }

    /// The same by file.
    pub fn debian_owners(&self, files: &HashSet<PathBuf>) -> HashMap<PathBuf, String> {
        let names = HashSet::<_>::from_iter(files.iter().filter_map(|file| file.file_name()));
        let mut places = Places::default();
        let mut packages = HashMap::new();
        let tree = real_path(&self.path);
        let is_systems = |root: &&Path| {
            let folders = ["usr", "opt"].map(|folder| root.join(folder));
            files.iter().any(|file| folders.iter().any(|folder| file.starts_with(folder)))
        };
        for root in tree.ancestors().filter(is_systems) {
            let mut lists = children(&root.join("var/lib/dpkg/info"), "");
            lists.retain(|list| list.extension().is_some_and(|end| end == "list"));
            for list in lists {
                let bytes = std::fs::read(&list).unwrap_or_default();
                let text = String::from_utf8_lossy(&bytes);
                let package = list.file_stem().unwrap_or_default().to_string_lossy();
                let is_named = |line: &&str| {
                    names.contains(OsStr::new(line.rsplit('/').next().unwrap_or(line)))
                };
                let listed = text
                    .lines()
                    .filter(is_named)
                    .map(|line| places.of(&root.join(line.trim_start_matches('/'))));
                packages.extend(
                    listed
                        .filter(|file| files.contains(file))
                        .map(|file| (file, package.to_string())),
                );
            }
        }
        packages
    }
}
