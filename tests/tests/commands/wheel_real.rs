//! Split wheels, judged by pip, `wheel` and `packaging`.

use std::path::{Path, PathBuf};

use kpack_tests::catalog::{CUPY, JAX, WHEEL_TOOLS};
use kpack_tests::files::names;
use kpack_tests::product::{kpack, scratch};
use kpack_tests::require;
use kpack_tests::run::{Run, assert_mentions};
use kpack_tests::tools::{Tool, tool};
use kpack_tests::wheel::{Case, members, split};

/// Validates the metadata and file name of each wheel in a folder, and that together they satisfy
/// each other's requirements.
const JUDGE: &str = r#"
import pathlib, sys, zipfile
from packaging.metadata import Metadata
from packaging.utils import canonicalize_name, parse_wheel_filename
found, required = {}, []
for path in pathlib.Path(sys.argv[1]).iterdir():
    name, version, _, _ = parse_wheel_filename(path.name)
    text = zipfile.ZipFile(path).read("-".join(path.name.split("-")[:2]) + ".dist-info/METADATA")
    metadata = Metadata.from_email(text)
    assert (canonicalize_name(metadata.name), metadata.version) == (name, version), path
    found[name] = version
    required += metadata.requires_dist
met = {canonicalize_name(it.name) for it in required
       if canonicalize_name(it.name) in found and found[canonicalize_name(it.name)] in it.specifier}
assert met == set(found), (met, found)
"#;

fn assert_python_accepts(out: &Path) {
    tool("python3").args(["-c", JUDGE]).arg(out).succeeds();
    for wheel in names(out) {
        let (mut unpack, tree) = (tool("python3"), scratch());
        unpack.args(["-m", "wheel", "unpack", "-d"]).arg(tree.path());
        unpack.arg(out.join(wheel)).succeeds();
    }
}

fn wheel_in(folder: &Path, is_wanted: impl Fn(&str) -> bool) -> PathBuf {
    folder.join(names(folder).iter().find(|name| is_wanted(name)).unwrap())
}

fn assert_installs(package: &Tool, root: &str, python: &str, binaries: usize) {
    let (input, folder) = (wheel_in(&package.dir(), |name| name.ends_with(".whl")), scratch());
    let (out, site) = (folder.path().join("out"), folder.path().join("site"));
    split(&input, &out, root).succeeds();
    assert_python_accepts(&out);

    let mut pip = tool("python3");
    pip.args(["-m", "pip", "install", "--no-index", "--no-deps", "--no-compile", "--isolated"]);
    pip.args(["--disable-pip-version-check", "--python-version", python, "--target"]).arg(&site);
    // Older pips hold `Requires-Python` against their own interpreter, whatever is asked for.
    pip.arg("--ignore-requires-python");
    for platform in ["linux", "manylinux2014", "manylinux_2_27"] {
        pip.arg(format!("--platform={platform}_x86_64"));
    }
    pip.arg(out.join(input.file_name().unwrap()));
    pip.arg(wheel_in(&out, |name| name.starts_with("amd_dev_gfx1100-"))).succeeds();

    let check = |target, status| {
        let output = kpack().args(["check", "--target", target]).arg(&site).exits_with(status);
        String::from_utf8(output.stdout).unwrap()
    };
    assert_eq!(check("gfx1100", 0).matches("loads on gfx1100").count(), binaries);
    let hint = "the device package for gfx942 is not installed; installed targets: gfx1100";
    assert_mentions(&check("gfx942", 1), &[hint]);
}

#[test]
fn a_small_wheel_is_valid() {
    require!(WHEEL_TOOLS);
    let case = Case::new(&members());
    case.split().args(["--device-requires-dist", "libs-@GFXARCH@ == 7"]).succeeds();
    assert_python_accepts(&case.out);
}

#[test]
fn cupy_installs_for_one_gpu() {
    require!(WHEEL_TOOLS, CUPY);
    assert_installs(&CUPY, "cupy", "3.11", 3);
}

#[test]
fn jax_installs_for_one_gpu() {
    require!(WHEEL_TOOLS, JAX);
    assert_installs(&JAX, "jax_rocm7_plugin", "3.12", 4);
}
