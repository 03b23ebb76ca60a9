//! Each stated limit, just past it. The refusal must come before the work, so every run is capped.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Command;

use kpack_tests::cli::kpack_in;
use kpack_tests::driver::{Gpu, Machine};
use kpack_tests::files::put;
use kpack_tests::fixtures::marker;
use kpack_tests::libfat::libfat;
use kpack_tests::product::{build_dir, root, scratch};
use kpack_tests::run::{Run, assert_mentions};
use kpack_tests::tools::tool;
use kpack_tests::wheel;

const MIB: u64 = 1 << 20;

/// A program with 96 MiB of heap, 10 s of processor time and 60 s in all.
fn capped(dir: &Path, program: &Path, line: &str) -> Command {
    let mut sh = tool("sh");
    sh.args(["-c", "ulimit -d 98304 && ulimit -t 10 && exec timeout 60 \"$@\"", "sh"]);
    sh.arg(program).args(line.split(' ')).current_dir(dir);
    sh
}

fn capped_kpack(dir: &Path, line: &str) -> Command {
    capped(dir, &build_dir().join("kpack"), line)
}

#[track_caller]
fn assert_refused(dir: &Path, line: &str, words: &[&str]) {
    assert_mentions(&capped_kpack(dir, line).fails_with(1), words);
}

/// Loads `k#0` through the C API. Returns the log, having checked the code.
#[track_caller]
fn load(dir: &Path, marker: &[u8], target: &str, code: i32) -> String {
    let mut cc = tool("cc");
    cc.arg("-I").arg(root().join("ffi/include")).arg(root().join("tests/c/load.c"));
    cc.arg(build_dir().join("librocm_kpack.so")).args(["-o", "load"]).current_dir(dir).succeeds();
    put(dir.join("marker"), marker);
    let mut load = capped(dir, &dir.join("load"), &format!("marker lib.so {target}"));
    load.env("LD_PRELOAD", build_dir().join("librocm_kpack.so")).env("ROCM_KPACK_DEBUG", "1");
    load.fails_with(code)
}

/// Writes `start`, and then a hole up to `len`.
fn sparse(path: &Path, start: &[u8], len: u64) -> File {
    put(path, start);
    let file = File::options().write(true).open(path).unwrap();
    file.set_len(len).unwrap();
    file
}

fn header(toc_offset: u64) -> Vec<u8> {
    [&b"KPAK\x01\0\0\0"[..], &toc_offset.to_le_bytes()].concat()
}

/// `a.kpack` must be refused by the command, and must not load.
#[track_caller]
fn assert_archive_refused(dir: &Path, limit: &str, code: i32) {
    assert_refused(dir, "extract a.kpack -o out", &["a.kpack", limit]);
    assert_mentions(&load(dir, &marker("k", "a.kpack"), "gfx900", code), &["a.kpack", limit]);
}

#[test]
fn table_of_contents() {
    let dir = scratch();
    sparse(&dir.path().join("a.kpack"), &header(64), 64 + 256 * MIB + 1);
    assert_archive_refused(dir.path(), "limit of 256 MiB", 13);
}

#[test]
fn entries() {
    let (dir, count) = (scratch(), (1u32 << 20) + 1);
    let entries = b"\xa1t\x81\xa7ordinal\0".repeat(count as usize);
    let toc = [&b"\x81\xa3toc\x81\xa1k\xdf"[..], &count.to_be_bytes(), &entries].concat();
    put(dir.path().join("a.kpack"), [header(16), toc].concat());
    assert_archive_refused(dir.path(), "limit of 1,048,576 entries", 13);
}

#[test]
fn nesting() {
    let dir = scratch();
    let toc = [&b"\x82\xa3toc\x80\xa3new"[..], &[0x91; 32], &[0]].concat();
    put(dir.path().join("a.kpack"), [header(16), toc].concat());
    assert_archive_refused(dir.path(), "limit of 32 levels", 13);
}

#[test]
fn object() {
    let (scratch, size) = (scratch(), 4096 * MIB + 1);
    let dir = scratch.path();
    let toc = [
        &b"\x84\xaagfx_arches\x91\xa6gfx900\xb2compression_scheme\xa4none"[..],
        b"\xa3toc\x81\xa3k#0\x81\xa6gfx900\x81\xa7ordinal\0\xa5blobs\x91\x82\xa6offset\x40\xa4size\xcf",
        &size.to_be_bytes(),
    ];
    sparse(&dir.join("a.kpack"), &header(64 + size), 64)
        .write_all_at(&toc.concat(), 64 + size)
        .unwrap();
    assert_archive_refused(dir, "limit of 4 GiB", 3);

    sparse(&dir.join("huge"), b"", size);
    assert_refused(dir, "create -o b.kpack k#0 gfx900 huge", &["huge", "limit of 4 GiB"]);
}

#[test]
fn marker_size() {
    let scratch = scratch();
    let dir = scratch.path();
    let of_size = |size: usize| {
        let start = [&[0x83], &marker("k", "a.kpack")[1..], b"\xa3pad\xda"].concat();
        let padding = size - start.len() - 2;
        [start, (padding as u16).to_be_bytes().into(), vec![b'x'; padding]].concat()
    };
    load(dir, &of_size(64 << 10), "gfx900", 13);
    load(dir, &of_size((64 << 10) + 1), "gfx900", 12);

    put(dir.join("lib.so"), fs::read(libfat()).unwrap());
    kpack_in(dir, "split lib.so -o out").succeeds();
    let line = format!("relink out/lib.so --search-path {}", "x".repeat(64 << 10));
    assert_refused(dir, &line, &["lib.so", "marker"]);
}

#[test]
fn features_of_a_target() {
    let dir = scratch();
    let target = |count| {
        (b'a'..).take(count).fold("gfx900".to_owned(), |id, it| format!("{id}:{}+", it as char))
    };
    let marker = marker("k", "@GFXARCH@.kpack");
    load(dir.path(), &marker, &target(8), 13);
    assert_mentions(&load(dir.path(), &marker, &target(9), 1), &["limit of 8 features"]);
}

#[test]
fn manifest() {
    let dir = scratch();
    sparse(&dir.path().join("a.kpm"), b"", 256 * MIB + 1);
    let log = load(dir.path(), &marker("k", "a.kpm"), "gfx900", 13);
    assert_mentions(&log, &["a.kpm", "limit of 256 MiB"]);
}

#[test]
fn entry_table_of_a_bundle() {
    let dir = scratch();
    let fields = [1, 0, 0, 16 * MIB + 1 - 56].map(u64::to_le_bytes);
    let start = [b"__CLANG_OFFLOAD_BUNDLE__", fields.as_flattened()].concat();
    sparse(&dir.path().join("a.hipfb"), &start, 1024 * MIB);
    assert_refused(dir.path(), "list a.hipfb", &["a.hipfb", "limit of 16 MiB"]);
}

#[test]
fn text_files() {
    let dir = scratch();
    sparse(&dir.path().join("in/artifact_manifest.txt"), b"stage\n", 16 * MIB + 1);
    let line = "artifacts split --artifact-dir in --artifact-prefix p --output-dir out";
    assert_refused(dir.path(), line, &["artifact_manifest.txt", "limit of 16 MiB"]);
}

#[test]
fn what_a_wheel_unpacks_to() {
    let line = format!(
        "wheel split --input {} --output-dir out --overlay-root pkg --device-package-prefix d",
        wheel::HOST
    );
    let mut members = wheel::members();
    members.insert(format!("{}/METADATA", wheel::INFO), vec![b'\n'; 16 * MIB as usize + 1]);
    let case = wheel::Case::new(&members);
    assert_refused(case.folder.path(), &line, &["METADATA", "limit of 16 MiB"]);

    let case = wheel::Case::new(&[("pkg/zeros".into(), vec![0; 1000])].into());
    let mut bytes = fs::read(&case.input).unwrap();
    let size_field = bytes.windows(4).position(|it| it == b"PK\x01\x02").unwrap() + 24;
    bytes[size_field..][..4].copy_from_slice(&((1u32 << 30) + 1).to_le_bytes());
    put(&case.input, bytes);
    assert_refused(case.folder.path(), &line, &[wheel::HOST, "1073741825 bytes"]);
}

#[test]
fn line_of_a_trace_log() {
    let (dir, machine) = (scratch(), Machine::new(&[Gpu::discrete(90000)]));
    let mut log = sparse(&dir.path().join("log"), b"", 0);
    let range = |len: usize| format!("{:x<1$}\n", "#range 1 2 7 7 ", len - 1);
    log.write_all([range(8192), range(8193)].concat().as_bytes()).unwrap();
    log.set_len(256 * MIB).unwrap();
    let mut convert = capped_kpack(dir.path(), "trace convert log -o out --topology");
    convert.arg(machine.topology()).succeeds();
    let summary = fs::read(dir.path().join("out/unified_memory-7.json")).unwrap();
    let anomalies = &serde_json::from_slice::<serde_json::Value>(&summary).unwrap()["anomalies"];
    assert_eq!([&anomalies["malformed_lines"], &anomalies["first_malformed_line"]], [2, 2]);
}
