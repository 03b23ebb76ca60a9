//! `kpack slim` and `kpack join` on trees, and `split --archive-dir`.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;

use kpack_tests::catalog::{LLVM, WHEEL_TOOLS};
use kpack_tests::cli::{causes, extracted, kpack_in, load};
use kpack_tests::elf::structure::{assert_sound_and_fat, section};
use kpack_tests::files::{Files, assert_same, chmod, files, names, put};
use kpack_tests::libfat::{build_of_libfat, object_of_build};
use kpack_tests::pe::assert_checksum;
use kpack_tests::product::{asset, scratch};
use kpack_tests::run::{Run, assert_mentions};
use kpack_tests::tools::tool;
use kpack_tests::{require, wheel};
use tempfile::TempDir;

const NONE: [&str; 0] = [];
const FIXTURES: [&str; 4] =
    ["hip/libfat.so", "hip/libfat_compressed.so", "hip/fat_app", "windows/fat.dll"];

/// The tree `t`, with every fixture and a database.
fn tree() -> TempDir {
    let dir = scratch();
    for fixture in FIXTURES {
        put(dir.path().join("t").join(fixture), fs::read(asset(fixture)).unwrap());
    }
    for target in ["gfx900", "gfx1100"] {
        put(dir.path().join(format!("t/rocblas/library/{target}/TensileLibrary.dat")), target);
    }
    dir
}

fn only_gfx1100(tree: &Path) -> Files {
    extracted(tree, &["--target", "gfx1100"])
}

fn bundle_start(library: &Path) -> Vec<u8> {
    let bytes = fs::read(library).unwrap();
    bytes[section(&bytes, ".hip_fatbin")][..8].to_vec()
}

#[test]
fn slim_keeps_exactly_the_code_for_the_gpu() {
    let dir = tree();
    let dir = dir.path();
    let tree = dir.join("t");
    let before = files(&tree);
    let expected = only_gfx1100(&tree);
    let plan = kpack_in(dir, "slim t --keep gfx1100").succeeds();
    assert_mentions(&plan, &["dry run", "120.0 KB", "fat.dll", "TensileLibrary.dat"]);
    for _ in 0..2 {
        kpack_in(dir, "slim t --keep gfx1100 -o copy").succeeds();
    }
    assert_same(&files(&tree), &before);

    let done = kpack_in(dir, "slim t --keep gfx1100 --yes").succeeds();
    assert_eq!(plan.split("\n\n").next(), done.split("\n\n").next());
    assert_same(&extracted(&tree, &[]), &expected);
    assert_same(&files(&dir.join("copy")), &files(&tree));
    assert_eq!(names(&dir.join("copy/rocblas/library")), ["gfx1100"]);
    assert_eq!(causes(dir, "t --target gfx1100"), NONE);
    assert_eq!(bundle_start(&tree.join(FIXTURES[1])), bundle_start(&asset(FIXTURES[1])));
    FIXTURES[..3].iter().for_each(|fixture| assert_sound_and_fat(&tree.join(fixture)));
    assert_checksum(&fs::read(tree.join(FIXTURES[3])).unwrap());
    assert_mentions(&kpack_in(dir, "slim t --keep gfx1100 --yes").succeeds(), &["nothing to slim"]);
}

#[test]
fn what_would_have_no_code_stays_whole_and_a_typo_changes_nothing() {
    let dir = tree();
    let dir = dir.path();
    let before = files(&dir.join("t"));
    for keep in ["gfx942", "gfx900,gfx11OO"] {
        kpack_in(dir, &format!("slim t --keep {keep} --yes")).fails_with(1);
        assert_same(&files(&dir.join("t")), &before);
    }
    assert_mentions(
        &kpack_in(dir, "slim t --keep gfx900 --yes").notes(),
        &["fat.dll: left whole", "gfx1100"],
    );
    assert!(fs::read(dir.join("t").join(FIXTURES[3])).unwrap() == before[Path::new(FIXTURES[3])]);
}

#[test]
fn llvm_reads_what_is_slimmed_compressed_or_joined() {
    require!(LLVM);
    let dir = tree();
    let dir = dir.path();
    let notes = kpack_in(dir, "slim t/hip/libfat.so --keep gfx1100 --compress -o small").notes();
    assert_mentions(&notes, &["HIP 6.2"]);
    assert_eq!(bundle_start(&dir.join("small/libfat.so")), b"CCOB\x02\0\x01\0");
    kpack_in(dir, "slim t/hip/libfat.so --keep gfx1100 -o plain").succeeds();
    kpack_in(dir, "split t/hip/libfat.so -o split").succeeds();
    kpack_in(dir, "join split -o joined").succeeds();
    for folder in ["small", "plain", "joined"] {
        let bytes = fs::read(dir.join(folder).join("libfat.so")).unwrap();
        let mut bundles = &bytes[section(&bytes, ".hip_fatbin")];
        if folder == "small" {
            bundles = &bundles[..u32::from_le_bytes(bundles[8..12].try_into().unwrap()) as usize];
        }
        put(dir.join("bundle"), bundles);
        let arguments = "--unbundle --type=o --targets=hipv4-amdgcn-amd-amdhsa--gfx1100 --input=bundle --output=object";
        tool("clang-offload-bundler").current_dir(dir).args(arguments.split(' ')).succeeds();
        assert!(
            fs::read(dir.join("object")).unwrap() == object_of_build(0, 0, "gfx1100"),
            "{folder}"
        );
    }
}

#[test]
fn in_place_keeps_what_a_file_has_and_never_writes_through_a_link() {
    let dir = scratch();
    let dir = dir.path();
    let original = build_of_libfat(0);
    for flags in ["", "--pack"] {
        let library = dir.join("t/lib/libk.so");
        put(&library, &original);
        chmod(&library, 0o751);
        let _ = std::os::unix::fs::chown(&library, Some(1234), Some(5678));
        let owner = library.metadata().unwrap().uid();
        let has_attributes = xattr::set(&library, "user.origin", b"wheel").is_ok();
        fs::hard_link(&library, dir.join("t/twin.so")).unwrap();
        fs::hard_link(&library, dir.join("cached.so")).unwrap();
        symlink("../cached.so", dir.join("t/outside.so")).unwrap();
        let notes = kpack_in(dir, &format!("slim t --keep gfx900 --yes {flags}")).notes();
        assert_mentions(&notes, &["outside.so: left whole"]);

        assert!(fs::read(dir.join("cached.so")).unwrap() == original);
        let new = library.metadata().unwrap();
        assert!(new.len() < original.len() as u64);
        assert_eq!((new.mode() & 0o7777, new.uid(), new.nlink()), (0o751, owner, 2));
        assert_eq!(new.ino(), dir.join("t/twin.so").metadata().unwrap().ino());
        if has_attributes {
            assert_eq!(xattr::get(&library, "user.origin").unwrap().unwrap(), b"wheel");
        }
        assert_eq!(causes(dir, "t --target gfx900"), NONE);
        fs::remove_dir_all(dir.join("t")).unwrap();
        fs::remove_file(dir.join("cached.so")).unwrap();
    }
}

#[test]
fn a_link_that_is_packed_or_relinked_finds_the_shim() {
    let dir = scratch();
    let dir = dir.path();
    put(dir.join("lib/libk.so"), build_of_libfat(0));
    symlink("lib/libk.so", dir.join("top.so")).unwrap();
    assert_mentions(&kpack_in(dir, "slim top.so --keep gfx900 --pack --yes").notes(), &["larger"]);
    assert_eq!(causes(dir, "."), NONE);
    fs::remove_dir_all(dir.join(".kpack")).unwrap();
    assert_eq!(causes(dir, "."), ["missing_shim"]);
    kpack_in(dir, "relink top.so --any-hip").succeeds();
    assert_eq!(causes(dir, "."), NONE);
}

#[test]
fn a_damaged_file_stays_whole_and_does_not_stop_the_rest() {
    let dir = tree();
    let dir = dir.path();
    let cut = &build_of_libfat(0)[..50_000];
    put(dir.join("t/cut.so"), cut);
    for (flags, result) in [("-o copy", "copy"), ("--yes", "t")] {
        assert_mentions(
            &kpack_in(dir, &format!("slim t --keep gfx1100 {flags}")).notes(),
            &["cut.so: left whole"],
        );
        assert!(fs::read(dir.join(result).join("cut.so")).unwrap() == cut);
        assert_eq!(extracted(&dir.join(result).join("hip"), &[]).len(), 9);
    }
}

#[test]
fn pip_finds_its_record_true_and_uninstalls_everything() {
    require!(WHEEL_TOOLS);
    let mut members = wheel::members();
    members.retain(|name, _| !name.contains("RECORD") && !name.starts_with("other/"));
    members.insert(format!("{}/RECORD", wheel::INFO), Vec::new());
    members.insert(
        format!("{}/WHEEL", wheel::INFO),
        b"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-any\n".to_vec(),
    );
    let case = wheel::Case::new(&members);
    let dir = case.folder.path();
    fs::rename(&case.input, dir.join("my_pkg-1.0+rocm7-py3-none-any.whl")).unwrap();
    // The first step is the slimmed copy of a wheel, with a RECORD that `wheel unpack` verifies.
    kpack_in(dir, "slim my_pkg-1.0+rocm7-py3-none-any.whl --keep gfx1100,gfx90a -o w").succeeds();
    let slimmed = "w/my_pkg-1.0+rocm7-py3-none-any.whl";
    let python = |line: &str| {
        let mut python = tool("python3");
        python
            .current_dir(dir)
            .env("PYTHONUSERBASE", dir.join("env"))
            .args(line.split(' '))
            .succeeds()
    };
    python(&format!("-m wheel unpack -d unpacked {slimmed}"));
    python("-m venv --without-pip env");
    let empty = files(&dir.join("env"));
    for flags in ["", "--pack"] {
        python(&format!(
            "-m pip --python env/bin/python install --no-index --no-compile {slimmed}"
        ));
        kpack_in(dir, &format!("slim env --keep gfx1100 --yes {flags}")).succeeds();
        assert_eq!(causes(dir, "env --target gfx1100 --allow no_database_for_gpu"), NONE);
        kpack_tests::tools::python("verify_record.py").arg(dir.join("env")).succeeds();
        python("-m pip --python env/bin/python uninstall --yes my-pkg");
        assert_same(&files(&dir.join("env")), &empty);
    }
}

#[test]
fn join_gives_every_object_back() {
    let dir = tree();
    let dir = dir.path();
    let original = extracted(&dir.join("t"), &[]);
    kpack_in(dir, "split t -o split").succeeds();
    kpack_in(dir, "join split -o joined").succeeds();
    assert_same(&extracted(&dir.join("joined"), &[]), &original);
    assert!(files(&dir.join("joined")).keys().eq(files(&dir.join("t")).keys()));
    assert!(!dir.join("joined/.kpack").exists());
    assert_eq!(causes(dir, "joined --target gfx1100"), NONE);
    FIXTURES[..3]
        .iter()
        .for_each(|fixture| assert_sound_and_fat(&dir.join("joined").join(fixture)));

    kpack_in(dir, "join split --target gfx1100 --compress -o one").succeeds();
    assert_same(&extracted(&dir.join("one"), &[]), &only_gfx1100(&dir.join("t")));
    kpack_in(dir, "split joined -o again").succeeds();
    assert_same(&extracted(&dir.join("again"), &[]), &original);
}

#[test]
fn join_refuses_missing_code_and_another_build() {
    let dir = scratch();
    let dir = dir.path();
    for build in [0, 1] {
        put(dir.join("in/libk.so"), build_of_libfat(build));
        kpack_in(dir, &format!("split in -o out{build} --name k")).succeeds();
    }
    assert_mentions(
        &kpack_in(dir, "join out0 --target gfx942 -o x").fails_with(1),
        &["gfx942", "gfx900"],
    );
    fs::copy(dir.join("out1/.kpack/k_gfx900.kpack"), dir.join("out0/.kpack/k_gfx900.kpack"))
        .unwrap();
    assert_mentions(&kpack_in(dir, "join out0 -o x").fails_with(1), &["another build"]);
    fs::remove_dir_all(dir.join("out0/.kpack")).unwrap();
    assert_mentions(&kpack_in(dir, "join out0 -o x").fails_with(1), &["no archive"]);
    assert!(!dir.join("x").exists());
}

#[test]
fn archives_can_go_where_a_distribution_wants_them() {
    let dir = scratch();
    let dir = dir.path();
    put(dir.join("in/usr/lib/x86_64/libk.so"), build_of_libfat(0));
    kpack_in(dir, "split in -o out --name k --any-hip --target gfx900 --archive-dir usr/lib/kpack")
        .succeeds();
    assert_eq!(names(&dir.join("out")), ["usr"]);
    assert_eq!(
        names(&dir.join("out/usr/lib/kpack")),
        ["k_gfx900.kpack", &format!("libkpack_hip_{:08x}.so", kpack_core::archive::checksum(b"k"))]
    );
    assert!(
        load(&dir.join("out/usr/lib/x86_64/libk.so"), 0, "gfx900").unwrap()
            == object_of_build(0, 0, "gfx900")
    );
    assert_eq!(causes(dir, "out --target gfx900"), NONE);
    kpack_in(dir, "join out -o fat").succeeds();
    assert_eq!(names(&dir.join("fat/usr/lib")), ["x86_64"]);
    kpack_in(dir, "split in -o x --archive-dir ../up").fails_with(2);
}

#[test]
fn the_summary_says_when_a_split_grows() {
    let dir = tree();
    for (fixture, grows) in [(FIXTURES[0], false), (FIXTURES[1], true)] {
        let summary = kpack_in(dir.path(), &format!("split t/{fixture} -o out")).succeeds();
        assert_eq!(summary.contains("more than the input"), grows, "{summary}");
    }
}
