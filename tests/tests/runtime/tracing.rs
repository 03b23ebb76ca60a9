//! `kpack trace`, on the stand-in driver and on logs, judged by Perfetto's classes and SQLite.

use std::collections::BTreeSet;
use std::ffi::{c_char, c_void};
use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

use kpack_core::kfd::Line;
use kpack_host::trace::Capture;
use kpack_tests::catalog::PERFETTO;
use kpack_tests::cli::kpack_in;
use kpack_tests::driver::{self, Gpu, Machine};
use kpack_tests::files::{files, names, put};
use kpack_tests::product::{asset, build_dir, scratch};
use kpack_tests::require;
use kpack_tests::run::{Run, assert_mentions, rerun_this_test};
use kpack_tests::tools::{given_path, python};
use serde_json::{Value, json};

/// Reads both outputs, which must tell the same story.
fn read(folder: &Path, kind: &str) -> Value {
    let trace: Value =
        serde_json::from_str(&python("read_trace.py").arg(folder).arg(kind).succeeds()).unwrap();
    let story = |rows: &Value| -> BTreeSet<String> {
        let line = |row: &Value| {
            let mut arguments = row["args"].as_object().unwrap().clone();
            // A span that ends where its own annotation says has not had its end swapped.
            for (note, time) in [("begin_ns", "start"), ("end_ns", "end")] {
                assert!(arguments.shift_remove(note).is_none_or(|ns| ns == row[time]), "{row}");
            }
            json!([row["name"], row["category"], row["pid"], row["start"], row["end"], arguments])
                .to_string()
        };
        rows.as_array().unwrap().iter().map(line).collect()
    };
    assert_eq!(story(&trace["slices"]), story(&trace["regions"]));
    assert_eq!((&trace["unclosed"], &trace["dangling"]), (&json!(0), &json!(0)));
    trace
}

fn slices<'a>(trace: &'a Value, prefix: &str) -> Vec<&'a Value> {
    let all = trace["slices"].as_array().unwrap().iter();
    all.filter(|slice| slice["name"].as_str().unwrap().starts_with(prefix)).collect()
}

/// Converts a log of a machine whose GPUs have the IDs 0x3e8 and 0x7d0.
fn convert(log: impl AsRef<[u8]>) -> Value {
    let (dir, machine) = (scratch(), Machine::new(&[Gpu::discrete(90000), Gpu::discrete(110000)]));
    put(machine.topology().join("nodes/1/name"), b"it's \"odd\"); DROP TABLE x; \xff\n");
    put(dir.path().join("log"), log);
    kpack_in(dir.path(), "trace convert log -o out --topology").arg(machine.topology()).succeeds();
    read(&dir.path().join("out"), "")
}

fn trace_run(mut kpack: Command, folder: &Path) -> Command {
    kpack.args(["trace", "run", "-o"]).arg(folder).arg("--");
    kpack
}

#[test]
fn each_workload_is_traced_on_a_card_and_on_an_apu() {
    require!(PERFETTO);
    for (kind, gpu) in [("discrete", Gpu::discrete(90010)), ("apu", Gpu::apu(90402))] {
        for (workload, blocks) in [("events", 9), ("prefetch", 9), ("pressure", 500)] {
            let (dir, machine) = (scratch(), Machine::new(&[Gpu::discrete(90000), gpu]));
            let mut run = trace_run(machine.command(build_dir().join("kpack")), dir.path());
            let said = run.arg(driver::workload()).args([workload, "2000", kind]).succeeds();
            assert_eq!(said, format!("{blocks} tests completed\n"));

            let trace = read(dir.path(), kind);
            let rules = trace["rules"].as_object().unwrap();
            assert!(rules.len() == 23 && rules.values().all(|holds| holds == true), "{rules:?}");
            let migrations = if kind == "apu" { 0 } else { 2 * blocks };
            let counts = [
                "PAGE_FAULT",
                "PAGE_MIGRATE",
                "QUEUE_EVICT_SVM",
                "UNMAP_FROM_GPU",
                "QUEUE_RESTORE",
            ];
            assert_eq!(
                counts.map(|it| slices(&trace, it).len()),
                [2 * blocks, migrations, blocks, blocks, blocks]
            );
            assert_eq!(slices(&trace, "PAGE_FAULT")[0]["track"], "KFD Page Fault [GPU 1]");
            let total = &trace["counters"]["Unified Memory Page Faults [Device 1] faults"];
            assert_eq!(total[2 * blocks - 1], 2.0 * blocks as f64);
            let to_cpu = if workload == "prefetch" { 0 } else { migrations / 2 };
            let moved = [migrations - to_cpu, to_cpu].map(|count| json!(count << 21));
            assert_eq!(
                [&trace["summary"]["bytes_to_gpu"], &trace["summary"]["bytes_to_cpu"]],
                moved.each_ref()
            );

            // The log and the topology are all that a later conversion needs.
            kpack_in(dir.path(), "trace convert kfd.log --topology topology -o again").succeeds();
            for (name, bytes) in files(&dir.path().join("again")) {
                assert!(bytes == fs::read(dir.path().join(&name)).unwrap(), "{name:?}");
            }
        }
    }
}

#[test]
fn loads_and_faults_share_one_clock() {
    require!(PERFETTO);
    let (dir, machine) = (scratch(), Machine::new(&[Gpu::discrete(90000)]));
    let script = r#""$1" extract "$2" -o "$3/before" && exec "$4" events 1000 discrete"#;
    let kpack = build_dir().join("kpack");
    let mut run = trace_run(machine.command(&kpack), dir.path());
    run.args(["sh", "-c", script, "sh"]).arg(&kpack).arg(asset("archives/test_zstd.kpack"));
    run.arg(dir.path()).arg(driver::workload()).succeeds();
    let trace = read(dir.path(), "");
    let (decodes, fault) = (slices(&trace, "kpack decode"), slices(&trace, "PAGE_FAULT")[0]);
    assert_eq!((decodes.len(), &decodes[0]["category"]), (3, &json!("rocm_marker_api")));
    let gap = fault["start"].as_i64().unwrap() - decodes[2]["end"].as_i64().unwrap();
    assert!((0..600_000_000_000).contains(&gap), "{gap}");
}

#[test]
fn without_a_driver_it_says_so_and_records_the_loads() {
    if Path::new("/dev/kfd").exists() {
        return kpack_tests::tools::record_skip(
            env!("CARGO_CRATE_NAME"),
            "a machine without /dev/kfd",
        );
    }
    let dir = scratch();
    let mut run = trace_run(kpack_in(dir.path(), ""), "t".as_ref());
    run.arg(build_dir().join("kpack"))
        .arg("extract")
        .arg(asset("archives/test_zstd.kpack"))
        .args(["-o", "x"]);
    assert_mentions(&run.notes(), &["/dev/kfd", "Load ranges:      6"]);
    assert_mentions(&run.fails_with(1), &["kfd.log", "earlier trace"]);
}

#[test]
fn output_status_and_signals_pass_through() {
    let dir = scratch();
    let shell = |name: &str, script: &str| {
        let mut run = trace_run(kpack_in(dir.path(), ""), name.as_ref());
        run.args(["sh", "-c", script]);
        run
    };
    let ended = shell("a", "echo out; echo err >&2; exit 42").exits_with(42);
    assert!(ended.stdout == b"out\n" && String::from_utf8_lossy(&ended.stderr).contains("err\n"));
    assert_eq!(shell("b", "kill -SEGV $$").output().unwrap().status.signal(), Some(libc::SIGSEGV));
    assert_eq!(names(&dir.path().join("b")).len(), 6, "a crash still leaves the trace");

    let script = "trap 'exit 7' TERM; echo ready; for i in $(seq 600); do sleep 0.1; done";
    let mut tracer =
        shell("c", script).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    BufReader::new(tracer.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    // SAFETY: the process is our child, and has not been reaped.
    unsafe { libc::kill(tracer.id().cast_signed(), libc::SIGTERM) };
    assert_eq!(tracer.wait().unwrap().code(), Some(7));

    let error =
        trace_run(kpack_in(dir.path(), ""), "d".as_ref()).arg("no-such-program").fails_with(1);
    assert_mentions(&error, &["no-such-program"]);
}

#[test]
fn a_process_captures_its_own_events() {
    const FOLDER: &str = "KPACK_TEST_CAPTURE_INTO";
    const LINE: &str = "b 5 -1 @7f0000000(200) 3e8 2\n";
    let Some(folder) = env::var_os(FOLDER) else {
        let (dir, machine) = (scratch(), Machine::new(&[Gpu::discrete(90000)]));
        let mut again = machine.command(env::current_exe().unwrap());
        rerun_this_test(again.env(FOLDER, dir.path()));
        let log = fs::read_to_string(dir.path().join("kfd.log")).unwrap();
        assert_eq!(
            (log.matches(LINE).count(), log.matches("kpack decode").count()),
            (1, 1),
            "{log}"
        );
        return;
    };
    let work = || {
        // SAFETY: the preloaded stand-in defines this function, with this signature.
        unsafe {
            let report = libc::dlsym(libc::RTLD_DEFAULT, c"standin_report".as_ptr());
            let report = std::mem::transmute::<*mut c_void, extern "C" fn(u32, *const c_char, usize)>(
                report,
            );
            report(1000, LINE.as_ptr().cast(), LINE.len());
        }
        let archive = kpack_host::Archive::open(asset("archives/test_zstd.kpack")).unwrap();
        archive.fetch("bin/hiptest#0", "gfx1100").unwrap();
    };
    work();
    let capture = Capture::start(folder.as_ref()).unwrap();
    assert_eq!(capture.warnings(), [""; 0]);
    work();
    capture.stop().unwrap();
    work();
}

#[test]
fn records_have_rocprofilers_names_tracks_and_arguments() {
    require!(PERFETTO);
    let trace = convert(
        "5 1000 -7 @10(200) 7d0->0 0:ffffffff 2\n6 3048 -7 @10(200) 7d0->0 2\n\
         5 4000 -7 @10(1) 0->3e8 3e8:7d0 0\n6 4100 -7 @10(1) 0->3e8 0 -12\n\
         7 5000 -7 @10(3e8) W\n7 5001 -8 @10(3e8) R\n8 5002 -7 @10(3e8) M\n8 5009 -8 @10(3e8) U\n\
         b 6000 -7 @10(2) 7d0 1\ne 7000 -7 5\n9 8000 -7 beef 3\na 8500 -7 beef\n",
    );
    let brief = |it: &Value| {
        format!("{} on {}", it["name"].as_str().unwrap(), it["track"].as_str().unwrap())
    };
    let expected = [
        "PAGE_MIGRATE_PAGEFAULT_CPU on KFD Page Migrate [GPU 1->CPU 0]",
        "PAGE_MIGRATE_PREFETCH on KFD Page Migrate [CPU 0->GPU 0]",
        "PAGE_FAULT_WRITE_FAULT_MIGRATED on KFD Page Fault [GPU 0]",
        "PAGE_FAULT_READ_FAULT_UPDATED on KFD Page Fault [GPU 0]",
        "UNMAP_FROM_GPU_MMU_NOTIFY_MIGRATE on KFD Unmap from GPU [GPU 1]",
        "DROPPED_EVENTS on KFD Dropped Events",
        "QUEUE_EVICT_SUSPEND on KFD Queue [?]",
    ];
    assert_eq!(slices(&trace, "").into_iter().map(brief).collect::<Vec<_>>(), expected);
    let arguments = json!({"start_address": "0x10000", "end_address": "0x210000", "src_agent": "2",
        "dst_agent": "0", "prefetch_agent": "0", "preferred_agent": "null", "error_code": "0"});
    assert_eq!(trace["regions"][0]["args"].to_string(), arguments.to_string());
    assert_eq!(
        trace["counters"]["Unified Memory Migration Throughput [Device 1] GB/s"],
        json!([1024.0])
    );
    let summary = &trace["summary"];
    let totals =
        ["bytes_to_cpu", "bytes_to_gpu", "failed_migrations", "eviction_ns", "dropped_events"];
    assert_eq!(totals.map(|it| summary[it].as_u64().unwrap()), [2 << 20, 0, 1, 500, 5]);
    assert_eq!(
        (&summary["hottest"][0]["pid"], &summary["hottest"][0]["faults"]),
        (&json!(7), &json!(1))
    );
}

#[test]
fn restores_that_end_in_0_in_r_and_in_nothing_are_two_restores_and_a_retry() {
    require!(PERFETTO);
    let trace =
        convert("9 10 -7 3e8 0\na 20 -7 3e8 0\n9 30 -7 3e8 0\na 40 -7 3e8 R\na 50 -7 3e8\n");
    let ends = |prefix| {
        slices(&trace, prefix).iter().map(|it| it["end"].as_u64().unwrap()).collect::<Vec<_>>()
    };
    assert_eq!(
        (ends("QUEUE_EVICT_SVM"), ends("QUEUE_RESTORE_RESCHEDULED")),
        (vec![20, 50], vec![40])
    );
}

#[test]
fn oddities_are_counted_and_odd_names_stay_text() {
    require!(PERFETTO);
    let log = [
        &b"\xef\xbb\xbf# a note\r\n\r\n7 1 -7 @1(3e8) R\r\n7 2 -7 @1(3e8) R\n8 3 -7 @2(3e8) U\n"[..],
        b"7 4 -7 @1(3e8) X\n\xff\xfe\n7 5 -7 @ffffffffffffffff(3e8) R\n1f 6 -7 new\nb 7 -7 @1(1) dead 9\n",
        &[b'5'; 100_000],
        b"\n1 2a:it's \xff\n2 1:2\n3 1 why\n4 1\nc 2a a b\nd 2a a\n#range 9 9 7 8 say \"hi\"'); -- \xff\x00!\nb 9 -7 @1(1",
    ];
    let trace = convert(log.concat());
    let expected = json!({"lone_starts": 1, "lone_ends": 1, "repeated_starts": 1, "undefined_nodes": 0,
        "unknown_nodes": 1, "unknown_events": 1, "malformed_lines": 5, "first_malformed_line": 6});
    assert_eq!(trace["summary"]["anomalies"], expected);
    assert_eq!(trace["summary"]["notices"].as_object().unwrap().len(), 6);
    assert_eq!(trace["regions"][1]["name"], "say \"hi\"'); -- \u{fffd}\u{fffd}!");
    assert_eq!(trace["regions"][1]["end"], 10, "a marker takes time");
    assert_eq!(trace["agents"][1], "it's \"odd\"); DROP TABLE x; \u{fffd}");
}

#[test]
fn other_processes_events_are_on_the_timeline_and_in_no_total() {
    require!(PERFETTO);
    let events = "7 1 -8 @1(3e8) R\n8 2 -8 @1(3e8) U\nb 3 -8 @1(1) 3e8 0\n\
                  7 4 -7 @1(3e8) R\n8 9 -7 @1(3e8) U\n#range 1 2 9 9 a child's load\n";
    let trace = convert(format!("#process 7 host app\n{events}"));
    let pids = Vec::from_iter(slices(&trace, "PAGE_FAULT").iter().map(|slice| &slice["pid"]));
    assert_eq!(pids, [8, 7]);
    let totals = |trace: &Value| {
        ["faults", "fault_ns", "unmaps", "load_ranges"].map(|key| trace["summary"][key].clone())
    };
    assert_eq!(totals(&trace), [1, 5, 0, 1]);
    assert_eq!(trace["summary"]["other_processes"], json!({"8": 2}));
    assert_eq!(trace["summary"]["hottest"].as_array().unwrap().len(), 1);

    // In a container, the driver calls the process by its ID on the host.
    let trace = convert(format!("#only-own-events\n#process 1 host app\n{events}"));
    assert_eq!(totals(&trace), [2, 6, 1, 1]);
}

#[test]
fn every_kind_of_line_end_reads_alike() {
    require!(PERFETTO);
    let lines = ["#process 7 host app", "7 1 -7 @1(3e8) R", "", "8 2 -7 @1(3e8) U", "junk", ""];
    for ending in ["\n", "\r", "\r\n"] {
        let summary = &convert(lines.join(ending))["summary"];
        assert_eq!(summary["faults"], 1, "{ending:?}");
        assert_eq!(summary["anomalies"]["first_malformed_line"], 5, "{ending:?}");
    }
}

#[test]
fn every_line_of_the_reference_corpus_parses() {
    let Some(data) = given_path(env!("CARGO_CRATE_NAME"), "KPACK_REFERENCE_DATA") else { return };
    let text = fs::read_to_string(data.join("kfd-lines.txt")).unwrap();
    let lines: Vec<_> =
        text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).collect();
    assert!(lines.len() >= 19);
    lines.iter().for_each(|line| assert!(Line::parse(line.as_bytes()).is_ok(), "{line}"));
}
