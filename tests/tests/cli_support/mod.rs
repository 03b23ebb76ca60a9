//! What the suites on the command share. The oracle here uses none of the product's parsers.
#![allow(dead_code, reason = "each suite uses a part")]

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;

use kpack_tests::product::{asset, kpack, scratch};
use kpack_tests::run::Run;
use object::{Object, ObjectSection};

/// The contents of files, by relative path.
pub type Files = BTreeMap<PathBuf, Vec<u8>>;

/// One translation unit of `libfat.so`.
pub struct Unit {
    /// Where its bundle is in the file.
    pub bundle: Range<usize>,
    /// Its code objects, by target.
    pub objects: BTreeMap<String, Vec<u8>>,
}

pub fn libfat() -> PathBuf {
    asset("hip/libfat.so")
}

pub fn section(binary: &[u8], name: &str) -> Range<usize> {
    let file = object::File::parse(binary).unwrap();
    let (start, len) = file.section_by_name(name).unwrap().file_range().unwrap();
    start as usize..(start + len) as usize
}

/// The units of `libfat.so`, whose bundles are plain and start on 4096-byte boundaries.
pub fn units() -> Vec<Unit> {
    let bytes = fs::read(libfat()).unwrap();
    let word = |at: usize| u64::from_le_bytes(bytes[at..at + 8].try_into().unwrap()) as usize;
    let unit = |start: usize| {
        let (mut at, mut end, mut objects) = (start + 32, start, BTreeMap::new());
        for _ in 0..word(start + 24) {
            let code = start + word(at)..start + word(at) + word(at + 8);
            let id = str::from_utf8(&bytes[at + 24..][..word(at + 16)]).unwrap();
            (at, end) = (at + 24 + id.len(), end.max(code.end));
            if let Some(target) = id.strip_prefix("hipv4-amdgcn-amd-amdhsa--") {
                objects.insert(target.to_owned(), bytes[code].to_vec());
            }
        }
        Unit { bundle: start..end, objects }
    };
    let pages = section(&bytes, ".hip_fatbin").step_by(4096);
    let starts = pages.filter(|&at| bytes[at..].starts_with(b"__CLANG_OFFLOAD_BUNDLE__"));
    let units: Vec<_> = starts.map(unit).collect();
    assert_eq!(units.iter().map(|unit| unit.objects.len()).collect::<Vec<_>>(), [5, 5, 5]);
    units
}

/// What `extract` must write for a copy of `libfat.so` that has this name.
pub fn objects_of_libfat(name: &str) -> Files {
    let mut files = Files::new();
    for (index, unit) in units().into_iter().enumerate() {
        for (target, code) in unit.objects {
            files.insert(format!("{name}#{index}.{target}.hsaco").into(), code);
        }
    }
    files
}

/// Every regular file under `root`.
pub fn files(root: &Path) -> Files {
    let (mut files, mut folders) = (Files::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
            let (path, kind) = (entry.path(), entry.file_type().unwrap());
            if kind.is_dir() {
                folders.push(path);
            } else if kind.is_file() {
                files.insert(path.strip_prefix(root).unwrap().into(), fs::read(&path).unwrap());
            }
        }
    }
    files
}

/// Compares two sets of files without printing their bytes.
#[track_caller]
pub fn assert_same(got: &Files, expected: &Files) {
    assert_eq!(Vec::from_iter(got.keys()), Vec::from_iter(expected.keys()));
    for (path, bytes) in expected {
        assert!(got[path] == *bytes, "{} differs", path.display());
    }
}

#[track_caller]
pub fn assert_mentions(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "no \"{word}\" in:\n{text}");
    }
}

/// `kpack VERB INPUT -o OUTPUT`
pub fn command(verb: &str, input: &Path, output: &Path) -> Command {
    let mut command = kpack();
    command.arg(verb).arg(input).arg("-o").arg(output);
    command
}

/// What `kpack extract` writes.
pub fn extracted(input: &Path, flags: &[&str]) -> Files {
    let out = scratch();
    command("extract", input, out.path()).args(flags).succeeds();
    files(out.path())
}

/// The sorted keys, targets and sizes of `kpack list --json`.
pub fn listed(input: &Path) -> Vec<(String, String, u64)> {
    let json = kpack().args(["list", "--json"]).arg(input).succeeds();
    let rows: Vec<serde_json::Value> = serde_json::from_str(&json).unwrap();
    let mut rows = Vec::from_iter(rows.iter().map(|row| {
        let text = |field: &str| row[field].as_str().unwrap().to_owned();
        (text("key"), text("target"), row["size"].as_u64().unwrap())
    }));
    rows.sort();
    rows
}

/// Writes a file, and makes its folders.
pub fn put(path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) {
    fs::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
}

/// `kpack` in `dir`, with the words of `line`.
pub fn kpack_in(dir: &Path, line: &str) -> Command {
    let mut command = kpack();
    command.current_dir(dir).args(line.split_whitespace());
    command
}

/// The sorted names in a folder.
pub fn names(dir: &Path) -> Vec<String> {
    let names = fs::read_dir(dir).unwrap().map(|it| it.unwrap().file_name().into_string().unwrap());
    std::collections::BTreeSet::from_iter(names).into_iter().collect()
}
