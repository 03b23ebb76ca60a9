//! A damaged archive gives an error code or the right bytes, never other bytes or a signal.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use kpack_tests::capi::{Archive, Library, code};
use kpack_tests::fixtures::{self, marker};
use kpack_tests::product::{kpack, scratch};
use kpack_tests::run::Run;

const SCHEMES: [&str; 4] = ["none", "zstd", "lz4", "dense"];

/// Keys and targets one bit apart, and objects of one size, so that a mix-up is one flip away.
fn objects() -> [fixtures::Object; 3] {
    [("a#0", "gfx900", "first"), ("a#1", "gfx900", "other"), ("a#0", "gfx902", "third")].map(
        |(key, target, word)| {
            let bytes = format!("{word} object: {}", word.repeat(12)).into_bytes();
            fixtures::Object { key, target, bytes }
        },
    )
}

/// An archive of [`objects`], open for writing.
struct Victim {
    path: PathBuf,
    file: File,
    intact: Vec<u8>,
    _dir: tempfile::TempDir,
}

impl Victim {
    fn new(scheme: &str, options: &[&str]) -> Self {
        let (dir, mut create) = (scratch(), kpack());
        create.args(["create", "-o", "a.kpack", "--compression", scheme]).args(options);
        for (n, object) in objects().iter().enumerate() {
            fs::write(dir.path().join(n.to_string()), &object.bytes).unwrap();
            create.args([object.key, object.target, &n.to_string()]);
        }
        create.current_dir(&dir).succeeds();
        let path = dir.path().join("a.kpack");
        let file = File::options().write(true).open(&path).unwrap();
        let victim = Self { intact: fs::read(&path).unwrap(), path, file, _dir: dir };
        assert_eq!(fetch_all(&victim.open().unwrap()), [Ok(true); 3], "{scheme}");
        victim
    }

    fn open(&self) -> Result<Archive<'static>, i32> {
        Library::ours().open(&self.path)
    }

    /// The bits whose flip makes a fetch succeed with wrong bytes.
    fn silent_flips(&self) -> Vec<usize> {
        let is_silent = |&bit: &usize| {
            let (at, byte) = ((bit / 8) as u64, self.intact[bit / 8]);
            self.file.write_all_at(&[byte ^ (1 << (bit % 8))], at).unwrap();
            let results = self.open().map(|archive| fetch_all(&archive));
            self.file.write_all_at(&[byte], at).unwrap();
            // Caught panics give this code too, and nothing here is short or unreadable.
            let codes = results.unwrap_or_else(|code| [Err(code); 3]);
            assert!(
                !codes.contains(&Err(code::IO_ERROR)),
                "{bit}: {}",
                Library::ours().last_error()
            );
            codes.contains(&Ok(false))
        };
        (0..self.intact.len() * 8).filter(is_silent).collect()
    }

    /// Cuts the file to each shorter length in turn, longest first.
    fn truncations(&self) -> impl Iterator<Item = u64> {
        (0..self.intact.len() as u64).rev().inspect(|&len| self.file.set_len(len).unwrap())
    }

    fn toc_offset(&self) -> u64 {
        u64::from_le_bytes(self.intact[8..16].try_into().unwrap())
    }
}

/// For each object, whether the bytes are right.
fn fetch_all(archive: &Archive) -> [Result<bool, i32>; 3] {
    objects().map(|it| archive.get_kernel(it.key, it.target).map(|object| object == it.bytes))
}

#[test]
fn no_flipped_bit_yields_wrong_bytes() {
    for scheme in SCHEMES {
        assert_eq!(Victim::new(scheme, &[]).silent_flips(), [0; 0], "{scheme}");
    }
}

/// Shows that the search above finds wrong bytes where nothing guards against them.
#[test]
fn plain_layout_has_flips_that_go_unnoticed() {
    let object_bits: usize = objects().iter().map(|object| object.bytes.len() * 8).sum();
    assert!(Victim::new("none", &["--plain"]).silent_flips().len() >= object_bits);
}

#[test]
fn truncated_archive_does_not_open() {
    let ours = SCHEMES.map(|scheme| Victim::new(scheme, &[]));
    let plain = ["none", "zstd"].map(|scheme| Victim::new(scheme, &["--plain"]));
    for victim in ours.iter().chain(&plain) {
        for len in victim.truncations() {
            let expected: &[i32] = match len {
                0 => &[code::IO_ERROR],
                _ if len <= victim.toc_offset() => &[code::INVALID_FORMAT],
                _ => &[code::INVALID_FORMAT, code::MSGPACK_PARSE_FAILED],
            };
            let error = victim.open().expect_err("a cut archive is refused");
            assert!(expected.contains(&error), "{error} at {len} bytes");
        }
    }
}

#[test]
fn archive_truncated_while_open_gives_a_read_error() {
    for scheme in SCHEMES {
        let victim = Victim::new(scheme, &[]);
        let archive = victim.open().unwrap();
        for len in victim.truncations() {
            let results = fetch_all(&archive);
            let is_sound = |result: &_| matches!(result, Ok(true) | Err(code::IO_ERROR));
            assert!(results.iter().all(is_sound), "{scheme} at {len} bytes: {results:?}");
            assert_eq!(results == [Ok(true); 3], len >= victim.toc_offset(), "{scheme} at {len}");
            assert!(len > 64 || !results.contains(&Ok(true)), "{scheme} at {len} bytes");
        }
    }
}

#[test]
fn archive_truncated_under_a_warm_cache_gives_an_error() {
    let ([expected, ..], marker) = (objects(), marker("a", "a.kpack"));
    for scheme in SCHEMES {
        let (victim, cache) = (Victim::new(scheme, &[]), Library::ours().cache().unwrap());
        let load =
            || cache.load_code_object(&marker, victim.path.with_file_name("a"), 0, &["gfx900"]);
        assert_eq!(load().unwrap(), expected.bytes);
        for len in victim.truncations() {
            if let Ok(object) = load() {
                assert!(len > 64 && object == expected.bytes, "{scheme} at {len} bytes");
            }
        }
        victim.file.write_all_at(&victim.intact, 0).unwrap();
        assert_eq!(load().unwrap(), expected.bytes);
    }
}
