//! `kpack doctor`, with no GPU and on the stand-in driver.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use kpack_tests::catalog::HSA_RUNTIME;
use kpack_tests::driver::{Gpu, Machine, RUNTIME};
use kpack_tests::files::{names, put};
use kpack_tests::product::{build_dir, kpack, root, scratch};
use kpack_tests::require;
use kpack_tests::run::{Run, assert_mentions};
use kpack_tests::tools::record_skip;
use serde_json::{Value, json};

fn on(machine: &Machine) -> Command {
    machine.command(build_dir().join("kpack"))
}

/// The JSON report, after checking that each miss has a hint and that the text says the same.
fn doctor(kpack: &mut Command) -> Value {
    let text = kpack.arg("doctor").succeeds();
    let report: Value = serde_json::from_str(&kpack.arg("--json").succeeds()).unwrap();
    for section in ["driver", "hsa", "roctx", "variables"] {
        let trail = report[section]["trail"].as_array().unwrap();
        assert!(!trail.is_empty(), "{section}");
        for finding in trail {
            assert!(finding["status"] != "miss" || finding["hint"].is_string(), "{finding}");
            let words = ["message", "hint"].map(|field| finding[field].as_str().unwrap_or(""));
            assert_mentions(&text, &Vec::from_iter(words.into_iter().flat_map(str::lines)));
        }
    }
    report
}

/// A section's messages that have this status, a line each.
fn said(section: &Value, status: &str) -> String {
    let findings = section["trail"].as_array().unwrap().iter().filter(|it| it["status"] == status);
    findings.map(|it| format!("{}\n", it["message"].as_str().unwrap())).collect()
}

fn targets(section: &Value) -> Value {
    section["gpus"].as_array().unwrap().iter().map(|gpu| gpu["target"].clone()).collect()
}

#[test]
fn with_no_gpu_each_miss_is_explained() {
    if Path::new("/dev/kfd").exists() {
        return record_skip(env!("CARGO_CRATE_NAME"), "a machine without /dev/kfd");
    }
    let report = doctor(&mut kpack());
    assert_mentions(&said(&report["driver"], "miss"), &["no AMD GPU driver", "topology"]);
    assert_eq!([&report["driver"]["usable"], &report["hsa"]["started"]], [false, false]);
    assert_eq!([targets(&report["driver"]), targets(&report["hsa"])], [json!([]), json!([])]);
}

#[test]
fn the_topology_and_the_runtime_agree_on_the_gpus() {
    require!(HSA_RUNTIME);
    let machine = Machine::new(&[Gpu::discrete(90010).with_sramecc(), Gpu::discrete(100300)]);
    let report = doctor(&mut on(&machine));
    assert_eq!(targets(&report["driver"]), json!(["gfx90a", "gfx1030"]));
    assert_eq!(report["driver"]["gpus"][1]["generic"], "gfx10-3-generic");
    assert_eq!(targets(&report["hsa"]), json!(["gfx90a:sramecc+:xnack-", "gfx1030"]));
    assert_eq!(said(&report["driver"], "miss") + &said(&report["hsa"], "miss"), "");

    let report = doctor(on(&machine).env("ROCR_VISIBLE_DEVICES", "1"));
    assert_eq!(targets(&report["hsa"]), json!(["gfx1030"]));
    assert_mentions(&said(&report["variables"], "note"), &["ROCR_VISIBLE_DEVICES=1"]);

    let report = doctor(&mut on(&Machine::new(&[])));
    assert_mentions(&said(&report["driver"], "miss"), &["no GPU"]);
    assert_mentions(&said(&report["hsa"], "miss"), &["no GPU"]);
}

#[test]
fn odd_gpus_are_listed_with_or_without_a_runtime() {
    let machine = Machine::new(&[Gpu::discrete(990000), Gpu::discrete(0)]);
    let report = doctor(&mut on(&machine));
    assert_eq!(targets(&report["driver"]), json!(["gfx9900", null]));
    assert_mentions(&said(&report["driver"], "miss"), &["does not know", "gfx_target_version"]);

    put(machine.topology().join("nodes/1/gpu_id"), "many");
    assert_mentions(&said(&doctor(&mut on(&machine))["driver"], "miss"), &["nodes/1/gpu_id"]);
}

#[test]
fn a_runtime_that_aborts_is_reported() {
    let rocm = scratch();
    let bindings = fs::read_to_string(root().join("host/hsa/src/bindings.rs")).unwrap();
    let names = bindings.split("pub hsa_").skip(1).filter_map(|it| it.split(':').next());
    let define = |name| format!("void hsa_{name}(void) {{ assert(!\"a known GPU\"); }}\n");
    let source = format!("#include <assert.h>\n{}", String::from_iter(names.map(define)));
    library(&rocm.path().join("lib/libhsa-runtime64.so.1"), &source);
    let report = doctor(kpack().env("ROCM_PATH", rocm.path()));
    assert_eq!(report["hsa"]["started"], false);
    assert_mentions(&said(&report["hsa"], "miss"), &["SIGABRT", "hsa_init", "a known GPU"]);
}

/// Builds a library that has only these functions.
fn library(path: &Path, source: &str) {
    put(path.with_extension("c"), source);
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "-o"]).arg(path).arg(path.with_extension("c")).succeeds();
}

#[test]
fn the_runtime_of_rocm_path_comes_first_unless_it_is_broken() {
    require!(HSA_RUNTIME);
    let rocm = scratch();
    let own = rocm.path().canonicalize().unwrap().join("lib/libhsa-runtime64.so.1");
    library(&own, "int hsa_init(void) { return 0; }");
    let report = doctor(kpack().env("ROCM_PATH", rocm.path()));
    assert_mentions(&said(&report["hsa"], "note"), &["undefined symbol", "linker's path: opened"]);

    let system = report["hsa"]["library"].as_str().unwrap();
    fs::copy(system, &own).unwrap();
    let report = doctor(kpack().env("ROCM_PATH", rocm.path()));
    assert_eq!(report["hsa"]["library"], own.to_str().unwrap());

    // One that the process already has comes before even that.
    let loaded = env::var(RUNTIME).ok().filter(|it| !it.is_empty()).unwrap_or(system.into());
    let report = doctor(kpack().env("ROCM_PATH", rocm.path()).env("LD_PRELOAD", loaded));
    assert_ne!(report["hsa"]["library"], own.to_str().unwrap());
    assert_mentions(&said(&report["hsa"], "note"), &["already in this process"]);
}

#[test]
fn roctx_is_found_and_never_built() {
    let (rocm, cache) = (scratch(), scratch());
    let examine = || {
        let mut kpack = kpack();
        kpack.env("ROCM_PATH", rocm.path()).env("XDG_CACHE_HOME", cache.path());
        doctor(kpack.env("ROCM_KPACK_ROCTX", "build").env("ROCM_KPACK_REBUILD_ROCTX", "1"))
    };
    let report = examine();
    assert_eq!(report["roctx"]["tier"], "fallback");
    assert_mentions(&said(&report["roctx"], "note"), &[rocm.path().to_str().unwrap()]);
    assert_eq!(names(cache.path()), [""; 0]);

    let installed = rocm.path().join("lib/librocprofiler-sdk-roctx.so.1");
    let source = "int roctxRangePushA(const char *text) { return 0; }
        int roctxRangePop(void) { return 0; }";
    library(&installed, source);
    let report = examine();
    assert_eq!(report["roctx"]["tier"], "prebuilt");
    assert_mentions(&said(&report["roctx"], "ok"), &[installed.to_str().unwrap()]);
}

#[test]
fn variables_are_judged() {
    let dir = scratch();
    let places = format!("{0}/a_@GFXARCH@.kpack:{0}/gone/@GFXARCH@", dir.path().display());
    let report = doctor(kpack().envs([
        ("ROCM_KPACK_PATH", &*places),
        ("ROCM_KPACK_PATH_PREFIX", "/"),
        ("ROCM_KPACK_DISABLE", "yes"),
        ("ROCM_KPACK_DEBUG", "0"),
        ("ROCM_KPACK_DEBGU", "1"),
    ]));
    let (variables, misses) = (&report["variables"], said(&report["variables"], "miss"));
    assert_eq!(variables["set"]["ROCM_KPACK_PATH"], places);
    assert_mentions(&misses, &["gone does not exist", "PREFIX=/: ignored", "refused", "DEBGU"]);
    assert_eq!(misses.lines().count(), 4, "{misses}");
    assert_mentions(&said(variables, "ok"), &["ROCM_KPACK_DEBUG=0: off"]);
}
