//! The roctx tag, the prebuilt and fallback tiers, and scopes.

use std::env::consts::{ARCH, OS};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use kpack_host::Archive;
use kpack_host::roctx::{Level, Roctx, Tier};
use kpack_tests::product::asset;
use kpack_tests::roctx::{CURRENT, LEGACY, Machine, trail};
use kpack_tests::run::{Run, assert_mentions, in_own_process};
use kpack_tests::tools::tool;

fn native() -> (Machine, Roctx) {
    let machine = Machine::new();
    machine.install_library("rocm/lib", CURRENT);
    let roctx = Roctx::find(&machine.options());
    (machine, roctx)
}

/// Pushes, pops, the user's pushes and pops, and errors.
fn counts(roctx: &Roctx) -> [u64; 5] {
    let it = roctx.stats().unwrap();
    [it.pushes, it.pops, it.user_scope_pushes, it.user_scope_pops, it.callback_errors]
}

/// Calls without their contexts.
fn markers(calls: &[String]) -> Vec<&str> {
    calls.iter().map(|call| call.split(":#").next().unwrap()).collect()
}

#[test]
fn tag_follows_the_two_sources_and_nothing_else() {
    let machine = Machine::new();
    let mut options = machine.options();
    options.sources = Some(machine.path("shim"));
    let tag_of = |fingerprint: &str| format!("abi1_{ARCH}-{OS}_src{fingerprint}");
    assert_eq!(options.tag(), tag_of("missing"));

    let tag_with = |source: &str, build_file: &str| {
        machine.write("shim/kpack_roctx.cpp", source);
        machine.write("shim/CMakeLists.txt", build_file);
        options.tag()
    };
    let hashed = machine.write("hashed", "kpack_roctx.cpp:2\nABCMakeLists.txt:1\nC");
    let first = tag_of(&tool("sha256sum").arg(hashed).succeeds()[..12]);
    assert_eq!(tag_with("AB", "C"), first);
    for (source, build_file) in [("AX", "C"), ("AB", "X"), ("A", "BC")] {
        assert_ne!(tag_with(source, build_file), first);
    }
    machine.write("shim/VERSION", "9.9");
    assert_eq!(tag_with("AB", "C"), first);
}

#[test]
fn prebuilt_hit_ends_the_search() {
    let machine = Machine::new();
    let library = machine.install_library("rocm/lib", CURRENT);
    let roctx = Roctx::find_or_build(&machine.options());
    assert_eq!((roctx.tier(), roctx.library()), (Tier::Prebuilt, Some(&*library)));
    assert_eq!(trail(&roctx), format!("[log] using the prebuilt tier: {}\n", library.display()));
    machine.assert_reached_by(&roctx);
    assert!(machine.take_cmake_calls().is_empty() && !machine.cache().exists());
}

#[test]
fn current_beats_legacy_and_versioned_beats_bare() {
    let machine = Machine::new();
    let mut options = machine.options();
    options.library_folders.push(machine.path("pip"));
    for (folder, name) in [
        ("rocm/lib", "libroctx64.so"),
        ("rocm/lib", LEGACY),
        ("pip", "librocprofiler-sdk-roctx.so"),
        ("pip", "librocprofiler-sdk-roctx.so.0"),
        ("pip", CURRENT),
        ("rocm/lib", CURRENT),
    ] {
        let better = machine.install_library(folder, name);
        assert_eq!(Roctx::find(&options).library(), Some(&*better));
    }
}

#[test]
fn libraries_that_do_not_load_are_warned_of_and_passed_over() {
    let machine = Machine::new();
    let good = machine.install_library("rocm/lib", "libroctx64.so");
    machine.write(&format!("rocm/lib/{CURRENT}"), &fs::read(&good).unwrap()[..2000]);
    machine.write("rocm/lib/librocprofiler-sdk-roctx.so.0", "not a library");
    tool("mkfifo").arg(machine.path("rocm/lib/librocprofiler-sdk-roctx.so")).succeeds();
    let other = machine.write("other.c", "int other;");
    tool("cc").args(["-shared", "-o"]).arg(good.with_file_name(LEGACY)).arg(other).succeeds();

    let roctx = Roctx::find(&machine.options());
    assert_eq!(roctx.library(), Some(&*good));
    let warnings = roctx.trail().entries().iter().filter(|it| it.level == Level::Warning);
    let warnings: Vec<_> = warnings.map(ToString::to_string).collect();
    assert_eq!(warnings.len(), 4, "{warnings:?}");
    assert_mentions(&warnings[0], &["[warning] ", CURRENT, "cut short", "hint: "]);
    assert_mentions(&warnings[1], &[".so.0 does not load"]);
    assert_mentions(&warnings[2], &["not a file"]);
    assert_mentions(&warnings[3], &[LEGACY, "roctxRangePushA"]);
}

#[test]
fn shipped_shims_are_tried_in_order_and_must_match() {
    let machine = Machine::new();
    let name = format!("kpack_roctx-{}.so", machine.options().tag());
    let source = machine.write(
        "shim.c",
        "int kpack_roctx_abi(void) { return ABI; }
         int kpack_roctx_push(const char *text) { return 0; }
         int kpack_roctx_pop(void) { return 0; }",
    );
    let ship = |folder: &str, name: &str, abi: u32| {
        let path = machine.write(&format!("prefix/{folder}/kpack/{name}"), "");
        tool("cc")
            .args(["-shared", &format!("-DABI={abi}"), "-o"])
            .args([&path, &source])
            .succeeds();
        path
    };
    ship("lib", &format!("kpack_roctx-abi1_{ARCH}-{OS}_src000000000000.so"), 1);
    assert_eq!(Roctx::find(&machine.options()).tier(), Tier::Fallback);

    ship("lib", &name, 2);
    ship("libx32", &name, 1);
    let first_good = ship("lib64", &name, 1);
    let roctx = Roctx::find(&machine.options());
    assert_eq!((roctx.tier(), roctx.library()), (Tier::Prebuilt, Some(&*first_good)));
    assert_mentions(&trail(&roctx), &["ABI version is 2, not 1"]);
}

#[test]
fn with_nothing_installed_each_miss_has_a_hint_and_find_changes_nothing() {
    let machine = Machine::new();
    let mut options = machine.options();
    options.rebuild = true;
    let roctx = Roctx::find(&options);
    assert_eq!((roctx.tier(), roctx.library(), roctx.stats()), (Tier::Fallback, None, None));
    assert!(!roctx.tier().is_native());
    let (last, misses) = roctx.trail().entries().split_last().unwrap();
    assert_mentions(&last.message, &["fallback", "in-process recorder"]);
    assert_eq!(misses.len(), 4, "{misses:?}");
    assert!(misses.iter().all(|it| it.level == Level::Log && it.hint.is_some()), "{misses:?}");
    assert_mentions(
        &trail(&roctx),
        &["rocm/lib", "ROCM_PATH", "libroctx64", "ROCM_KPACK_ROCTX=build"],
    );
    assert!(machine.take_cmake_calls().is_empty() && !machine.path("cache").exists());
    assert_eq!(Roctx::find(&options).trail().entries(), roctx.trail().entries());
}

#[test]
fn range_text_is_the_whole_stack() {
    let (machine, roctx) = native();
    let (outer, first) = (roctx.scope("50%/a"), line!());
    let second = line!() + 2;
    for backend in ["hip", ""] {
        drop(roctx.scope_with_backend("b\0", backend));
    }
    drop(outer);
    let both = format!("push 1 50%25%2Fa/b%00:#1@roctx.rs:{first}");
    let expected = [
        &format!("push 0 50%25%2Fa:#1@roctx.rs:{first}"),
        &format!("{both}/#1@roctx.rs:{second}|hip"),
        "pop 1",
        &format!("{both}/#2@roctx.rs:{second}"),
        "pop 1",
        "pop 0",
    ];
    assert_eq!(machine.take_roctx_calls(), expected);
    assert_eq!(counts(&roctx), [3, 3, 3, 3, 0]);
}

#[test]
fn each_thread_has_its_own_stack() {
    let (machine, roctx) = native();
    let main = roctx.scope("main");
    thread::scope(|threads| {
        threads.spawn(|| drop(roctx.scope("worker")));
    });
    drop(main);
    let expected = ["push 0 main", "push 0 worker", "pop 0", "pop 0"];
    assert_eq!(markers(&machine.take_roctx_calls()), expected);
    assert_eq!(counts(&roctx), [2, 2, 2, 2, 0]);
}

#[test]
fn failed_push_is_rolled_back() {
    let (machine, roctx) = native();
    let refused = roctx.scope("refuse");
    drop(roctx.scope("next"));
    drop(refused);
    assert_eq!(markers(&machine.take_roctx_calls()), ["push -1 refuse", "push 0 next", "pop 0"]);
    assert_eq!(counts(&roctx), [1, 1, 1, 1, 1]);
}

#[test]
fn guard_that_outlives_the_scope_around_it_only_counts_an_error() {
    let (machine, roctx) = native();
    let (outer, inner) = (roctx.scope("outer"), roctx.scope("inner"));
    drop(outer);
    let _later = roctx.scope("later");
    drop(inner);
    let expected = ["push 0 outer", "push 1 outer/inner", "pop 1", "pop 0", "push 0 later"];
    assert_eq!(markers(&machine.take_roctx_calls()), expected);
    assert_eq!(counts(&roctx), [3, 2, 3, 2, 1]);
}

#[test]
fn fallback_records_a_bounded_number_of_texts() {
    let roctx = Roctx::fallback();
    (0..5000).for_each(|step| drop(roctx.scope(&step.to_string())));
    let recorded = roctx.take_recorded();
    assert_eq!(recorded.len(), 4096);
    assert!(recorded[4095].starts_with("4095:#4096@roctx.rs:"), "{}", recorded[4095]);
    assert!(roctx.take_recorded().is_empty());
}

#[test]
fn fallback_callbacks_can_be_replaced_and_stay_paired() {
    let (roctx, calls) = (Roctx::fallback(), Arc::new(Mutex::new(Vec::new())));
    let listen = |name: &'static str| {
        let (pushes, pops) = (calls.clone(), calls.clone());
        roctx.set_callbacks(
            move |text| pushes.lock().unwrap().push(format!("{name} push {text}")),
            move || pops.lock().unwrap().push(format!("{name} pop")),
        );
    };
    listen("old");
    let outer = roctx.scope("a");
    roctx.set_callbacks(|_| panic!("on purpose"), || unreachable!());
    assert!(catch_unwind(AssertUnwindSafe(|| roctx.scope("lost"))).is_err());
    listen("new");
    drop(roctx.scope("b"));
    drop(outer);
    assert_eq!(
        markers(&calls.lock().unwrap()),
        ["old push a", "new push a/b", "new pop", "old pop"]
    );
    assert!(roctx.take_recorded().is_empty());
}

#[test]
fn loads_emit_ranges_only_while_installed() {
    // Installing is for the whole process, so the loads of other tests would emit ranges too.
    if !in_own_process() {
        return;
    }
    let (machine, roctx) = native();
    let archive = Archive::open(asset("archives/test_zstd.kpack")).unwrap();
    let read = || drop(archive.fetch("lib/libhip.so#0", "gfx1100").unwrap());
    read();
    assert!(!roctx.is_installed() && machine.take_roctx_calls().is_empty());

    roctx.install();
    roctx.install();
    Roctx::fallback().uninstall();
    assert!(roctx.is_installed());
    let start = roctx.scope("start");
    read();
    roctx.uninstall();
    read();
    drop(start);

    assert!(!roctx.is_installed());
    let calls = machine.take_roctx_calls();
    assert_eq!(calls.len(), 6, "{calls:?}");
    assert_mentions(&calls[1], &["push 1 start/kpack read %2F", "/#1@kpack.loader:0|kpack"]);
    assert_mentions(&calls[3], &["push 1 start/kpack decode %2F"]);
    assert_eq!(counts(&roctx), [3, 3, 1, 1, 0]);
}
