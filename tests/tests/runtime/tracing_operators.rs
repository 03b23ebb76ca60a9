//! Nesting a log's ranges, and charging its events to operators.

use std::fs;

use kpack_tests::catalog::PERFETTO;
use kpack_tests::product::{kpack, scratch};
use kpack_tests::require;
use kpack_tests::run::{Run, assert_mentions};
use kpack_tests::tools::python;
use serde_json::{Value, json};

/// A fault of process 7 between these times.
fn fault(start: u64, end: u64) -> String {
    format!("7 {start} -7 @10(3e8) R\n8 {end} -7 @10(3e8) M\n")
}

fn scope(start: u64, end: u64, thread: u32, markers: &str) -> String {
    format!("#scope {start} {end} 7 {thread} {markers}\t#1@a.py:1|torch\n")
}

/// Converts a log of process 7, and returns the folder and what was printed.
fn convert(lines: &[String]) -> (tempfile::TempDir, String) {
    let dir = scratch();
    fs::create_dir_all(dir.path().join("topology/nodes")).unwrap();
    fs::write(dir.path().join("kfd.log"), format!("#process 7 host train\n{}", lines.concat()))
        .unwrap();
    let printed =
        kpack().current_dir(&dir).args(["trace", "convert", "kfd.log", "-o", "."]).succeeds();
    (dir, printed)
}

fn operators(dir: &tempfile::TempDir) -> Value {
    let summary: Value =
        serde_json::from_slice(&fs::read(dir.path().join("unified_memory-7.json")).unwrap())
            .unwrap();
    summary["operators"].clone()
}

#[test]
fn each_event_counts_once_for_the_innermost_scope_around_its_start() {
    let (dir, printed) = convert(&[
        fault(5, 6),
        "#range 120 130 7 1 kpack read a\n#range 110 150 7 1 kpack load a#0\n".into(),
        "#range 110 190 7 2 kpack load on-another-thread#0\n".into(),
        scope(100, 200, 1, "step/mm"),
        scope(300, 400, 1, "step/add"),
        scope(10, 1000, 1, "step"),
        // The driver's lines come late.
        fault(350, 900),
        "5 360 -7 @10(2) 0->3e8 0:0 1\n6 460 -7 @10(2) 0->3e8 1 0\n".into(),
        fault(950, 960),
        "7 150 -8 @10(3e8) R\n8 160 -8 @10(3e8) M\n".into(),
    ]);
    let cost =
        |name: &str,
         [loads, load_ns, faults, fault_ns, migrations, migration_ns, bytes]: [u64; 7]| {
            json!({"name": name, "loads": loads, "load_ns": load_ns, "faults": faults, "fault_ns": fault_ns,
            "migrations": migrations, "migration_ns": migration_ns, "bytes": bytes})
        };
    let expected = [
        cost("step/add", [0, 0, 1, 550, 1, 100, 8192]),
        cost("step/mm", [1, 40, 0, 0, 0, 0, 0]),
        cost("step", [0, 0, 1, 10, 0, 0, 0]),
    ];
    assert_eq!(operators(&dir), json!(expected));
    assert_mentions(&printed, &["Costliest operators:", "  step/add\n"]);
}

#[test]
fn a_long_log_loses_no_event() {
    let step =
        |at: u64| [fault(at + 1, at + 2), fault(at + 3, at + 4), scope(at, at + 5, 1, "add")];
    let (dir, _) = convert(&Vec::from_iter((1..=26_000).flat_map(|index| step(10 * index))));
    assert_eq!(operators(&dir)[0]["faults"], 52_000);
}

#[test]
fn ranges_nest_unless_they_overlap_in_part() {
    require!(PERFETTO);
    let (dir, _) = convert(&[
        scope(20, 30, 1, "outer/first"),
        scope(40, 50, 1, "outer/a%2Fb"),
        scope(45, 60, 1, "crossing"),
        scope(20, 70, 2, "elsewhere"),
        scope(10, 90, 1, "outer"),
    ]);
    let trace: Value =
        serde_json::from_str(&python("read_trace.py").arg(dir.path()).succeeds()).unwrap();
    for list in ["slices", "regions"] {
        let describe = |range: &Value| {
            format!("{} {} {}", range["name"], range["end"], range["parent"]).replace('"', "")
        };
        let mut ranges: Vec<_> = trace[list].as_array().unwrap().iter().map(describe).collect();
        ranges.sort();
        assert_eq!(
            ranges,
            [
                "a/b 50 outer",
                "crossing 60 null",
                "elsewhere 70 null",
                "first 30 outer",
                "outer 90 null"
            ]
        );
    }
    assert_eq!(trace["regions"][0]["args"]["message"], "outer/first:#1@a.py:1|torch");
}
