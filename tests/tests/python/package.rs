//! `kpack` and `rocm_kpack`, in the oldest and the newest Python.

use std::process::Command;

use kpack_tests::catalog::{ELF_TOOLS, HSA_RUNTIME, NEWEST_PYTHON, OLDEST_PYTHON, PYTHON_LINTERS};
use kpack_tests::driver::{Gpu, Machine};
use kpack_tests::product::{asset, root};
use kpack_tests::python_package::Packages;
use kpack_tests::require;
use kpack_tests::run::{Run, assert_mentions};
use kpack_tests::tools::{Tool, tool};

fn passes_its_tests(python: &Tool) {
    let packages = Packages::stage();
    let mut pytest = Command::new(python.path());
    packages.offer_to(&mut pytest).args(["-q", "-p", "no:cacheprovider", "-W", "error"]);
    assert_mentions(&pytest.arg(root().join("host/python/tests/package")).succeeds(), &[" passed"]);
}

#[test]
fn in_the_oldest_python() {
    require!(OLDEST_PYTHON, ELF_TOOLS);
    passes_its_tests(&OLDEST_PYTHON);
}

#[test]
fn in_the_newest_python() {
    require!(NEWEST_PYTHON, ELF_TOOLS);
    passes_its_tests(&NEWEST_PYTHON);
}

#[test]
fn the_stubs_describe_the_module() {
    require!(PYTHON_LINTERS);
    Packages::stage().offer_to(&mut tool("stubtest")).arg("kpack._native").succeeds();
}

#[test]
fn doctor_and_load_start_the_hsa_runtime() {
    require!(PYTHON_LINTERS, HSA_RUNTIME);
    let script = "import kpack, sys
report = kpack.load(sys.argv[1], key='libfat.so#0')
print(kpack.doctor().hsa['started'], report.ok, [len(it.kernels) > 0 for it in report.gpus[0].objects])";
    let machine = Machine::new(&[Gpu::discrete(90000)]);
    let mut python = machine.command(tool("python3").get_program());
    let printed = Packages::stage()
        .offer_to(&mut python)
        .args(["-c", script])
        .arg(asset("hip/libfat.so"))
        .succeeds();
    assert_eq!(printed, "True True [True]\n");
}
