//! `kpack.torch`, with real PyTorch.

use std::process::Command;

use kpack_tests::catalog::{CMAKE, CXX, PYTORCH};
use kpack_tests::product::root;
use kpack_tests::python_package::{Packages, torch_cache};
use kpack_tests::require;
use kpack_tests::roctx::{CURRENT, Machine};
use kpack_tests::run::{Run, assert_mentions};

#[test]
fn both_tiers_label_operators() {
    require!(PYTORCH, CMAKE, CXX);
    let packages = Packages::stage();
    let mut pytest = Command::new(PYTORCH.path());
    packages.offer_to(&mut pytest).args(["-q", "-p", "no:cacheprovider"]);
    assert_mentions(&pytest.arg(root().join("host/python/tests/pytorch")).succeeds(), &[" passed"]);
}

#[test]
fn ranges_reach_roctx_and_are_balanced() {
    require!(PYTORCH, CMAKE, CXX);
    let machine = Machine::new();
    machine.install_library("rocm/lib", CURRENT);
    let script = "import kpack, torch
for native in True, False:
    print(kpack.torch.install(native=native).tier)
    with kpack.roctx.scope('step'):
        torch.ones(2, requires_grad=True).sum().backward()
    kpack.torch.uninstall()
stats = kpack.roctx.stats()
print(kpack.roctx.find().tier, stats['user_scope_pops'], stats['callback_errors'])";
    let mut python = Command::new(PYTORCH.dir().join("bin/python"));
    python.env("ROCM_PATH", machine.path("rocm")).env("XDG_CACHE_HOME", torch_cache());
    let printed = Packages::stage().offer_to(&mut python).args(["-c", script]).succeeds();
    assert_eq!(printed, "jit\nfallback\nprebuilt 2 0\n");
    let calls = machine.take_roctx_calls();
    let count = |start: &str| calls.iter().filter(|call| call.starts_with(start)).count();
    assert_eq!((count("push "), count("pop 0"), count("pop -1")), (count("pop "), 2, 0));
    assert_mentions(
        &calls.join("\n"),
        &["push 1 step/aten::sum:#", "push 1 step/torch.Tensor.sum:#"],
    );
}
