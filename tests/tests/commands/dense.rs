//! The smallest archives: the dense scheme, and zstd's window.

use std::fs;
use std::path::Path;

use kpack_core::archive::{Registry, Scheme};
use kpack_core::target::Target;
use kpack_host::Archive;
use kpack_tests::capi::Library;
use kpack_tests::catalog::LLVM;
use kpack_tests::cli::{checked, extracted, kpack_in};
use kpack_tests::code_objects::{compile_pointers, link, pointers};
use kpack_tests::dense::{base_of, record};
use kpack_tests::files::{assert_same, files, put};
use kpack_tests::fixtures::{far_repeat, noise};
use kpack_tests::product::{asset, scratch};
use kpack_tests::require;
use kpack_tests::run::{Run, assert_mentions};
use tempfile::TempDir;

const GPU: &str = "gfx1100";

/// A folder with `a.kpack`, whose keys are the objects' numbers.
fn packed(objects: &[Vec<u8>], flags: &str) -> TempDir {
    let dir = scratch();
    let mut line = format!("create -o a.kpack {flags}");
    for (number, object) in objects.iter().enumerate() {
        put(dir.path().join(number.to_string()), object);
        line += &format!(" {number} {GPU} {number}");
    }
    kpack_in(dir.path(), &line).succeeds();
    dir
}

/// The host, the C library, the core and its registry each give the objects. Returns the archive.
fn assert_every_reader_gives(objects: &[Vec<u8>], flags: &str) -> Vec<u8> {
    let dir = packed(objects, flags);
    let path = dir.path().join("a.kpack");
    let bytes = fs::read(&path).unwrap();
    let (host, c) = (Archive::open(&path).unwrap(), Library::ours().open(&path).unwrap());
    let mut core = kpack_core::archive::Archive::from_slice(&bytes).unwrap();
    let registry = Registry::new();
    registry.add(&bytes).unwrap();
    for (number, object) in objects.iter().enumerate() {
        let key = number.to_string();
        assert!(host.fetch(&key, GPU).unwrap() == *object, "{key}");
        assert!(c.get_kernel(&key, GPU).unwrap() == *object, "{key}");
        let entry = core.toc().find(&key, GPU).unwrap();
        let mut buffer = vec![0xaa; core.buffer_size(&entry).unwrap()];
        assert!(core.load(&entry, &mut buffer).unwrap() == *object, "{key}");
        assert!(*registry.load(&key, &Target::parse(GPU).unwrap()).unwrap() == **object, "{key}");
    }
    drop(registry);
    bytes
}

#[test]
fn a_default_archive_finds_a_repeat_however_far_back() {
    let len = assert_every_reader_gives(&[far_repeat()], "").len();
    assert!(len < 110_000, "{len} bytes");
}

#[test]
fn anything_comes_back() {
    let code = fs::read(asset("released/objects/matmul.gfx1100.hsaco")).unwrap();
    let objects = [
        Vec::new(),
        vec![7],
        vec![0; 3_000_000],
        noise(1, 200_000),
        code[..code.len() - 100].to_vec(),
        [&code[..], b"trailing"].concat(),
        code.clone(),
        code,
    ];
    assert_every_reader_gives(&objects, "--compression dense");
}

/// A filtered form says which parts of the object it has taken out.
#[test]
fn each_generation_and_linker_setting_is_filtered() {
    require!(LLVM);
    let mut objects = Vec::new();
    for target in ["gfx803", "gfx900", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1200"] {
        objects.extend([4, 5].map(|version| pointers(target, version)));
    }
    let compiled = compile_pointers(GPU, 5);
    for flag in ["--hash-style=gnu", "--hash-style=sysv", "--emit-relocs", "--strip-all"] {
        objects.push(link(&compiled, &[flag]));
    }
    assert_every_reader_gives(&[&objects[..], &[compiled]].concat(), "--compression dense");
    for (number, object) in objects.iter().enumerate() {
        let filtered = kpack_core::dense::filter(object).bytes;
        assert_ne!(filtered[0], 0, "{number} is stored as it is");
    }
    let rebuilt = objects[0].len() - kpack_core::dense::filter(&objects[0]).bytes.len();
    assert!(rebuilt > 300, "{rebuilt} bytes are left out");
}

/// Objects that share 50,000 bytes, and have 1,000 of their own.
fn siblings() -> Vec<Vec<u8>> {
    (1..=4).map(|seed| [noise(seed, 1000), noise(0, 50_000)].concat()).collect()
}

fn keys_without_base(path: &Path) -> Vec<String> {
    let bytes = fs::read(path).unwrap();
    let archive = Archive::open(path).unwrap();
    let alone = archive
        .index()
        .entries()
        .filter(|entry| base_of(&bytes, entry.key, entry.target).is_none());
    alone.map(|entry| entry.key.to_owned()).collect()
}

#[test]
fn similar_objects_share_a_base() {
    let len = assert_every_reader_gives(&siblings(), "--compression dense").len();
    assert!(len < 56_000, "{len} bytes");
}

#[test]
fn update_keeps_the_others_and_the_level_when_a_base_goes() {
    let objects = siblings();
    for change in ["--remove BASE", "--replace BASE gfx1100 other"] {
        let dir = packed(&objects, "--compression dense --level 5");
        let path = dir.path().join("a.kpack");
        let [base] = &keys_without_base(&path)[..] else { panic!("there is one base") };
        put(dir.path().join("other"), "other");
        kpack_in(dir.path(), &format!("update a.kpack {}", change.replace("BASE", base)))
            .succeeds();

        let (archive, bytes) = (Archive::open(&path).unwrap(), fs::read(&path).unwrap());
        assert_eq!(archive.index().scheme(), Scheme::Dense);
        assert!(bytes.len() < 56_000, "{} bytes", bytes.len());
        for (key, object) in (0..).map(|number: u8| number.to_string()).zip(&objects) {
            if key != *base {
                assert!(archive.fetch(&key, GPU).unwrap() == *object);
                assert_eq!(bytes[record(&bytes, &key, GPU).start], 5);
            }
        }
    }
}

#[test]
fn prune_and_slim_keep_each_target_whole() {
    let dir = scratch();
    let objects = asset("released/objects");
    let targets = ["gfx90a:xnack+", "gfx90a:xnack-", "gfx1100"];
    let mut create = kpack_in(dir.path(), "create -o all.kpack --compression dense");
    for target in targets {
        let file = objects.join(format!("matmul.{}.hsaco", target.replace(':', "_")));
        create.args(["lib#0", target]).arg(file);
    }
    create.succeeds();
    let all = dir.path().join("all.kpack");
    let bytes = fs::read(&all).unwrap();
    assert!(targets.iter().any(|target| base_of(&bytes, "lib#0", target).is_some()));
    for (verb, target) in
        ["prune", "slim"].into_iter().flat_map(|verb| targets.map(|it| (verb, it)))
    {
        let copy = dir.path().join("tree/a.kpack");
        put(&copy, &bytes);
        let [planned, done] = ["", "--yes"].map(|yes| {
            let json = kpack_in(dir.path(), &format!("{verb} tree --keep {target} --json {yes}"))
                .succeeds();
            serde_json::from_str::<serde_json::Value>(&json).unwrap()
        });
        let after = fs::read(&copy).unwrap().len();
        for report in [planned, done] {
            assert_eq!(report["removals"][0]["bytes"], bytes.len() - after);
            assert!(
                verb == "prune"
                    || report["bytes_before"] == bytes.len() && report["bytes_after"] == after
            );
        }
        assert_eq!(Archive::open(&copy).unwrap().index().scheme(), Scheme::Dense);
        assert_same(&extracted(&copy, &[]), &extracted(&all, &["--target", target]));
    }
}

fn with_library() -> TempDir {
    let dir = scratch();
    put(dir.path().join("fat/libfat.so"), fs::read(asset("hip/libfat.so")).unwrap());
    dir
}

#[test]
fn a_split_is_the_same_on_any_number_of_threads_and_joins_again() {
    let dir = with_library();
    for threads in [1, 4] {
        kpack_in(dir.path(), &format!("split fat -o {threads} --compression dense -j {threads}"))
            .succeeds();
    }
    assert_same(&files(&dir.path().join("1")), &files(&dir.path().join("4")));
    kpack_in(dir.path(), "join 1 -o joined").succeeds();
    assert_same(
        &extracted(&dir.path().join("joined"), &[]),
        &extracted(&dir.path().join("fat"), &[]),
    );
}

#[test]
fn only_code_without_the_shim_is_warned_of_amds_loader() {
    let dir = with_library();
    for (line, is_warned) in [
        ("split fat --compression dense", true),
        ("split fat --compression lz4", true),
        ("split fat", false),
        ("split fat --compression dense --any-hip", false),
        ("slim fat --keep gfx1100 --compression dense --pack", false),
    ] {
        let notes = kpack_in(dir.path(), &format!("{line} -o out")).notes();
        assert_eq!(notes.contains("AMD's loader"), is_warned, "{line}: {notes}");
        let report = checked(dir.path(), "out");
        assert_eq!(report["ok"], true);
        assert_eq!(report["notes"].to_string().contains("AMD's loader"), is_warned, "{report:#}");
        fs::remove_dir_all(dir.path().join("out")).unwrap();
    }
}

#[test]
fn flags_that_cannot_go_together_are_refused() {
    let dir = with_library();
    for (line, word) in [
        ("split fat -o out --compression dense --plain", "--plain"),
        ("create -o out --compression dense --plain key gfx1100 fat/libfat.so", "--plain"),
        ("slim fat -o out --keep gfx1100 --compression dense", "--pack"),
    ] {
        let stderr = kpack_in(dir.path(), line).exits_with(2).stderr;
        assert_mentions(&String::from_utf8(stderr).unwrap(), &[word]);
        assert!(!dir.path().join("out").exists(), "{line}");
    }
}
