//! `check` on databases and libraries, its table, its cures, and the gate of `diff`.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use kpack_host::{ArchiveWriter, WriteOptions};
use kpack_tests::catalog::{HIP_5, HIP_6, HIP_7_2, LLVM, PATCHELF};
use kpack_tests::cli::{causes, checked, kpack_in};
use kpack_tests::files::put;
use kpack_tests::libfat::{build_of_libfat, libfat_for, object_of_build};
use kpack_tests::product::{asset, scratch};
use kpack_tests::real_hip::Hip;
use kpack_tests::require;
use kpack_tests::run::{Run, assert_mentions};
use kpack_tests::stack::{database, library, linked_copy};
use kpack_tests::tensile::{FALLBACK, index, part, put_database};
use kpack_tests::tools::tool;
use serde_json::{Value, json};
use tempfile::TempDir;

const FOLDER: &str = "t/lib/rocblas/library";
const NONE: [&str; 0] = [];

/// A library that has code for five targets, and its database for gfx1030 and gfx1100.
fn with_rocblas() -> TempDir {
    let dir = scratch();
    put(dir.path().join("t/lib/librocblas.so.4"), build_of_libfat(0));
    put_database(&dir.path().join(FOLDER), &["gfx1030", "gfx1100"]);
    dir
}

/// Builds a library from C, with flags that are separated by spaces.
fn build(dir: &Path, path: &str, source: &str, flags: &str) {
    put(dir.join("source.c"), source);
    fs::create_dir_all(dir.join(path).parent().unwrap()).unwrap();
    let soname = format!("-Wl,-soname,{}", path.rsplit('/').next().unwrap());
    let mut cc = tool("cc");
    cc.current_dir(dir).args([
        "-shared",
        "-fPIC",
        "-nostdlib",
        "-Wl,--no-as-needed",
        &soname,
        "source.c",
        "-o",
        path,
    ]);
    cc.args(flags.split_whitespace()).succeeds();
}

/// Makes a copy of the fixture need a library.
fn fat_needing(dir: &Path, path: &str, needed: &str) {
    put(dir.join(path), build_of_libfat(0));
    std::process::Command::new(PATCHELF.path())
        .args(["--add-needed", needed])
        .arg(dir.join(path))
        .succeeds();
}

fn first_problem(dir: &Path, line: &str) -> Value {
    checked(dir, line)["problems"][0].clone()
}

#[test]
fn a_card_is_taken_wherever_a_target_is() {
    let dir = with_rocblas();
    let with = |line: &str, target: &str| {
        let mut command = kpack_in(dir.path(), line);
        command.args(["--target", target]);
        command
    };
    for name in ["RX 7900 XTX", "amd radeon rx 7900 xtx", "gfx000\ngfx1100\r\n", "gfx1030 W7900"] {
        assert_mentions(&with("check t", name).succeeds(), &["gfx1100 (RX 7900 XTX"]);
        assert_mentions(&with("list t/lib/librocblas.so.4", name).succeeds(), &["gfx1100"]);
    }
    assert_mentions(
        &with("slim t", "RX 7900").fails_with(2),
        &["RX 7900 XTX (gfx1100)", "RX 7900 GRE"],
    );
    assert_mentions(&with("check t", "Vega 8").fails_with(2), &["several", "gfx902", "gfx90c"]);
}

#[test]
fn each_file_that_the_index_names_must_be_loadable() {
    let (table, code) = (part("gfx1100") + ".dat", part("gfx1100") + ".co");
    let fallback = format!("{FALLBACK}_gfx1100.hsaco");
    for name in [&index("gfx1100"), &table, &code, &fallback, "Kernels.so-000-gfx1100.hsaco"] {
        let dir = with_rocblas();
        let file = dir.path().join(FOLDER).join(name);
        let whole = fs::read(&file).unwrap();
        let no_symbols = String::from_utf8_lossy(&whole).contains(".symtab").then(|| {
            let at = memchr::memmem::find(&whole, b".symtab").unwrap();
            [&whole[..at], b".symtac", &whole[at + 7..]].concat()
        });
        let harmed =
            [Vec::new(), whole[..whole.len() - 1].to_vec(), object_of_build(0, 1, "gfx1030")];
        for bytes in harmed.into_iter().chain(no_symbols).map(Some).chain([None]) {
            let cause = if bytes.is_some() { "damaged_file" } else { "missing_database_file" };
            bytes.map_or_else(|| fs::remove_file(&file), |bytes| fs::write(&file, bytes)).unwrap();
            for line in ["t --target gfx1100", "t"] {
                let problem = first_problem(dir.path(), line);
                assert_eq!(
                    (&problem["cause"], &problem["path"]),
                    (&json!(cause), &json!(format!("{FOLDER}/{name}")))
                );
            }
            assert_eq!(causes(dir.path(), "t --target gfx1030"), NONE);
        }
    }
}

#[test]
fn code_must_have_the_kernels_that_its_table_names() {
    let dir = with_rocblas();
    put(dir.path().join(FOLDER).join(part("gfx1100") + ".co"), object_of_build(0, 2, "gfx1100"));
    assert_mentions(
        first_problem(dir.path(), "t")["message"].as_str().unwrap(),
        &["lacks kernels"],
    );
}

#[test]
fn a_library_that_needs_a_database_fails_without_one() {
    let dir = scratch();
    let source = "int hipModuleLoadData(); int load() { return hipModuleLoadData(); }";
    build(dir.path(), "t/lib/librocblas.so.4", source, "");
    for line in ["t", "t --target gfx1100"] {
        assert_eq!(causes(dir.path(), line), ["missing_database_file"]);
    }
    put_database(&dir.path().join("elsewhere"), &["gfx1100"]);
    kpack_in(dir.path(), "check t --target gfx1100")
        .env("ROCBLAS_TENSILE_LIBPATH", "elsewhere")
        .succeeds();
}

#[test]
fn what_only_loses_time_or_one_call_is_a_note() {
    let dir = scratch();
    let folder = dir.path().join("t/lib/hipblaslt/library");
    put_database(&folder, &["gfx1100"]);
    put(folder.join("hipblasltTransform.hsaco"), object_of_build(0, 0, "gfx900"));
    put(dir.path().join("t/lib/libhipsparselt.so.0"), libfat_for(["gfx900", "gfx1030", "gfx1102"]));
    put(dir.path().join("t/share/miopen/db/gfx90878.db.txt"), "tuning");
    put(dir.path().join("t/lib/rocfft/rocfft_kernel_cache_gfx942.db"), "cache");
    put(dir.path().join("t/lib/rocfft/rocfft_kernel_cache.db"), "cache");
    assert_mentions(
        &kpack_in(dir.path(), "check t --target gfx1100").notes(),
        &[
            "hipblasltTransform.hsaco: its code is only for gfx900, so on gfx1100 only hipblasLtMatrixTransform",
            "hipSPARSELt serves few GPUs by design",
            "MIOpen compiles",
            "rocFFT compiles",
            "rocfft_kernel_cache.db: not examined",
        ],
    );
}

#[test]
fn one_of_fedoras_copies_is_enough() {
    let dir = scratch();
    put(
        dir.path().join("t/lib64/rocm/gfx9/lib/libk.so"),
        libfat_for(["gfx900", "gfx1030", "gfx1031"]),
    );
    put(
        dir.path().join("t/lib64/rocm/gfx11/lib/libk.so"),
        libfat_for(["gfx906", "gfx1102", "gfx1100"]),
    );
    assert_mentions(
        &kpack_in(dir.path(), "check t --target gfx1100").notes(),
        &["gfx9/lib/libk.so", "another copy"],
    );
    assert_eq!(causes(dir.path(), "t --target gfx942"), ["not_built_for_gpu"]);
    assert_eq!(checked(dir.path(), "t --target gfx942")["problems"].as_array().unwrap().len(), 2);
}

#[test]
fn an_archive_with_no_entries_serves_nothing() {
    let dir = scratch();
    put(dir.path().join("libk.so"), build_of_libfat(0));
    kpack_in(dir.path(), "split libk.so -o t --target gfx1100").succeeds();
    let archive = dir.path().join("t/.kpack/libk.so_gfx1100.kpack");
    fs::remove_file(&archive).unwrap();
    let mut writer =
        ArchiveWriter::create(&archive, "libk.so", "gfx1100", &WriteOptions::default()).unwrap();
    writer.declare("gfx1100");
    writer.finish().unwrap();
    assert_eq!(checked(dir.path(), "t")["ok"], false);
}

#[test]
fn a_systems_root_must_hold_every_library() {
    require!(PATCHELF);
    let dir = scratch();
    let dir = dir.path();
    build(dir, "t/opt/llvm/libLLVM.so.21", "int llvm() { return 0; }", "");
    build(
        dir,
        "t/usr/lib/libmid.so.1",
        "int llvm(); int mid() { return llvm(); }",
        "t/opt/llvm/libLLVM.so.21",
    );
    fat_needing(dir, "t/usr/lib/libk.so", "libmid.so.1");
    fs::rename(dir.join("t/opt"), dir.join("opt")).unwrap();
    assert!(
        checked(dir, "t")["system_libraries"].as_array().unwrap().contains(&json!("libLLVM.so.21"))
    );
    assert_eq!(causes(dir, "t"), NONE);

    build(dir, "t/usr/lib/ld-linux-x86-64.so.2", "", "");
    let others = checked(dir, "t/usr/lib/libk.so")["system_libraries"].clone();
    for name in others
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it.as_str().unwrap())
        .filter(|it| *it != "libmid.so.1")
    {
        build(dir, &format!("t/usr/lib/{name}"), "", "");
    }
    let message =
        |line| first_problem(dir, line)["message"].as_str().unwrap_or_default().to_owned();
    assert_mentions(&message("t"), &["libmid.so.1, which needs libLLVM.so.21", "not in the tree"]);
    fs::rename(dir.join("opt"), dir.join("t/opt")).unwrap();
    assert_mentions(&message("t"), &["does not look"]);
    kpack_in(dir, "check t").env("LD_LIBRARY_PATH", "/opt/llvm").succeeds();
    put(dir.join("t/etc/ld.so.conf"), "include ld.so.conf.d/*.conf\n");
    put(dir.join("t/etc/ld.so.conf.d/llvm.conf"), "# LLVM\r\n/opt/current\r\n");
    symlink("/opt/llvm", dir.join("t/opt/current")).unwrap();
    assert_eq!(causes(dir, "t"), NONE);
    put(dir.join("t/opt/llvm/libLLVM.so.21"), "");
    assert_mentions(&message("t"), &["libLLVM.so.21 is damaged"]);
}

#[test]
fn the_trees_own_hip_must_be_the_one_needed_and_read_the_code() {
    require!(LLVM, HIP_5, HIP_6, PATCHELF);
    let beside = |hip: Hip, fill: &dyn Fn(&Path)| {
        let dir = scratch();
        let name = format!("t/libamdhip64.so.{}", hip.major());
        put(dir.path().join(name), fs::read(hip.library()).unwrap());
        fill(dir.path());
        let problem = first_problem(dir.path(), "t");
        assert!(problem.is_null() || problem["cause"] == "wrong_hip", "{problem}");
        problem["message"].as_str().unwrap_or_default().to_owned()
    };
    assert_mentions(
        &beside(Hip::V6, &|dir| fat_needing(dir, "t/libk.so", "libamdhip64.so.7")),
        &["libamdhip64.so.7", "own HIP is 6."],
    );
    let compressed = |dir: &Path| {
        put(dir.join("t/libk.so"), fs::read(asset("hip/libfat_compressed.so")).unwrap())
    };
    assert_mentions(&beside(Hip::V5, &compressed), &["compressed bundles"]);
    let split = |dir: &Path| {
        put(dir.join("libk.so"), build_of_libfat(0));
        kpack_in(dir, "split libk.so -o t").succeeds();
    };
    assert_mentions(&beside(Hip::V6, &split), &["kpack support"]);
    let cured = |dir: &Path| {
        split(dir);
        kpack_in(dir, "relink --any-hip t").succeeds();
    };
    assert_eq!(beside(Hip::V6, &cured), "");
}

#[test]
fn for_limits_the_question_to_what_a_program_reaches() {
    let dir = with_rocblas();
    let dir = dir.path();
    put(dir.join("t/lib/libother.so"), libfat_for(["gfx900", "gfx1030", "gfx1031"]));
    let opens =
        |name: &str| format!("void *dlopen(); void *go() {{ return dlopen(\"{name}\", 1); }}");
    build(dir, "t/lib/libmid.so", &opens("librocblas.so.4"), "");
    build(dir, "t/bin/app", "", "t/lib/libmid.so");
    build(dir, "t/bin/other", &opens("libother.so"), "");
    build(dir, "t/bin/mentions", "const char *name = \"libother.so\";", "");
    for program in ["t/bin/app", "bin/app", "/bin/app"] {
        let report = checked(dir, &format!("t --target gfx1100 --for {program}"));
        assert_eq!((&report["ok"], &report["databases"]), (&json!(true), &json!(1)));
    }
    assert_eq!(
        causes(dir, "t --target gfx1100 --for bin/app --for bin/other"),
        ["not_built_for_gpu"]
    );
    assert_eq!(causes(dir, "t --target gfx1100 --for bin/mentions"), ["nothing_to_check"]);
    assert_mentions(
        &kpack_in(dir, "check t --for bin/absent").fails_with(2),
        &["bin/absent", "no such program"],
    );

    assert_eq!(causes(dir, "t --target gfx1100 --allow not_built_for_gpu:lib/libother.so"), NONE);
    assert_eq!(
        causes(dir, "t --target gfx1100 --allow not_built_for_gpu:lib/librocblas.so.4"),
        ["not_built_for_gpu"]
    );
    assert_eq!(
        causes(dir, "t --target gfx900 --allow no_database_for_gpu:t/lib/librocblas.so.4"),
        NONE
    );
}

#[test]
fn the_table_has_gaps_and_does_not_fail() {
    let dir = with_rocblas();
    let report = checked(dir.path(), "t");
    assert_eq!((&report["ok"], &report["runs_on"]), (&json!(true), &json!(["gfx1030", "gfx1100"])));
    let row = &report["components"][0];
    let has = |list: &str, gpu: &str| row[list].as_array().unwrap().contains(&json!(gpu));
    assert!(
        has("runs", "gfx1100")
            && has("runs_with_override", "gfx1103")
            && has("does_not_run", "gfx900")
    );
    assert_mentions(
        &kpack_in(dir.path(), "check t").succeeds(),
        &["override", "=11.0.0", "gfx1103 (780M"],
    );
}

#[test]
fn a_gpu_that_needs_an_override_fails_until_it_is_set() {
    let dir = with_rocblas();
    let hint = first_problem(dir.path(), "t --target 780M")["hint"].as_str().unwrap().to_owned();
    assert_mentions(&hint, &["HSA_OVERRIDE_GFX_VERSION=11.0.0", "AMD does not support"]);
    let check = |version| {
        let mut command = kpack_in(dir.path(), "check t --target 780M");
        command.env("HSA_OVERRIDE_GFX_VERSION", version);
        command
    };
    check("11.0.0").succeeds();
    check("11.0.2").fails_with(1);
}

#[test]
fn a_slimmed_library_names_the_command_that_installs_it_again() {
    for flags in ["", " --pack"] {
        for (record, text, command) in [
            (
                "t/lib/k-1.0.dist-info/RECORD",
                "libk.so,,\n",
                "pip install --force-reinstall --no-deps k==1.0`",
            ),
            (
                "t/conda-meta/k-1.0-h0.json",
                r#"{"files": ["lib/libk.so"]}"#,
                "conda install --force-reinstall --prefix ",
            ),
        ] {
            let dir = scratch();
            put(dir.path().join("t/lib/libk.so"), build_of_libfat(0));
            put(dir.path().join(record), text);
            kpack_in(dir.path(), &format!("slim t --target gfx1100 --yes{flags}")).succeeds();
            let hint = first_problem(dir.path(), "t --target gfx900")["hint"].clone();
            assert_mentions(hint.as_str().unwrap(), &["slimmed", command]);
            assert_mentions(
                first_problem(dir.path(), "t --target gfx942")["hint"].as_str().unwrap(),
                &["rebuild"],
            );
        }
    }
    let dir = scratch();
    put(dir.path().join("t/usr/lib/libk.so"), build_of_libfat(0));
    put(dir.path().join("t/var/lib/dpkg/info/libk1:amd64.list"), "/usr/lib/libk.so\n");
    kpack_in(dir.path(), "slim t --target gfx1100 --yes").succeeds();
    let hint = first_problem(dir.path(), "t --target gfx900")["hint"].clone();
    assert_mentions(hint.as_str().unwrap(), &["apt-get install --reinstall libk1:amd64"]);
}

#[test]
fn diff_gates_on_a_lost_gpu_and_on_growth_apart() {
    let dir = with_rocblas();
    let dir = dir.path();
    kpack_in(dir, "slim t --target gfx1100 -o less").succeeds();
    tool("cp").current_dir(dir).args(["-r", "t", "no-index"]).succeeds();
    fs::remove_file(dir.join("no-index/lib/rocblas/library").join(index("gfx1030"))).unwrap();
    for tree in ["less", "no-index"] {
        assert_mentions(
            &kpack_in(dir, &format!("diff t {tree} --fail-on lost-target")).fails_with(1),
            &["no longer serves gfx1030"],
        );
        kpack_in(dir, &format!("diff t {tree} --max-growth 0%")).succeeds();
        kpack_in(dir, &format!("diff {tree} t --fail-on lost-target")).succeeds();
    }
    assert_mentions(
        &kpack_in(dir, "diff less t --max-growth 2%").fails_with(1),
        &["grew by", "limit is 2%"],
    );
    kpack_in(dir, "diff less t --max-growth 1000").succeeds();
    kpack_in(dir, "diff less t --max-growth lots").fails_with(2);
}

#[test]
fn a_database_is_examined_wherever_its_library_finds_it() {
    require!(HIP_7_2);
    let (_folder, root) = linked_copy(&HIP_7_2.dir());
    let (folder, fat) = (database(&root, "rocblas"), library(&root, "librocblas.so."));
    let moved = root.0.join("usr/moved");
    fs::rename(&folder, &moved).unwrap();
    symlink(&moved, &folder).unwrap();
    fs::remove_file(moved.join("TensileLibrary_lazy_gfx1100.dat")).unwrap();
    for input in [root.0.clone(), fat.canonicalize().unwrap()] {
        let problem = first_problem(&root.0, &format!("{} --target gfx1100", input.display()));
        assert!(problem["path"].as_str().unwrap().ends_with("lazy_gfx1100.dat"), "{problem:#}");
    }
}
