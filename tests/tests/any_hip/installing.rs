//! A split wheel, from the installer to the kernel's launch.

use std::fs;

use kpack_tests::catalog::{HIP_5, HIP_6, LLVM, UV, WHEEL_TOOLS, ZIP};
use kpack_tests::files::{names, put};
use kpack_tests::real_hip::Hip;
use kpack_tests::require;
use kpack_tests::run::Run;

use crate::case::Case;
use crate::objects::{FIRST, SECOND};

const WHEEL: &str = "pkg-1-py3-none-linux_x86_64.whl";
const INIT: &str = "import ctypes\nlib = ctypes.CDLL(__path__[0] + '/libk.so')\n";
const LAUNCH: &str =
    "import pkg\nprint(pkg.lib.launch_first(0))\nprint(pkg.lib.launch_second(0))\n";

/// Installs as the manual says, while an index offers the fat wheel of the same version.
fn assert_installs_and_launches(hip: Hip, install: &str) {
    let case = Case::new(hip);
    case.link("fat/pkg/libk.so", &[&FIRST, &SECOND], &["-shared"]);
    put(case.path("fat/pkg/__init__.py"), INIT);
    let info = |name: &str, text: &str| put(case.path("fat/pkg-1.dist-info").join(name), text);
    info("METADATA", "Metadata-Version: 2.1\nName: pkg\nVersion: 1\n");
    info("WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-linux_x86_64\n");
    info("RECORD", "");
    put(case.path("index/pkg/index.html"), format!("<a href=\"{WHEEL}\">{WHEEL}</a>"));
    case.tool(&format!("env -C fat zip -qr ../index/pkg/{WHEEL} ."));
    case.kpack(&format!("wheel split index/pkg/{WHEEL} -o dist --any-hip --no-rocm-bootstrap"))
        .succeeds();

    case.tool("python3 -m venv --without-pip env");
    let index = format!("--index-url file://{}", case.path("index").display());
    case.tool(&format!("{install} {index} --find-links dist dist/{WHEEL}[device-gfx900]"));
    let lib = case.path("env/lib");
    let package = lib.join(&names(&lib)[0]).join("site-packages/pkg");
    assert_eq!(names(&package.join(".kpack")), ["libkpack_hip.so", "pkg_gfx900.kpack"]);
    let [fat, installed] = [case.path("fat/pkg"), package].map(|it| it.join("libk.so"));
    assert!(fs::read(installed).unwrap() != fs::read(fat).unwrap());

    // Python imports from the script's folder first, so the twin gets the fat package.
    put(case.path("fat/launch.py"), LAUNCH);
    put(case.path("split/launch.py"), LAUNCH);
    case.compare("../env/bin/python launch.py").assert_launched(&["first", "second"]);
}

#[test]
fn pip_installs_for_one_gpu() {
    require!(LLVM, HIP_5, ZIP, WHEEL_TOOLS);
    let pip = "python3 -m pip --python env/bin/python install --isolated --no-cache-dir";
    assert_installs_and_launches(Hip::V5, &format!("{pip} --disable-pip-version-check"));
}

#[test]
fn uv_installs_for_one_gpu() {
    require!(LLVM, HIP_6, ZIP, UV);
    assert_installs_and_launches(Hip::V6, "uv pip install -p env --no-config --no-cache --offline");
}
