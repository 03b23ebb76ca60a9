//! Packed kernel databases, read by a library that opens them as ROCm's do.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;

use kpack_tests::catalog::{CXX, HIP_5, LLVM};
use kpack_tests::cli::{causes, checked, extracted, listed};
use kpack_tests::files::{assert_same, files, put};
use kpack_tests::product::asset;
use kpack_tests::real_hip::Hip;
use kpack_tests::require;
use kpack_tests::run::{Run, assert_mentions};
use kpack_tests::tensile::{FALLBACK, part, put_database};

use crate::case::{Case, printed};
use crate::objects::{
    FIRST_DEBUG, FIRST_EXPORTED, Object, READER, READER_OLD_ABI, READER_UNCAUGHT, SECOND,
};

const LIBRARY: &str = "lib/librocblas.so.4";
const FOLDER: &str = "lib/rocblas/library";
const CODE: &str = "TensileLibrary_first_gfx900.co";
const WAYS: &str = "by_string by_pointer by_open_member by_buffer by_fopen by_descriptor";

on_each_runtime!(code_is_loaded_from_a_packed_file);

fn link_reader(case: &Case, path: &str, objects: &[&Object]) {
    case.link(path, objects, &["-shared", "-lstdc++"]);
}

/// Gives the code object of a fat binary of one module for one GPU.
fn code_of(case: &Case, object: &Object) -> Vec<u8> {
    case.link("source.so", &[object], &["-shared"]);
    extracted(&case.path("source.so"), &[]).into_values().next().unwrap()
}

/// The tree `fat`, with a library of these objects and a database for two GPUs.
fn with_database(hip: Hip, objects: &[&Object]) -> Case {
    let case = Case::new(hip);
    link_reader(&case, &format!("fat/{LIBRARY}"), objects);
    put_database(&case.path("fat").join(FOLDER), &["gfx900", "gfx1100"]);
    put(case.path("fat").join(FOLDER).join(CODE), code_of(&case, &FIRST_EXPORTED));
    case
}

fn packed(objects: &[&Object]) -> Option<Case> {
    let mut case = None;
    (|| {
        require!(LLVM, HIP_5, CXX);
        case = Some(with_database(Hip::V5, objects));
    })();
    case.inspect(|case| {
        drop(case.kpack("slim fat --target gfx900,gfx1100 --pack -o split").succeeds())
    })
}

fn is_packed(case: &Case, tree: &str, name: &str) -> bool {
    fs::read(case.path(tree).join(FOLDER).join(name)).unwrap().starts_with(b"KPAK")
}

fn reading(name: &str, steps: &str) -> String {
    format!("../run open={LIBRARY} set=FILE={FOLDER}/{name} {steps}")
}

fn table() -> String {
    part("gfx900") + ".dat"
}

fn code_is_loaded_from_a_packed_file(hip: Hip) {
    require!(CXX);
    let case = with_database(hip, &[&READER]);
    let code = fs::read(case.path("fat").join(FOLDER).join(CODE)).unwrap();
    let entries = [
        ("host-x86_64-unknown-linux-gnu-", 4096..4096),
        ("hipv4-amdgcn-amd-amdhsa--gfx900", 4096..4096 + code.len() as u64),
    ];
    let mut bundle = kpack_core::bundle::encode_table(&entries);
    bundle.resize(4096, 0);
    put(case.path("fat").join(FOLDER).join("extop_gfx900.co"), [bundle, code].concat());
    case.kpack("split fat --any-hip --compression dense -o split").succeeds();
    assert!(is_packed(&case, "split", CODE) && is_packed(&case, "split", "extop_gfx900.co"));
    let steps = format!("launch_from_file set=FILE={FOLDER}/extop_gfx900.co launch_from_file");
    case.compare(&reading(CODE, &steps)).assert_launched(&["first", "first"]);
}

#[test]
fn each_way_of_opening_gives_the_original_and_leaves_no_descriptor() {
    for objects in [&[&READER][..], &[&READER_OLD_ABI], &[&READER, &SECOND]] {
        let Some(case) = packed(objects) else { return };
        for name in [table(), format!("{FALLBACK}.dat"), CODE.into()] {
            assert!(is_packed(&case, "split", &name));
            let results = case
                .compare(&reading(&name, &format!("next_descriptor {WAYS} next_descriptor")))
                .results;
            assert!(
                results[1] > 0 && results[1..7].iter().all(|it| *it == results[1]),
                "{results:?}"
            );
            assert_eq!(results[0], results[7]);
        }
        assert_eq!(case.compare(&reading("absent.dat", WAYS)).results, [-1; 6]);
    }
}

#[test]
fn damage_names_the_file_and_gives_no_bytes() {
    let Some(case) = packed(&[&READER]) else { return };
    let file = case.path("split").join(FOLDER).join(table());
    let whole = fs::read(&file).unwrap();
    let flipped = |at: usize| [&whole[..at], &[!whole[at]], &whole[at + 1..]].concat();
    for bytes in
        [0, 9, 40, 90, whole.len() - 3].map(flipped).into_iter().chain([whole[..100].to_vec()])
    {
        put(&file, bytes);
        let outcome = case.run("split", &reading(&table(), WAYS));
        assert_eq!(outcome.results, [-1; 6]);
        assert_mentions(&outcome.messages, &["kpack: ", &table()]);
        assert_eq!(causes(&case.path(""), "split --target gfx900"), ["damaged_file"]);
    }
}

#[test]
fn every_command_sees_through_the_packed_form() {
    let Some(case) = packed(&[&READER]) else { return };
    let [fat, split] = ["fat", "split"].map(|tree| case.path(tree).join(FOLDER));
    assert_eq!(listed(&split), listed(&fat));
    assert_same(&extracted(&split, &[]), &extracted(&fat, &[]));
    let [before, after] = ["fat", "split"].map(|tree| {
        let size: serde_json::Value =
            serde_json::from_str(&case.kpack(&format!("size {tree} --json")).succeeds()).unwrap();
        (case.kpack(&format!("kernels {tree}/{FOLDER}")).succeeds(), size["targets"].clone())
    });
    assert_eq!(before, after);
    assert_mentions(
        &case.kpack("diff fat split --fail-on lost-target").succeeds(),
        &["0 came, 0 went, 0 changed"],
    );
    assert_eq!(
        checked(&case.path(""), "split")["runs_on"],
        serde_json::json!(["gfx900", "gfx1100"])
    );

    case.kpack(&format!("join split/{FOLDER} -o alone")).succeeds();
    assert_same(&files(&case.path("alone")), &files(&fat));
    case.kpack("join split -o joined").succeeds();
    assert_same(&files(&case.path("joined").join(FOLDER)), &files(&fat));
    assert!(!case.path("joined/lib/.kpack").exists());
    case.run("joined", &reading(&table(), WAYS))
        .assert_same_as(&case.run("fat", &reading(&table(), WAYS)));

    // A second run has nothing to do, and one for fewer GPUs leaves the others' files as they are.
    assert_mentions(
        &case.kpack("slim split --target gfx900,gfx1100 --pack --yes").succeeds(),
        &["nothing to slim"],
    );
    let mut expected = files(&split);
    expected.retain(|name, _| !name.to_str().unwrap().contains("gfx1100"));
    case.kpack(&format!("slim split/{FOLDER} --target gfx900 --yes")).succeeds();
    assert_same(&files(&split), &expected);
}

#[test]
fn a_library_that_is_installed_again_is_named_and_cured() {
    let Some(case) = packed(&[&READER, &SECOND]) else { return };
    fs::remove_file(case.path("split").join(LIBRARY)).unwrap();
    fs::copy(case.path("fat").join(LIBRARY), case.path("split").join(LIBRARY)).unwrap();
    let text = printed(&mut case.kpack("check split --target gfx900"), 1);
    assert_mentions(&text, &["[packed_database]", "kpack slim --pack --target all --yes"]);
    case.kpack("diff fat split --fail-on lost-target --target gfx900").fails_with(1);
    let mut pointed = case.kpack("check fat --target gfx900");
    pointed.env("ROCBLAS_TENSILE_LIBPATH", case.path("split").join(FOLDER));
    assert_mentions(&printed(&mut pointed, 1), &["[packed_database]"]);
    case.kpack("slim split --pack --target all --yes").succeeds();
    case.kpack("check split --target gfx900").succeeds();
    case.compare(&reading(&table(), WAYS));
}

#[test]
fn a_record_stays_true_of_a_library_with_no_gpu_code_and_of_shared_tables() {
    require!(LLVM, HIP_5, CXX);
    let case = with_database(Hip::V5, &[&READER]);
    let rows = files(&case.path("fat")).into_iter();
    let rows = rows.map(|(name, bytes)| format!("{},sha256=old,{}\n", name.display(), bytes.len()));
    put(case.path("fat/blas-1.dist-info/RECORD"), String::from_iter(rows));
    case.kpack("slim fat --target gfx900 --pack --yes").succeeds();
    let record = fs::read_to_string(case.path("fat/blas-1.dist-info/RECORD")).unwrap();
    let rows = record.lines().map(|row| Vec::from_iter(row.split(',')));
    let listed = Vec::from_iter(rows.map(|row| (row[0].into(), row[2].parse().unwrap())));
    let mut present = files(&case.path("fat"));
    present.retain(|name, _| !name.ends_with("RECORD"));
    let present = BTreeMap::from_iter(present.into_iter().map(|(name, bytes)| (name, bytes.len())));
    assert_eq!(BTreeMap::from_iter(listed), present);
}

#[test]
fn a_lost_shim_is_named_and_cured() {
    let Some(case) = packed(&[&READER]) else { return };
    fs::remove_dir_all(case.path("split/lib/.kpack")).unwrap();
    assert_eq!(causes(&case.path(""), "split"), ["missing_shim"]);
    case.kpack("slim split --target gfx900 --pack --yes").succeeds();
    case.compare(&reading(&table(), WAYS));
}

#[test]
fn a_database_stays_as_it_is_unless_every_reader_is_served() {
    let Some(case) = packed(&[&READER]) else { return };
    let stays = |flags: &str, reason: &str| {
        let _ = fs::remove_dir_all(case.path("out"));
        let notes = case.kpack(&format!("slim fat --target gfx900 {flags} -o out")).notes();
        assert_mentions(&notes, &[reason]);
        assert!(!is_packed(&case, "out", &table()) && !case.path("out/lib/.kpack").exists());
    };
    stays("--pack --keep-databases", "");
    stays("--smallest", "less than the shim takes");
    let other = case.path("fat/vendor/librocblas-1a2b3c4d.so.4");
    link_reader(&case, "fat/vendor/librocblas-1a2b3c4d.so.4", &[&READER_UNCAUGHT]);
    stays("--pack", "openat, which the shim does not catch");
    fs::rename(&other, case.path("outside.so")).unwrap();
    symlink(case.path("outside.so"), &other).unwrap();
    stays("--pack", "outside the tree");
    fs::remove_file(other).unwrap();
    put(case.path("fat/lib/librocblas.a"), "!<arch>\n");
    stays("--pack", "only a shared library");
    for it in ["fat/lib/librocblas.a", "fat/lib/librocblas.so.4"] {
        fs::remove_file(case.path(it)).unwrap();
    }
    stays("--pack", "holds no rocblas library");
}

#[test]
fn a_file_that_another_name_leads_to_is_not_packed() {
    let Some(case) = packed(&[&READER]) else { return };
    symlink(format!("rocblas/library/{}", table()), case.path("fat/lib/mine")).unwrap();
    fs::hard_link(case.path("fat").join(FOLDER).join(CODE), case.path("fat/mine.co")).unwrap();
    case.kpack("slim fat --target gfx900 --pack --yes").succeeds();
    assert!(!is_packed(&case, "fat", &table()) && !is_packed(&case, "fat", CODE));
    assert!(is_packed(&case, "fat", &format!("{FALLBACK}.dat")));
}

#[test]
fn stripping_covers_plain_and_packed_files() {
    let Some(case) = packed(&[&READER]) else { return };
    put(case.path("fat").join(FOLDER).join(CODE), code_of(&case, &FIRST_DEBUG));
    let has_debug = |tree: &str| {
        let code = extracted(&case.path(tree).join(FOLDER).join(CODE), &[]);
        put(case.path("code"), code.values().next().unwrap());
        case.tool("llvm-readelf -S code").contains(".debug_info")
    };
    for (tree, flags, expected) in
        [("a", "--pack", true), ("b", "--strip-debug", false), ("c", "--pack --strip-debug", false)]
    {
        case.kpack(&format!("slim fat --target gfx900 {flags} -o {tree}")).succeeds();
        assert_eq!(
            (has_debug(tree), is_packed(&case, tree, CODE)),
            (expected, flags.contains("--pack"))
        );
    }
    case.kpack("slim a --target gfx900 --strip-debug --yes").succeeds();
    assert!(!has_debug("a") && is_packed(&case, "a", CODE));
}

#[test]
fn smallest_slims_a_library_that_cannot_pay_for_the_shim() {
    require!(LLVM, HIP_5);
    let case = Case::standard(Hip::V5);
    case.kpack("slim fat --target gfx900 --smallest -o least").succeeds();
    case.kpack("slim fat --target gfx900 --strip-debug -o slim").succeeds();
    assert_same(&files(&case.path("least")), &files(&case.path("slim")));
}

#[test]
fn the_shim_reads_the_database_that_a_release_packed() {
    let Some(case) = packed(&[&READER]) else { return };
    for (name, bytes) in files(&asset("released/database/packed")) {
        let name = name.file_name().unwrap().to_str().unwrap();
        put(case.path("split").join(FOLDER).join(name), bytes);
        let plain = asset("released/database/plain").join(name);
        fs::copy(plain, case.path("fat").join(FOLDER).join(name)).unwrap();
        assert!(case.compare(&reading(name, "by_string")).results[0] > 0);
    }
    case.kpack(&format!("join {} -o back", asset("released/database/packed").display())).succeeds();
    assert_same(&files(&case.path("back")), &files(&asset("released/database/plain")));
}
