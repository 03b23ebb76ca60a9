//! The files in `test_assets/released`, which release 0.1.0 wrote, opened whole by every reader.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use kpack_core::archive::{Callback, Scheme, Source};
use kpack_core::manifest::Manifest;
use kpack_core::marker::Marker;
use kpack_host::{Loader, LoaderOptions};
use kpack_tests::capi::Library;
use kpack_tests::catalog::LLVM;
use kpack_tests::cli::{extracted, listed};
use kpack_tests::elf::run_on;
use kpack_tests::elf::structure::{MARKER, section};
use kpack_tests::files::{Files, assert_same, names};
use kpack_tests::fixtures::marker;
use kpack_tests::product::{asset, kpack, scratch};
use kpack_tests::require;
use kpack_tests::run::{Run, assert_mentions};
use rusqlite::types::Value;
use rusqlite::{Connection, OpenFlags};

/// The kernel in each of a binary's bundles.
const KERNELS: [&str; 3] = ["saxpy", "reduce", "matmul"];
const BINARIES: [&str; 3] = ["bin/fat.dll", "bin/fat_app", "lib/libfat.so"];
const TARGETS: [&str; 3] = ["gfx1100", "gfx90a:xnack+", "gfx90a:xnack-"];

fn released(path: &str) -> PathBuf {
    asset("released").join(path)
}

/// A code object that a released file must give.
struct Object {
    binary: &'static str,
    index: u32,
    key: String,
    target: &'static str,
    bytes: Vec<u8>,
}

impl Object {
    fn new(binary: &'static str, index: u32, target: &'static str) -> Self {
        let file =
            format!("objects/{}.{}.hsaco", KERNELS[index as usize], target.replace(':', "_"));
        let bytes = fs::read(released(&file)).unwrap();
        Self { binary, index, key: format!("{binary}#{index}"), target, bytes }
    }

    #[track_caller]
    fn assert_is(&self, bytes: &[u8], file: &Path) {
        assert!(
            bytes == self.bytes,
            "{}: {} for {} differs",
            file.display(),
            self.key,
            self.target
        );
    }
}

/// Each bundle of these binaries, for each of these targets.
fn objects(binaries: &[&'static str], targets: &[&'static str]) -> Vec<Object> {
    let mut objects = Vec::new();
    for binary in binaries {
        for index in 0..3 {
            objects.extend(targets.iter().map(|target| Object::new(binary, index, target)));
        }
    }
    objects
}

/// What each archive in the folder `archives` holds. The last object equals an earlier one.
fn created_objects() -> Vec<Object> {
    let mut objects = objects(&["lib/libfat.so"], &["gfx1100", "gfx90a:xnack-"]);
    objects.push(Object::new("bin/fat_app", 0, "gfx1100"));
    objects
}

/// An object of each generation, with every class of instruction that dense tells apart.
fn encodings() -> Vec<Object> {
    let object = |target| {
        let bytes = fs::read(released(&format!("dense/{target}.hsaco"))).unwrap();
        Object { binary: "encodings", index: 0, key: "encodings".into(), target, bytes }
    };
    ["gfx900", "gfx1030", "gfx1100", "gfx1200"].map(object).into()
}

struct ReleasedArchive {
    path: PathBuf,
    scheme: Scheme,
    objects: Vec<Object>,
}

fn archives() -> [ReleasedArchive; 10] {
    let archive = |path, scheme, objects| ReleasedArchive { path: released(path), scheme, objects };
    [
        archive("archives/none.kpack", Scheme::None, created_objects()),
        archive("archives/lz4.kpack", Scheme::Lz4, created_objects()),
        archive("archives/zstd.kpack", Scheme::Zstd, created_objects()),
        archive("archives/plain_none.kpack", Scheme::None, created_objects()),
        archive("archives/plain_zstd.kpack", Scheme::Zstd, created_objects()),
        archive("dense/all.kpack", Scheme::Dense, created_objects()),
        archive(
            "dense/small.kpack",
            Scheme::Dense,
            Vec::from_iter(
                TARGETS[1..].iter().map(|target| Object::new("lib/libfat.so", 0, target)),
            ),
        ),
        archive("dense/encodings.kpack", Scheme::Dense, encodings()),
        archive("tree/.kpack/demo_gfx1100.kpack", Scheme::Zstd, objects(&BINARIES, &TARGETS[..1])),
        archive("tree/.kpack/demo_gfx90a.kpack", Scheme::Zstd, objects(&BINARIES, &TARGETS[1..])),
    ]
}

#[track_caller]
fn assert_same_names(mut got: Vec<impl AsRef<str> + Ord>, expected: BTreeSet<&str>) {
    got.sort();
    let got: Vec<_> = got.iter().map(AsRef::as_ref).collect();
    assert_eq!(got, Vec::from_iter(expected));
}

impl ReleasedArchive {
    fn keys(&self) -> BTreeSet<&str> {
        self.objects.iter().map(|object| object.key.as_str()).collect()
    }

    fn targets(&self) -> BTreeSet<&str> {
        self.objects.iter().map(|object| object.target).collect()
    }

    fn assert_read_by(&self, mut reader: kpack_core::archive::Archive<'_, impl Source>) {
        assert_eq!(reader.toc().group(), "demo");
        assert_eq!(reader.toc().scheme(), self.scheme);
        assert_eq!(reader.toc().entries().count(), self.objects.len());
        let mut buffer = [0; 32 << 10];
        for object in &self.objects {
            let entry = reader.toc().find(&object.key, object.target).unwrap();
            object.assert_is(reader.load(&entry, &mut buffer).unwrap(), &self.path);
        }
    }
}

#[test]
fn the_rust_api_reads_each_archive() {
    for expected in archives() {
        let archive = kpack_host::Archive::open(&expected.path).unwrap();
        assert_same_names(archive.keys(), expected.keys());
        assert_same_names(archive.targets().collect(), expected.targets());
        for object in &expected.objects {
            object.assert_is(&archive.fetch(&object.key, object.target).unwrap(), &expected.path);
        }
    }
}

#[test]
fn the_c_api_reads_each_archive() {
    for expected in archives() {
        let archive = Library::ours().open(&expected.path).unwrap();
        assert_same_names(archive.keys(), expected.keys());
        assert_same_names(archive.targets(), expected.targets());
        for object in &expected.objects {
            let bytes = archive.get_kernel(&object.key, object.target).unwrap();
            object.assert_is(&bytes, &expected.path);
        }
    }
}

#[test]
fn the_core_reads_each_archive_from_a_slice_and_through_a_callback() {
    for expected in archives() {
        let bytes = fs::read(&expected.path).unwrap();
        expected.assert_read_by(kpack_core::archive::Archive::from_slice(&bytes).unwrap());

        let flash = Callback::new(bytes.len() as u64, |offset: u64, buffer: &mut [u8]| {
            buffer.copy_from_slice(&bytes[offset as usize..][..buffer.len()]);
            Ok(())
        });
        let mut toc = [0; 8 << 10];
        expected.assert_read_by(kpack_core::archive::Archive::open(flash, &mut toc).unwrap());
    }
}

/// `list` and `extract` give exactly these objects.
fn assert_commands_give(path: &Path, objects: &[Object]) {
    let mut rows = Vec::new();
    let mut files = Files::new();
    for Object { key, target, bytes, .. } in objects {
        rows.push((key.clone(), target.to_string(), bytes.len() as u64));
        files.insert(format!("{key}.{target}.hsaco").into(), bytes.clone());
    }
    rows.sort();
    assert_eq!(listed(path), rows);
    assert_same(&extracted(path, &[]), &files);
}

#[test]
fn the_commands_read_and_update_each_archive() {
    for expected in archives() {
        assert_commands_give(&expected.path, &expected.objects);
        let report = kpack().arg("check").arg(&expected.path).succeeds();
        assert_mentions(&report, &[&format!("{} objects", expected.objects.len())]);

        let dir = scratch();
        let copy = dir.path().join("copy.kpack");
        fs::copy(&expected.path, &copy).unwrap();
        kpack().arg("update").arg(&copy).args(["--compression", "lz4"]).succeeds();
        assert_commands_give(&copy, &expected.objects);
    }
}

/// The Rust loader and the C library both follow `marker` to the object.
fn assert_loads(marker: &[u8], binary: &Path, object: &Object) {
    let loader = Loader::new(LoaderOptions::default());
    let targets = [object.target];
    object.assert_is(&loader.load(marker, binary, object.index, &targets).unwrap(), binary);
    let cache = Library::ours().cache().unwrap();
    let bytes = cache.load_code_object(marker, binary, object.index, &targets).unwrap();
    object.assert_is(&bytes, binary);
}

#[test]
fn the_manifest_leads_to_its_archive() {
    let bytes = fs::read(released("archives/demo.kpm")).unwrap();
    let manifest = Manifest::parse(&bytes).unwrap();
    assert_eq!((manifest.component(), manifest.prefix()), ("demo", "lib"));
    let listed: BTreeMap<_, _> =
        manifest.archives().map(|entry| (entry.target, entry.file)).collect();
    assert_eq!(listed, [("gfx1100", "zstd.kpack"), ("gfx90a:xnack-", "zstd.kpack")].into());

    for object in created_objects() {
        assert_loads(&marker(object.binary, "demo.kpm"), &released("archives/binary"), &object);
    }
}

/// The marker of a split binary, found without the product's readers of ELF and PE.
fn marker_of(binary: &Path) -> Vec<u8> {
    let is_dll = binary.extension().is_some_and(|extension| extension == "dll");
    let bytes = fs::read(binary).unwrap();
    bytes[section(&bytes, if is_dll { ".kpackrf" } else { MARKER })].to_vec()
}

#[test]
fn each_split_binary_leads_to_its_code() {
    for name in BINARIES {
        let binary = released("tree").join(name);
        let marker = marker_of(&binary);
        assert_eq!(Marker::parse(&marker).unwrap().kernel_name(), name);
        let objects = objects(&[name], &TARGETS);
        for object in &objects {
            assert_loads(&marker, &binary, object);
        }
        assert_commands_give(&binary, &objects);
        let report = kpack().arg("check").arg(&binary).succeeds();
        assert_mentions(&report, &["3 wrappers", &TARGETS.join(", ")]);
    }
    assert_commands_give(&released("tree"), &objects(&BINARIES, &TARGETS));
}

#[test]
fn each_split_binary_can_be_relinked() {
    for name in BINARIES {
        let dir = scratch();
        let binary = dir.path().join(Path::new(name).file_name().unwrap());
        fs::copy(released("tree").join(name), &binary).unwrap();
        fs::copy(released("tree/.kpack/demo_gfx1100.kpack"), dir.path().join("moved.kpack"))
            .unwrap();
        kpack().arg("relink").arg(&binary).args(["--search-path", "moved.kpack"]).succeeds();
        assert_commands_give(&binary, &objects(&[name], &["gfx1100"]));
    }
}

#[test]
fn the_split_program_runs() {
    // It needs the C library that it was linked against, as does the toolchain that built it.
    require!(LLVM);
    let program = released("tree/bin/fat_app");
    for target in TARGETS {
        let (_, launched) = run_on(&program, target);
        for (kernel, object) in KERNELS.iter().zip(objects(&["bin/fat_app"], &[target])) {
            object.assert_is(&fs::read(launched.path().join(kernel)).unwrap(), &program);
        }
    }
}

/// The rows of each table. The file's bytes depend on the version of SQLite.
fn tables(database: &Path) -> BTreeMap<String, Vec<Vec<Value>>> {
    let database = Connection::open_with_flags(database, OpenFlags::SQLITE_OPEN_READ_ONLY).unwrap();
    let query = |sql: &str| -> Vec<Vec<Value>> {
        let mut statement = database.prepare(sql).unwrap();
        let columns = statement.column_count();
        let rows = statement.query_map([], |row| (0..columns).map(|at| row.get(at)).collect());
        rows.unwrap().map(Result::unwrap).collect()
    };
    let mut tables = BTreeMap::new();
    for row in query("SELECT name FROM sqlite_master WHERE type = 'table'") {
        let Value::Text(name) = &row[0] else { panic!("{row:?} is not a name") };
        tables.insert(name.clone(), query(&format!("SELECT * FROM \"{name}\"")));
    }
    tables
}

/// `output` holds what the release made of the same log.
fn assert_is_released_trace(output: &Path) {
    const DATABASE: &str = "rocpd-24820.db";
    const OTHERS: [&str; 3] =
        ["perfetto-trace-24820.proto", "unified_memory-24820.json", "unified_memory-24820.txt"];
    let expected = released("trace");
    assert_eq!(names(output).len(), OTHERS.len() + 1);
    for name in OTHERS {
        let is_same =
            fs::read(output.join(name)).unwrap() == fs::read(expected.join(name)).unwrap();
        assert!(is_same, "{name} differs");
    }
    assert_eq!(tables(&output.join(DATABASE)), tables(&expected.join(DATABASE)));
}

#[test]
fn the_trace_log_converts_to_the_same_trace() {
    let log = released("trace/kfd.log");
    let by_command = scratch();
    kpack().args(["trace", "convert"]).arg(&log).arg("-o").arg(by_command.path()).succeeds();
    assert_is_released_trace(by_command.path());

    let by_library = scratch();
    kpack_host::trace::convert(
        &log,
        &released("trace/topology"),
        by_library.path(),
        &Default::default(),
    )
    .unwrap();
    assert_is_released_trace(by_library.path());
}
