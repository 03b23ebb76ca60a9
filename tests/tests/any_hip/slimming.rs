//! Slimmed, packed and joined binaries dispatch what their originals do.

use std::fs;

use kpack_tests::driver::{Gpu, Machine};
use kpack_tests::product::build_dir;
use kpack_tests::real_hip::Hip;
use kpack_tests::run::{Run, assert_mentions};

use crate::case::{Case, GFX900, GFX1030, LAUNCH_BOTH, LIBRARY};
use crate::objects::{FIRST, RUN, SECOND};

on_each_runtime!(libraries, programs, a_static_library, a_gpu_after_another_kind);

/// Each way to make `tree` of `fat` or its split twin.
fn ways(hip: Hip) -> Vec<&'static str> {
    let mut ways = vec![
        "slim fat --keep gfx900",
        "slim fat --keep gfx900 --pack",
        "slim fat --keep gfx900 --pack --compression dense",
        "join split",
        "join split --target gfx900",
    ];
    if hip.major() >= 6 {
        ways.extend(["slim fat --keep gfx900 --compress", "join split --compress"]);
    }
    ways
}

#[track_caller]
fn compare_each_way(mut case: Case, binary: &str, line: &str) {
    let fat = case.run("fat", line);
    fat.assert_launched(&["first", "second"]);
    for way in ways(case.hip) {
        println!("{way}");
        case.variables.clear();
        if case.hip == Hip::V6_4 && way.ends_with("--compress") {
            // With comgr's cache on, Debian's 6.4 aborts on a library with compressed bundles.
            case.variables.push(("AMD_COMGR_CACHE", "0"));
        }
        case.kpack(&format!("{way} -o tree")).succeeds();
        assert!(
            fs::read(case.path("tree").join(binary)).unwrap()
                != fs::read(case.path("fat").join(binary)).unwrap()
        );
        assert_eq!(
            case.tool(&format!("llvm-readelf -d tree/{binary}")).contains("libkpack_hip"),
            way.contains("--pack")
        );
        case.run("tree", line).assert_same_as(&fat);
        case.tool(&format!("strip tree/{binary}"));
        case.run("tree", line).assert_same_as(&fat);
        fs::remove_dir_all(case.path("tree")).unwrap();
    }
}

fn libraries(hip: Hip) {
    compare_each_way(Case::standard(hip), LIBRARY, LAUNCH_BOTH);
}

fn programs(hip: Hip) {
    for flags in [["-pie", "-fuse-ld=bfd"], ["-no-pie", "-fuse-ld=lld"]] {
        let case = Case::new(hip);
        case.link("fat/app", &[&RUN, &FIRST, &SECOND], &[flags[0], flags[1], "-rdynamic"]);
        case.split("fat", "split");
        compare_each_way(case, "app", "app launch_first launch_second");
    }
}

fn a_static_library(hip: Hip) {
    let case = Case::standard(hip);
    case.tool("llvm-ar rcs libk.a 0.o 1.o");
    let before = case.path("libk.a").metadata().unwrap().len();
    case.kpack("slim libk.a --keep gfx900 --yes").succeeds();
    assert!(case.path("libk.a").metadata().unwrap().len() < before);
    let fat = case.run("fat", LAUNCH_BOTH);
    for linker in ["-fuse-ld=bfd", "-fuse-ld=lld"] {
        // The linker takes the members through the library's index.
        let library = case.path("libk.a");
        case.link(
            "tree/lib/libk.so",
            &[],
            &["-shared", linker, "-ulaunch_first", "-ulaunch_second", library.to_str().unwrap()],
        );
        case.run("tree", LAUNCH_BOTH).assert_same_as(&fat);
    }
}

/// HIP gives up on a fat binary that has no code for the machine's first GPU.
fn a_gpu_after_another_kind(hip: Hip) {
    let mut case = Case::standard(hip);
    case.gpus = vec![GFX1030, GFX900];
    let machine = Machine::new(&[GFX1030, GFX900].map(Gpu::discrete));
    let slim_a_copy = |case: &Case, flags: &str| {
        case.tool("rm -rf tree");
        case.tool("cp -a fat tree");
        let mut slim = machine.command(build_dir().join("kpack"));
        slim.arg("slim").arg(case.path("tree")).arg("--yes").args(flags.split(' '));
        slim
    };
    let on_the_second = "../run open=lib/libk.so use_gpu=1 launch_first";
    let refusal = slim_a_copy(&case, "--target gfx900").fails_with(1);
    assert_mentions(&refusal, &["--target gfx900,gfx1030", "ROCR_VISIBLE_DEVICES", "--pack"]);
    case.run("tree", on_the_second).assert_launched(&["first"]);

    for cure in ["--target gfx900,gfx1030", "--target gfx900 --pack"] {
        slim_a_copy(&case, cure).succeeds();
        case.run("tree", on_the_second).assert_launched(&["first"]);
    }
    slim_a_copy(&case, "--target gfx900").env("ROCR_VISIBLE_DEVICES", "1").succeeds();
    case.variables.push(("ROCR_VISIBLE_DEVICES", "1"));
    case.run("tree", LAUNCH_BOTH).assert_launched(&["first", "second"]);
}
