//! Seeded installs of libraries, databases, links and look-alikes, slimmed in every way.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use kpack_tests::cli::{checked, kpack_in, load};
use kpack_tests::files::{Files, assert_same, files, put};
use kpack_tests::libfat::libfat_for;
use kpack_tests::product::scratch;
use kpack_tests::run::Run;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::{Config, RngSeed};

use crate::installs::table;

const GPUS: [&str; 8] =
    ["gfx900", "gfx906", "gfx1030", "gfx1031", "gfx1100", "gfx1102", "gfx1103", "gfx1201"];
const NAMES: [&str; 3] = ["rocblas", "hipblaslt", "hipsparselt"];
/// `*` stands for a GPU.
const LOOK_ALIKES: [&str; 7] = [
    "home/miopen/dbg/runs_*.db",
    "usr/share/miopen/db/runs_*.db",
    "usr/lib/rocblas/library-benchmarks/TensileLibrary_*.dat",
    "usr/lib/rocblas/library/timings_*.dat",
    "usr/lib/hipblaslt/library/*/notes.txt",
    "usr/lib/.kpack/notes_*.kpack.txt",
    "usr/bin/*_36.db",
];

#[derive(Clone, Debug)]
struct Library {
    built_for: [&'static str; 3],
    is_packed: bool,
    tables: Vec<&'static str>,
    /// A GPU whose table is a link to the first one, and whether that link is absolute.
    alias: (&'static str, bool),
}

fn library() -> impl Strategy<Value = Library> {
    let code = (select(&GPUS[..2]), subsequence(&GPUS[2..], 2));
    let alias = (select(&GPUS[..]), any::<bool>());
    (code, any::<bool>(), subsequence(&GPUS[..], 0..5), alias).prop_map(
        |((old, new), is_packed, tables, alias)| Library {
            built_for: [old, new[0], new[1]],
            is_packed,
            tables,
            alias,
        },
    )
}

fn put_library(root: &Path, name: &str, library: &Library) {
    let file = format!("usr/lib/lib{name}.so.1");
    put(root.join(&file), libfat_for(library.built_for));
    symlink(format!("lib{name}.so.1"), root.join(format!("usr/lib/lib{name}.so"))).unwrap();
    if library.is_packed {
        let all = library.built_for.join(",");
        kpack_in(root, &format!("slim {file} --keep {all} --pack --yes")).succeeds();
    }
    let folder = format!("usr/lib/{name}/library");
    for gpu in &library.tables {
        put(root.join(&folder).join(table(gpu)), format!("{name} on {gpu}"));
    }
    let (alias, is_absolute) = library.alias;
    if let Some(first) = library.tables.first().filter(|_| !library.tables.contains(&alias)) {
        let start = if is_absolute { format!("/{folder}/") } else { String::new() };
        symlink(start + &table(first), root.join(&folder).join(table(alias))).unwrap();
    }
}

/// The code and the table that a library gets on a GPU, found as HIP and the library would.
fn what_loads(root: &Path, name: &str, gpu: &str) -> [Option<Vec<u8>>; 2] {
    let library = root.join(format!("usr/lib/lib{name}.so"));
    let bytes = fs::read(&library).unwrap();
    let has = |text: &str| bytes.windows(text.len()).position(|window| window == text.as_bytes());
    let code = if has(".rocm_kpack_ref").is_some() {
        load(&library, 0, gpu).ok()
    } else {
        // Before an entry's ID stand its offset, its size and the ID's length.
        has(&format!("hipv4-amdgcn-amd-amdhsa--{gpu}")).map(|id| {
            let word = |at: usize| u64::from_le_bytes(bytes[at..at + 8].try_into().unwrap());
            let start = has("__CLANG_OFFLOAD_BUNDLE__").unwrap() + word(id - 24) as usize;
            bytes[start..][..word(id - 16) as usize].to_vec()
        })
    };
    let mut table = root.join(format!("usr/lib/{name}/library")).join(table(gpu));
    if let Ok(absolute) = table.read_link().unwrap_or_default().strip_prefix("/") {
        table = root.join(absolute);
    }
    [code, fs::read(table).ok()]
}

/// The GPUs whose code `gpu` may be running. It needs an override if that gives it more.
fn in_use(root: &Path, names: &[&str], gpu: &'static str) -> Vec<&'static str> {
    let overrides = match gpu {
        "gfx1031" => vec!["gfx1030"],
        "gfx1102" => vec!["gfx1100"],
        "gfx1103" => vec!["gfx1100", "gfx1102"],
        _ => Vec::new(),
    };
    let gives_more = |other: &&str| {
        let pairs =
            |name| what_loads(root, name, gpu).into_iter().zip(what_loads(root, name, other));
        names.iter().copied().flat_map(pairs).any(|(own, its)| own.is_none() && its.is_some())
    };
    if overrides.iter().any(gives_more) { [vec![gpu], overrides].concat() } else { vec![gpu] }
}

/// The files about which `check` complains.
fn failing(root: &Path, gpu: &str) -> BTreeSet<String> {
    let report = checked(root, &format!(". --target {gpu}"));
    let problems = report["problems"].as_array().unwrap().iter();
    // Its tables are only names, so `check` finds fault with each database that a GPU has.
    let problems =
        problems.filter(|it| !it["message"].as_str().unwrap().contains("library needs it"));
    problems.map(|problem| problem["path"].to_string()).collect()
}

fn without_gpu_code(root: &Path) -> Files {
    let mut files = files(root);
    files.retain(|path, _| {
        let name = path.file_name().unwrap().to_str().unwrap();
        let is_ours = [".so.1", ".kpack"].iter().any(|ending| name.ends_with(ending));
        !is_ours && !name.starts_with("TensileLibrary_lazy") && !name.starts_with("libkpack_hip")
    });
    files
}

proptest! {
    #![proptest_config(Config {
        cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 50,
        ..Config::default()
    })]

    #[test]
    fn no_verdict_gets_worse_and_no_other_file_changes(
        libraries in vec(library(), 1..=3),
        look_alikes in vec((select(&LOOK_ALIKES[..]), select(&GPUS[..])), 0..6),
        kept in subsequence(&GPUS[..], 1..=2),
        verb in select(&["slim", "slim --pack", "prune"][..]),
    ) {
        let dir = scratch();
        let root = dir.path();
        let names = &NAMES[..libraries.len()];
        names.iter().zip(&libraries).for_each(|(name, library)| put_library(root, name, library));
        symlink("usr/lib", root.join("lib")).unwrap();
        look_alikes.iter().for_each(|(path, gpu)| put(root.join(path.replace('*', gpu)), path));

        let used = BTreeSet::from_iter(kept.iter().flat_map(|gpu| in_use(root, names, gpu)));
        let loads = |gpu| Vec::from_iter(names.iter().flat_map(|name| what_loads(root, name, gpu)));
        let state = || Vec::from_iter(used.iter().map(|gpu| (loads(gpu), failing(root, gpu))));
        let (before, all, others) = (state(), files(root), without_gpu_code(root));

        let mut command = kpack_in(root, &format!("{verb} . --keep {} --yes", kept.join(",")));
        if before.iter().all(|(loads, _)| loads.iter().all(Option::is_none)) {
            command.fails_with(1);
            assert_same(&files(root), &all);
            return Ok(());
        }
        command.succeeds();
        for ((loads, failing), (loaded, failed)) in state().iter().zip(&before) {
            prop_assert!(loads == loaded);
            prop_assert!(failing.len() <= failed.len(), "{failing:?} against {failed:?}");
        }
        assert_same(&without_gpu_code(root), &others);
        prop_assert!(verb == "slim --pack" || files(root).keys().all(|path| all.contains_key(path)));
        // Keeping everything would pass the rest.
        for (name, library) in names.iter().zip(&libraries) {
            let is_served = library.built_for.iter().any(|gpu| used.contains(gpu));
            if is_served && (library.is_packed || verb != "prune") {
                for gpu in library.built_for.iter().filter(|gpu| !used.contains(*gpu)) {
                    prop_assert!(what_loads(root, name, gpu)[0].is_none(), "{name} has {gpu}");
                }
            }
        }
    }
}
