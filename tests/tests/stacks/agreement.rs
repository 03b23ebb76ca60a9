//! `check` against the real rocBLAS, on a stack that is harmed at random.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use kpack_tests::catalog::HIP_7_2;
use kpack_tests::debian_root::DebianRoot;
use kpack_tests::driver::Gpu;
use kpack_tests::files::names;
use kpack_tests::product::build_dir;
use kpack_tests::require;
use kpack_tests::stack::{Client, Desk, OVERRIDE, database, library, linked_copy};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::Value;

const LIBRARIES: [&str; 7] = [
    "libamdhip64.so.",
    "libamd_comgr.so.",
    "libLLVM.so.",
    "libhsa-runtime64.so.",
    "libdrm.so.",
    "libnuma.so.",
    "libelf.so.",
];

fn desks() -> Vec<Desk> {
    let [big, small] = [Gpu::discrete(110000), Gpu::apu(100306)];
    vec![
        Desk::gfx1100(),
        Desk::new(&[Gpu::discrete(100300)]),
        Desk::new(&[Gpu::apu(110003)]),
        Desk::new(&[Gpu::apu(110003)]).with(OVERRIDE, "11.0.0"),
        Desk::new(&[Gpu::discrete(100301)]),
        Desk::new(&[Gpu::discrete(100301)]).with(OVERRIDE, "10.3.0"),
        Desk::new(&[small, big]),
        Desk::new(&[small, big]).with("ROCR_VISIBLE_DEVICES", "1"),
        Desk::new(&[small, big]).with("HIP_VISIBLE_DEVICES", "0"),
        Desk::gfx1100().with(OVERRIDE, "11.0.3"),
        Desk::gfx1100().with("ROCBLAS_TENSILE_LIBPATH", "/usr"),
    ]
}

fn check(desk: &Desk, root: &DebianRoot) -> Value {
    let mut kpack = desk.command(&build_dir().join("kpack"));
    let output =
        kpack.args(["check", "--json", "--target", "native"]).arg(&root.0).output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).expect("a report");
    assert_eq!(output.status.code(), Some(i32::from(report["ok"] != true)));
    report
}

/// Harms `file`, with the help of `other`, in a way that leaves the original stack as it is.
fn harm(file: &Path, other: &Path, way: usize, share: f64) -> &'static str {
    let bytes = fs::read(file).unwrap();
    fs::remove_file(file).unwrap();
    match way {
        0 => return "deleted",
        1 => fs::write(file, "").map(|()| "emptied"),
        2 => fs::write(file, &bytes[..(bytes.len() as f64 * share) as usize]).map(|()| "cut"),
        3 if other != file => {
            fs::rename(other, file).and_then(|()| fs::write(other, bytes)).map(|()| "swapped")
        }
        _ => symlink(other, file).map(|()| "linked"),
    }
    .unwrap()
}

/// The files that the client's product needs on a gfx1100, and then all others of the database.
fn victims(root: &DebianRoot) -> [Vec<PathBuf>; 3] {
    let folder = database(root, "rocblas");
    let all = Vec::from_iter(names(&folder).into_iter().map(|name| folder.join(name)));
    let with = |words: &[&str]| {
        let has = |it: &&PathBuf| words.iter().any(|word| it.to_str().unwrap().contains(word));
        Vec::from_iter(all.iter().filter(has).cloned())
    };
    let used =
        ["lazy_gfx1100", "Kernels.so-000-gfx1100", "Type_SS_Contraction_l_Ailk_Bljk_Cijk_Dijk_"];
    let mut used = with(&used);
    used.retain(|it| {
        it.to_str().is_some_and(|it| it.contains("gfx1100") || it.ends_with("fallback.dat"))
    });
    [used, with(&["gfx1100", "fallback.dat"]), all]
}

fn agree(cases: usize) {
    let (desks, mut runner) = (desks(), TestRunner::deterministic());
    let mut counts = BTreeMap::<_, usize>::new();
    for case in 0..cases {
        let choices = (0..10_usize, 0..5_usize, any::<[u16; 3]>(), 0.0..1.0);
        let (kind, way, picks, share) = choices.new_tree(&mut runner).unwrap().current();
        let pick = |files: &[PathBuf], which: usize| {
            files[usize::from(picks[which]) % files.len()].clone()
        };
        let (_folder, root) = linked_copy(&HIP_7_2.dir());
        let [used, own, all] = victims(&root);
        let libraries = LIBRARIES.map(|prefix| library(&root, prefix).canonicalize().unwrap());
        let (file, other) = match kind {
            0..4 => (Some(pick(&used, 0)), pick(if kind % 2 == 0 { &own } else { &all }, 1)),
            4 => (Some(pick(&own, 0)), pick(&own, 1)),
            5 => (Some(pick(&all, 0)), pick(&all, 1)),
            6 | 7 => (Some(pick(&libraries, 0)), pick(&libraries, 1)),
            _ => (None, PathBuf::new()),
        };
        let desk = &desks[if kind < 8 { 0 } else { usize::from(picks[2]) % desks.len() }];
        let harmed = file.as_ref().map(|file| harm(file, &other, way, share));
        let (ran, report) = (desk.run(&root, Client::Rocblas), check(desk, &root));
        let story = format!(
            "case {case}: {file:?} {harmed:?} {other:?} {:?}\n{ran:?}\n{report:#}",
            desk.variables
        );
        let passes = report["ok"] == true;
        assert!(ran.is_ok() || !passes, "passed what fails, in {story}");
        assert!(passes || ran.is_err() || harmed.is_some(), "failed what runs, in {story}");
        let name = |is_so: bool, words: [&'static str; 2]| words[usize::from(is_so)];
        let row = [
            name(harmed.is_some(), ["whole", "harmed"]),
            name(ran.is_ok(), ["fails", "runs"]),
            name(passes, ["refused", "passed"]),
        ];
        *counts.entry(row).or_default() += 1;
    }
    println!("{counts:?}");
    assert!(counts.len() > 1, "{counts:?}");
}

#[test]
fn in_a_few_cases() {
    require!(HIP_7_2);
    agree(6);
}

#[test]
fn in_200_cases() {
    require_larger!(HIP_7_2);
    agree(200);
}

/// Sets the variable that the first problem's cure names.
#[test]
fn a_cure_that_sets_a_variable_makes_the_real_library_run() {
    require!(HIP_7_2);
    let root = DebianRoot(HIP_7_2.dir());
    for gpus in [&[Gpu::discrete(100301)][..], &[Gpu::apu(100306), Gpu::discrete(110000)]] {
        let desk = Desk::new(gpus);
        assert!(desk.run(&root, Client::Rocblas).is_err());
        let report = check(&desk, &root);
        let hint = report["problems"][0]["hint"].as_str().unwrap();
        let setting = hint.split([' ', ';']).find_map(|word| word.split_once('=')).expect(hint);
        let desk = desk.with(setting.0, setting.1);
        desk.run(&root, Client::Rocblas).unwrap();
        assert_eq!(check(&desk, &root)["ok"], true, "{hint}");
    }
}
