//! The JIT tier, with real CMake and a stand-in roctx package.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown, symlink};

use kpack_host::roctx::{Options, Roctx, Tier};
use kpack_tests::catalog::{CMAKE, CXX};
use kpack_tests::files::chmod;
use kpack_tests::require;
use kpack_tests::roctx::{CURRENT, Machine, STATIC, shim_sources, trail};
use kpack_tests::run::{Run, assert_mentions};
use kpack_tests::tools::{record_skip, tool};

fn forced(machine: &Machine) -> Options {
    let mut options = machine.options();
    options.rebuild = true;
    options
}

/// A machine with a shim in its cache.
fn built() -> Machine {
    let machine = Machine::new();
    machine.install_package(STATIC);
    let roctx = Roctx::find_or_build(&machine.options());
    assert_eq!(roctx.tier(), Tier::Jit, "{}", trail(&roctx));
    machine.take_cmake_calls();
    machine
}

/// Expects the fallback after that many runs of CMake, and gives the trail.
#[track_caller]
fn misses(machine: &Machine, options: &Options, runs: usize) -> String {
    let roctx = Roctx::find_or_build(options);
    assert_eq!(roctx.tier(), Tier::Fallback, "{}", trail(&roctx));
    assert_eq!(machine.take_cmake_calls().len(), runs, "{}", trail(&roctx));
    assert!(!trail(&roctx).to_lowercase().contains("ninja"), "{}", trail(&roctx));
    trail(&roctx)
}

fn marker(machine: &Machine) -> String {
    fs::read_to_string(machine.cached("build-failed")).unwrap()
}

#[test]
fn builds_once_and_then_hits_the_cache() {
    require!(CMAKE, CXX);
    let machine = Machine::new();
    machine.install_package(STATIC);
    let (options, shim) = (machine.options(), machine.cached("so"));
    let roctx = Roctx::find_or_build(&options);
    assert_eq!((roctx.tier(), roctx.library()), (Tier::Jit, Some(&*shim)), "{}", trail(&roctx));
    machine.assert_reached_by(&roctx);
    let calls = machine.take_cmake_calls();
    assert_eq!(calls.len(), 2);
    assert_mentions(&calls[0], &[&format!("-DKPACK_ROCTX_TAG={}", options.tag())]);
    assert!(calls[1].starts_with("--build "), "{calls:?}");
    assert!(shim.is_file() && !machine.build_folder().exists());

    for search in [Roctx::find, Roctx::find_or_build] {
        let again = search(&options);
        assert_eq!(again.tier(), Tier::Jit);
        machine.assert_reached_by(&again);
    }
    assert!(machine.take_cmake_calls().is_empty());
}

#[test]
fn marker_stops_further_builds_until_a_rebuild_is_forced() {
    require!(CMAKE, CXX);
    let machine = Machine::new();
    let options = machine.options();
    assert!(!machine.cached("build-failed").exists());
    let advice = ["(configure)", "no usable roctx", "ROCM_PATH", "ROCM_KPACK_REBUILD_ROCTX=1"];
    assert_mentions(&misses(&machine, &options, 1), &advice);
    assert_mentions(
        &marker(&machine),
        &["jit", "configure", "CMake Error", "rocprofiler-sdk-roctx"],
    );
    assert!(machine.build_folder().join("CMakeCache.txt").exists());

    machine.install_package(STATIC);
    assert_mentions(&misses(&machine, &options, 0), &advice);
    assert_mentions(&trail(&Roctx::find(&options)), &advice);

    let roctx = Roctx::find_or_build(&forced(&machine));
    assert_eq!((roctx.tier(), machine.take_cmake_calls().len()), (Tier::Jit, 2));
    machine.assert_reached_by(&roctx);
    assert!(!machine.cached("build-failed").exists() && !machine.build_folder().exists());
}

#[test]
fn forced_rebuild_uses_neither_the_prebuilt_nor_the_cached_library() {
    require!(CMAKE, CXX);
    let machine = built();
    assert_eq!(Roctx::find(&machine.options()).tier(), Tier::Jit);
    machine.install_library("rocm/lib", CURRENT);

    // The new shim reports to another machine, which tells it from the two that are loaded.
    let other = Machine::new();
    other.install_package(STATIC);
    let mut options = forced(&machine);
    options.cmake_arguments = other.options().cmake_arguments;
    let old = fs::read(machine.cached("so")).unwrap();
    let roctx = Roctx::find_or_build(&options);
    assert_eq!((roctx.tier(), machine.take_cmake_calls().len()), (Tier::Jit, 2));
    other.assert_reached_by(&roctx);
    let new = fs::read(machine.cached("so")).unwrap();
    assert_ne!(new, old);

    machine.write("detour", "exit 1");
    misses(&machine, &options, 1);
    assert_eq!(fs::read(machine.cached("so")).unwrap(), new);
}

#[test]
fn cached_file_that_does_not_load_is_rebuilt() {
    require!(CMAKE, CXX);
    let machine = built();
    let (shim, whole) = (machine.cached("so"), fs::read(machine.cached("so")).unwrap());
    fs::remove_file(&shim).unwrap();
    fs::write(&shim, &whole[..2000]).unwrap();
    chmod(&shim, 0o755);
    assert_mentions(
        &trail(&Roctx::find(&machine.options())),
        &["[warning]", "cut short", "fallback"],
    );
    assert_eq!(fs::read(&shim).unwrap().len(), 2000);

    let roctx = Roctx::find_or_build(&machine.options());
    assert_eq!((roctx.tier(), machine.take_cmake_calls().len()), (Tier::Jit, 2));
    machine.assert_reached_by(&roctx);
}

#[test]
fn legacy_roctx_builds_too() {
    require!(CMAKE, CXX);
    let machine = Machine::new();
    machine.install_library("spack/lib", "libroctx64.a");
    machine.install_header("roctracer");
    machine.assert_reached_by(&Roctx::find_or_build(&machine.options()));
}

#[test]
fn packager_build_works_out_the_same_tag_and_is_found_as_prebuilt() {
    require!(CMAKE, CXX);
    let machine = Machine::new();
    machine.install_package(STATIC);
    let (options, build) = (machine.options(), machine.path("build"));
    let mut configure = tool("cmake");
    configure.arg("-S").arg(shim_sources()).arg("-B").arg(&build);
    configure.args(&options.cmake_arguments).succeeds();
    tool("cmake").arg("--build").arg(&build).succeeds();
    tool("cmake")
        .arg("--install")
        .arg(&build)
        .arg("--prefix")
        .arg(machine.path("prefix"))
        .succeeds();

    let roctx = Roctx::find(&options);
    let shim = machine.path(&format!("prefix/lib/kpack/kpack_roctx-{}.so", options.tag()));
    assert_eq!((roctx.tier(), roctx.library()), (Tier::Prebuilt, Some(&*shim)));
    machine.assert_reached_by(&roctx);
    let build_file = fs::read_to_string(shim_sources().join("CMakeLists.txt")).unwrap();
    assert!(!build_file.contains("OUTPUT_NAME"));
}

#[test]
fn compile_error_is_kept_in_the_marker() {
    require!(CMAKE, CXX);
    let machine = Machine::new();
    machine.install_package(STATIC);
    fs::remove_dir_all(machine.path("spack/include/rocprofiler-sdk-roctx")).unwrap();
    assert_mentions(&misses(&machine, &machine.options(), 2), &["(build)", "no usable roctx"]);
    assert_mentions(&marker(&machine), &["jit", "kind: build", "rocprofiler-sdk-roctx/roctx.h"]);
    assert!(machine.build_folder().exists());
}

#[test]
fn missing_compiler_or_build_tool_is_named() {
    require!(CMAKE, CXX);
    for (detour, hint) in [
        ("export CXX=\"$here/absent\"", "g++ or clang"),
        ("set -- \"$@\" -DCMAKE_CXX_COMPILER=absent", "g++ or clang"),
        (
            "set -- \"$@\" -GNinja -DCMAKE_FIND_ROOT_PATH=\"$here\" -DCMAKE_FIND_ROOT_PATH_MODE_PROGRAM=ONLY",
            "install make",
        ),
    ] {
        let machine = Machine::new();
        machine.write("detour", detour);
        assert_mentions(&misses(&machine, &machine.options(), 1), &[hint]);
    }
}

#[test]
fn success_without_a_usable_shim_is_a_failure() {
    let machine = Machine::new();
    machine.write("detour", "exit 0");
    misses(&machine, &machine.options(), 2);
    assert_mentions(&marker(&machine), &["jit", "missing"]);

    let artifact = machine.build_folder().join(machine.cached("so").file_name().unwrap());
    machine.write("detour", format!("echo junk >{artifact:?}; exit 0"));
    misses(&machine, &forced(&machine), 2);
    assert_mentions(&marker(&machine), &["jit", "does not load"]);
    assert!(!machine.cached("so").exists());
}

#[test]
fn absent_sources_absent_cmake_and_a_killed_build_leave_no_marker() {
    let machine = Machine::new();
    let mut options = machine.options();
    options.sources = Some(machine.path("absent"));
    assert_mentions(&misses(&machine, &options, 0), &["sources are not in"]);
    for cmake in [machine.path("absent"), "kpack-absent-cmake".into(), machine.write("text", "")] {
        options = machine.options();
        options.cmake = cmake;
        assert_mentions(&misses(&machine, &options, 0), &["was not found", "install CMake"]);
    }
    machine.write("detour", "kill -KILL $$");
    assert_mentions(&misses(&machine, &machine.options(), 1), &["was killed"]);
    let mut names = fs::read_dir(machine.cache()).unwrap().map(|it| it.unwrap().path());
    assert!(!names.any(|it| it.extension().is_some_and(|it| it == "build-failed")));
}

#[test]
fn cache_that_another_user_can_write_is_not_used() {
    require!(CMAKE, CXX);
    let machine = built();
    let (options, shim) = (machine.options(), machine.cached("so"));
    let tier = || Roctx::find(&options).tier();
    let (cache, above) = (machine.cache(), machine.path("cache"));
    for (folder, mode) in [(&cache, 0o770), (&cache, 0o707), (&cache, 0o1777), (&above, 0o777)] {
        chmod(folder, mode);
        let fault = format!("{} can be written by another user", folder.display());
        assert_mentions(&misses(&machine, &options, 0), &[&fault, "XDG_CACHE_HOME"]);
        misses(&machine, &forced(&machine), 0);
        assert_eq!(tier(), Tier::Fallback);
        chmod(folder, 0o755);
    }
    chmod(&above, 0o1777);
    assert_eq!(tier(), Tier::Jit);
    chmod(&shim, 0o757);
    assert_eq!(tier(), Tier::Fallback);
    chmod(&shim, 0o755);

    fs::rename(&shim, machine.path("moved")).unwrap();
    symlink(machine.path("moved"), &shim).unwrap();
    assert_eq!(tier(), Tier::Fallback);
    fs::rename(machine.path("moved"), &shim).unwrap();

    let user = shim.metadata().unwrap().uid();
    for path in [&shim, &cache, &above] {
        if chown(path, Some(user + 1), None).is_err() {
            return record_skip(env!("CARGO_CRATE_NAME"), "root");
        }
        assert_mentions(&trail(&Roctx::find(&options)), &["belongs to another user", "fallback"]);
        chown(path, Some(user), None).unwrap();
    }
    assert_eq!(tier(), Tier::Jit);
}
