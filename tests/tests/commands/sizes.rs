//! `kpack size` and `kpack diff`.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use kpack_tests::catalog::LLVM;
use kpack_tests::cli::{kpack_in, listed};
use kpack_tests::code_objects::pointers;
use kpack_tests::elf::structure::section;
use kpack_tests::files::put;
use kpack_tests::hip::Clang;
use kpack_tests::libfat::build_of_libfat;
use kpack_tests::product::scratch;
use kpack_tests::require;
use kpack_tests::run::{Run, assert_mentions};
use kpack_tests::tools::{python, tool};
use serde_json::Value;

fn json(dir: &Path, line: &str) -> Value {
    serde_json::from_str(&kpack_in(dir, &format!("{line} --json")).succeeds()).unwrap()
}

/// Compiles kernels to a code object.
fn compile(dir: &Path, name: &str, kernels: &str) {
    let source = dir.join(format!("{name}.hip"));
    put(&source, format!("#define KERNEL __attribute__((global))\n{kernels}"));
    let flags = [
        "--offload-device-only",
        "--no-gpu-bundle-output",
        "-nogpulib",
        "-nogpuinc",
        "--offload-arch=gfx1100",
    ];
    Clang::compile(source).flags(flags).build(dir.join(name)).unwrap();
}

const FILL: &str = "template <class T> KERNEL void fill(T *p) { *p = 1; }
    template KERNEL void fill<int>(int *); template KERNEL void fill<double>(double *);";

#[test]
fn the_parts_add_up_and_templates_are_summed() {
    require!(LLVM);
    let dir = scratch();
    let dir = dir.path();
    compile(dir, "a", FILL);
    let report = json(dir, "size a");
    let symbols = tool("llvm-nm").args(["--print-size", "--radix=d"]).arg(dir.join("a")).succeeds();
    let functions = symbols.lines().filter(|line| {
        line.contains("fill")
            && (line.contains(" T ") || line.contains(" W "))
            && !line.ends_with(".kd")
    });
    let expected: u64 =
        functions.map(|line| line.split(' ').nth(1).unwrap().parse::<u64>().unwrap()).sum();
    assert_eq!(
        report["kernels"],
        serde_json::json!([{"name": "fill<…>", "bytes": expected, "count": 2}])
    );
    let kernels = json(dir, "kernels a");
    assert_eq!(
        kernels[0]["code_size"].as_u64().unwrap() + kernels[1]["code_size"].as_u64().unwrap(),
        expected
    );

    put(dir.join("t/libk.so"), build_of_libfat(0));
    assert_mentions(&kpack_in(dir, "size t --target gfx942").fails_with(1), &["only for gfx1030"]);
    let report = json(dir, "size t");
    let whole: u64 = listed(&dir.join("t")).iter().map(|(.., size)| size).sum();
    for list in ["targets", "sections"] {
        let sizes = Vec::from_iter(
            report[list].as_array().unwrap().iter().map(|share| share["bytes"].as_u64().unwrap()),
        );
        assert_eq!(sizes.iter().sum::<u64>(), whole);
        assert!(sizes.is_sorted_by(|a, b| a >= b));
    }
    assert_mentions(&kpack_in(dir, "size t").succeeds(), &["█", "libk.so", ".text", "matmul"]);
}

#[test]
fn names_stay_text_in_the_picture() {
    require!(LLVM);
    let dir = scratch();
    let dir = dir.path();
    compile(
        dir,
        "a",
        r#"KERNEL void evil(int *) asm("<script>a;b&\"</script> 7"); KERNEL void evil(int *p) { *p = 1; }"#,
    );
    put(dir.join("t/# <b>\x1b.co"), fs::read(dir.join("a")).unwrap());
    kpack_in(dir, "size t --svg size.svg").succeeds();
    let titles = python("svg_titles.py").arg(dir.join("size.svg")).succeeds();
    assert_mentions(&titles, &["scripts: 1\n", "<script>a\u{ff1b}b&\"</script>", "<b>", "gfx1100"]);
}

#[test]
fn diff_tells_what_came_went_grew_and_changed() {
    require!(LLVM);
    let dir = scratch();
    let dir = dir.path();
    let shared = "__attribute__((shared)) volatile int s[64]; s[*p] = 1; *p = s[p[1]];";
    compile(
        dir,
        "a",
        &format!(
            "{FILL} KERNEL void old(int *p) {{ *p = 2; }} KERNEL void sum(int *p) {{ *p = 3; }}"
        ),
    );
    compile(
        dir,
        "b",
        &format!(
            "{FILL} KERNEL void young(int *p) {{ *p = 2; }} KERNEL void sum(int *p) {{ {shared} }}"
        ),
    );
    let text = kpack_in(dir, "diff a b").succeeds();
    let row = |kernel: &str| text.lines().find(|line| line.ends_with(kernel)).unwrap();
    assert_mentions(row("old(int*)"), &["went"]);
    assert_mentions(row("young(int*)"), &["came"]);
    assert_mentions(row("sum(int*)"), &["+", "LDS 0 to 256"]);
    assert_mentions(&text, &["1 came, 1 went, 1 changed, 2 cost the same"]);
    assert_eq!(json(dir, "diff a a")["changes"], serde_json::json!([]));
}

#[test]
fn a_kernel_whose_symbol_has_no_size_reaches_to_the_next() {
    const FUNCTION: u8 = 2;
    require!(LLVM);
    // Tensile writes assembly, and states no sizes.
    let mut code = pointers("gfx1100", 4);
    let mut entries = BTreeSet::new();
    for table in [".symtab", ".dynsym"].map(|name| section(&code, name)) {
        for symbol in code[table].chunks_mut(24).filter(|symbol| symbol[4] & 0xf == FUNCTION) {
            entries.insert(u64::from_le_bytes(symbol[8..16].try_into().unwrap()));
            symbol[16..].fill(0);
        }
    }
    let [first, second] = Vec::from_iter(entries)[..] else { panic!("there are two kernels") };
    let text = section(&code, ".text").len() as u64;
    let expected = BTreeSet::from([second - first, text - (second - first)]);
    let dir = scratch();
    put(dir.path().join("k.co"), code);
    put(dir.path().join("libk.so"), build_of_libfat(0));
    for (line, list, size) in [
        ("kernels k.co", "", "/code_size"),
        ("size k.co", "/kernels", "/bytes"),
        ("diff k.co libk.so", "/changes", "/before/code_size"),
    ] {
        let json = kpack_in(dir.path(), &format!("{line} --json")).succeeds();
        let report: Value = serde_json::from_str(&json).unwrap();
        let rows = report.pointer(list).unwrap().as_array().unwrap().iter();
        let sizes = BTreeSet::from_iter(rows.filter_map(|row| row.pointer(size)?.as_u64()));
        assert_eq!(sizes, expected, "{line}");
    }
}
