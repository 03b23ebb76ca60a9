//! What ran in an install before `slim` or `prune` runs after it.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use kpack_tests::catalog::LLVM;
use kpack_tests::cli::{causes, kpack_in, listed};
use kpack_tests::driver::{Gpu, Machine};
use kpack_tests::files::{assert_same, files, names, put};
use kpack_tests::libfat::{build_of_libfat, libfat_for};
use kpack_tests::product::{build_dir, scratch};
use kpack_tests::require;
use kpack_tests::run::{Run, assert_mentions};
use kpack_tests::tensile::put_database;
use serde_json::{Value, json};

const NONE: [&str; 0] = [];

/// The name of a Tensile library's table for a GPU.
pub fn table(gpu: &str) -> String {
    format!("TensileLibrary_lazy_{gpu}.dat")
}

/// A library and its database, for gfx900 and two more GPUs.
fn put_component(tree: &Path, name: &str, gpus: [&str; 2]) {
    let gpus = ["gfx900", gpus[0], gpus[1]];
    put(tree.join(format!("lib/lib{name}.so")), libfat_for(gpus));
    for gpu in gpus {
        put(tree.join(format!("lib/{name}/library")).join(table(gpu)), gpu);
    }
}

fn targets_of(binary: &Path) -> Vec<String> {
    let mut targets = Vec::from_iter(listed(binary).into_iter().map(|(_, target, _)| target));
    targets.sort();
    targets.dedup();
    targets
}

fn report(dir: &Path, line: &str) -> Value {
    serde_json::from_str(&kpack_in(dir, &format!("{line} --json")).succeeds()).unwrap()
}

fn bytes_in(tree: &Path) -> usize {
    files(tree).values().map(Vec::len).sum()
}

/// rocBLAS has nothing for a gfx1103, and hipBLASLt has.
fn put_stack(tree: &Path) {
    put_component(tree, "rocblas", ["gfx1030", "gfx1100"]);
    put_component(tree, "hipblaslt", ["gfx1103", "gfx1100"]);
}

#[track_caller]
fn assert_serves_an_overridden_gfx1103(tree: &Path) {
    assert_eq!(targets_of(&tree.join("lib/librocblas.so")), ["gfx1100"]);
    assert_eq!(targets_of(&tree.join("lib/libhipblaslt.so")), ["gfx1100", "gfx1103"]);
    assert_eq!(names(&tree.join("lib/rocblas/library")), [table("gfx1100")]);
    assert_eq!(names(&tree.join("lib/hipblaslt/library")), ["gfx1100", "gfx1103"].map(table));
}

#[test]
fn a_gpu_that_needs_an_override_keeps_its_code_in_every_component() {
    for flags in ["", "--pack"] {
        let dir = scratch();
        put_stack(dir.path());
        let line = format!("slim . --target gfx1103 {flags}");
        let plan = report(dir.path(), &line);
        let variable = "HSA_OVERRIDE_GFX_VERSION=11.0.0";
        let needed = json!({"target": "gfx1103", "variable": variable, "components": ["./lib/librocblas.so"]});
        assert_eq!((&plan["overrides"], &plan["will_not_run"]), (&json!([needed]), &json!([])));
        assert_mentions(&kpack_in(dir.path(), &format!("{line} --yes")).succeeds(), &[variable]);
        assert_serves_an_overridden_gfx1103(dir.path());
    }
}

#[test]
fn a_gpu_that_needs_no_override_keeps_only_its_own_code_unless_one_is_set() {
    let dir = scratch();
    put_component(&dir.path().join("t"), "hipblaslt", ["gfx1103", "gfx1100"]);
    kpack_in(dir.path(), "slim t --target gfx1103 -o own").succeeds();
    assert_eq!(targets_of(&dir.path().join("own/lib/libhipblaslt.so")), ["gfx1103"]);
    // An image is built on a machine with no GPU, under the variables that it will run with.
    let mut slim = kpack_in(dir.path(), "slim t --target gfx1103 --yes");
    slim.env("HSA_OVERRIDE_GFX_VERSION", "11.0.0").succeeds();
    assert_eq!(targets_of(&dir.path().join("t/lib/libhipblaslt.so")), ["gfx1100", "gfx1103"]);
}

#[test]
fn native_keeps_the_code_that_the_override_loads() {
    require!(LLVM);
    let dir = scratch();
    put_stack(dir.path());
    for name in ["rocblas", "hipblaslt"] {
        put_database(&dir.path().join("lib").join(name).join("library"), &["gfx1100"]);
    }
    let machine = Machine::new(&[Gpu::apu(110003)]);
    let mut slim = machine.command(build_dir().join("kpack"));
    slim.current_dir(&dir).env("HSA_OVERRIDE_GFX_VERSION", "11.0.0");
    slim.args(["slim", ".", "--target", "native", "--yes"]).succeeds();
    assert_eq!(targets_of(&dir.path().join("lib/librocblas.so")), ["gfx1100"]);
    assert_eq!(causes(dir.path(), ". --target gfx1100"), NONE);
}

#[test]
fn a_library_with_nothing_for_the_gpu_stays_whole_and_is_named() {
    for pack_first in [false, true] {
        let dir = scratch();
        let dir = dir.path();
        put_component(dir, "rocblas", ["gfx1030", "gfx1201"]);
        put_component(dir, "hipblaslt", ["gfx1030", "gfx1100"]);
        if pack_first {
            kpack_in(dir, "slim . --target gfx1030,gfx1201,gfx1100 --pack --yes").succeeds();
        }
        let library = dir.join("lib/libhipblaslt.so");
        let before = listed(&library);
        let output = kpack_in(dir, "slim . --target gfx1201 --yes").exits_with(0);
        assert_eq!(listed(&library), before);
        assert_eq!(targets_of(&dir.join("lib/librocblas.so")), ["gfx1201"]);
        assert!(!dir.join("lib/hipblaslt").exists());
        let [summary, notes] =
            [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
        assert_mentions(&summary, &["Will not run on gfx1201:\n  ./lib/libhipblaslt.so"]);
        assert_mentions(&notes, &["libhipblaslt.so: left whole", "hipblaslt database go"]);
    }
}

#[test]
fn files_that_only_look_like_a_database_stay() {
    let dir = scratch();
    // Not even the folders above the tree make its files a database.
    let tree = dir.path().join("miopen/dbg-build/rocblas/library-work");
    put(tree.join("libk.so"), build_of_libfat(0));
    for file in [
        "proj/results/runs_gfx90a.db",
        "miopen/db/runs_gfx90a.db",
        "miopen/db/old/gfx90a68.db",
        "bin/gfx90a68.db",
        "rocblas/library-benchmarks/t_gfx90a.dat",
        "rocblas/library/timings_gfx90a.dat",
        "rocblas/library/gfx90a/notes.txt",
        "my-rocblas/library/TensileLibrary_gfx90a.dat",
        "aotriton.images.old/amd-gfx90a/k.aks2",
    ] {
        put(tree.join(file), "the user's own");
    }
    let mut before = files(&tree);
    kpack_in(&tree, "slim . --target gfx1100 --yes").succeeds();
    let mut after = files(&tree);
    assert_ne!(after.remove(Path::new("libk.so")), before.remove(Path::new("libk.so")));
    assert_same(&after, &before);
}

#[test]
fn an_absolute_link_in_a_systems_root_keeps_its_target() {
    for (link, target) in
        [(table("gfx1100"), table("gfx1030")), ("gfx1100".into(), "gfx1030".into())]
    {
        let dir = scratch();
        let folder = dir.path().join("opt/rocm/lib/rocblas/library");
        let is_folder = target == "gfx1030";
        let file = folder.join(&target);
        let file = if is_folder { file.join("TensileLibrary.dat") } else { file };
        put(&file, "kernels");
        put(folder.join(table("gfx900")), "kernels");
        symlink(Path::new("/opt/rocm/lib/rocblas/library").join(&target), folder.join(&link))
            .unwrap();
        kpack_in(dir.path(), "slim . --target gfx1100 --yes").succeeds();
        assert_eq!(names(&folder), [target, link]);
        assert!(file.exists());
    }
}

#[test]
fn archives_that_nothing_uses_decide_nothing() {
    for flags in ["--yes", "--yes --pack", "-o copy", "--pack -o copy"] {
        let dir = scratch();
        let dir = dir.path();
        put(dir.join("t/libk.so"), build_of_libfat(0));
        kpack_in(dir, "slim t --target gfx1100 --pack --yes").succeeds();
        put(dir.join("t/libk.so"), build_of_libfat(1));
        kpack_in(dir, &format!("slim t --target gfx1030 {flags}")).succeeds();
        let result = if flags.ends_with("copy") { "copy" } else { "t" };
        assert_eq!(targets_of(&dir.join(result).join("libk.so")), ["gfx1030"]);
        assert_eq!(causes(dir, &format!("{result} --target gfx1030")), NONE);
    }
}

#[test]
fn a_strict_gpu_keeps_its_processors_database() {
    let dir = scratch();
    let folder = dir.path().join("lib/rocblas/library");
    for gpu in ["gfx1250", "gfx942"] {
        put(folder.join(gpu).join(table(gpu)), gpu);
    }
    kpack_in(dir.path(), "prune . --keep gfx1250-strict --yes").succeeds();
    assert_eq!(names(&folder), ["gfx1250"]);
}

#[test]
fn the_figures_are_those_of_the_whole_tree() {
    for line in ["slim t --keep gfx1100", "slim t --keep gfx1100 --pack", "prune t --keep gfx1100"]
    {
        let dir = scratch();
        let tree = dir.path().join("t");
        put_stack(&tree);
        put(tree.join("share/manual.txt"), [b'.'; 700_000]);
        let before = bytes_in(&tree);
        let plan = report(dir.path(), line);
        assert_mentions(&kpack_in(dir.path(), line).succeeds(), &["from 940.0 KB to"]);
        let done = report(dir.path(), &format!("{line} --yes"));
        for figures in [plan, done] {
            assert_eq!(figures["tree_bytes_before"], before, "{line}");
            assert_eq!(figures["tree_bytes_after"], bytes_in(&tree), "{line}");
        }
    }
}

#[test]
fn what_a_gpu_needs_of_a_split_includes_its_database() {
    let dir = scratch();
    let tree = dir.path().join("t");
    put_component(&tree, "rocblas", ["gfx1030", "gfx1100"]);
    put(tree.join("lib/rocblas/library/TensileLibrary_gfx1100.co"), vec![0; 3_000_000]);
    let summary = kpack_in(dir.path(), "split t -o out").succeeds();
    let row = |gpu: &str| summary.lines().find(|line| line.starts_with(gpu)).unwrap();
    assert_eq!(row("gfx1100").matches("3.0 MB").count(), 2, "{summary}");
    assert!(!row("gfx1030").contains("MB"), "{summary}");
}

#[test]
fn a_slimmed_binary_remembers_its_gpus_with_no_file_beside_it() {
    let dir = scratch();
    let dir = dir.path();
    put(dir.join("t/libk.so"), build_of_libfat(0));
    for line in
        ["--keep gfx900,gfx1030,gfx1100", "--keep gfx900,gfx1100", "--keep gfx1100 --compress"]
    {
        kpack_in(dir, &format!("slim t {line} --yes")).succeeds();
    }
    assert_eq!(names(&dir.join("t")), ["libk.so"]);
    fs::rename(dir.join("t/libk.so"), dir.join("moved.so")).unwrap();
    let said = |gpu| {
        let output = kpack_in(dir, &format!("check moved.so --target {gpu}")).exits_with(1);
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    for gpu in ["gfx90a", "gfx1030", "gfx900"] {
        assert_mentions(
            &said(gpu),
            &[&format!("it was slimmed, and no longer has code for {gpu}")],
        );
    }
    assert_mentions(&said("gfx942"), &["not built for gfx942"]);
}
