//! Split wheels, judged by pip, uv, twine, variantlib, `wheel` and `packaging`.

use std::path::{Path, PathBuf};

use kpack_tests::catalog::{CUPY, JAX, TWINE, UV, VARIANTLIB, WHEEL_TOOLS};
use kpack_tests::files::names;
use kpack_tests::product::{kpack, scratch};
use kpack_tests::require;
use kpack_tests::run::{Run, assert_mentions};
use kpack_tests::tools::{Tool, tool};
use kpack_tests::wheel::{Case, HOST, members, split};

/// Validates the metadata and file name of each wheel in a folder, and that together they satisfy
/// each other's requirements.
const JUDGE: &str = r#"
import pathlib, sys, zipfile
from packaging.metadata import Metadata
from packaging.utils import canonicalize_name, parse_wheel_filename
found, required = {}, []
for path in pathlib.Path(sys.argv[1]).glob("*.whl"):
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
    tool("twine").arg("check").args(names(out)).current_dir(out).succeeds();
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
    let platform = input.to_str().unwrap().rsplit('-').next().unwrap();
    assert!(names(&out).iter().all(|name| name.ends_with(&format!("-{platform}"))));

    let mut pip = tool("python3");
    pip.args(["-m", "pip", "install", "--no-index", "--no-deps", "--no-compile", "--isolated"]);
    pip.args(["--disable-pip-version-check", "--python-version", python, "--target"]).arg(&site);
    // Older pips hold `Requires-Python` against their own interpreter, whatever is asked for.
    pip.arg("--ignore-requires-python");
    for platform in ["manylinux2014", "manylinux_2_27"] {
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
    require!(WHEEL_TOOLS, TWINE);
    let case = Case::new(&members());
    case.split().args(["--device-requires-dist", "libs-@GFXARCH@ == 7"]).succeeds();
    assert_python_accepts(&case.out);
}

#[test]
fn twine_variantlib_and_uv_read_the_variant_wheel() {
    require!(TWINE, VARIANTLIB, UV);
    let case = Case::new(&members());
    case.split().args(["--generate-variant-wheel", "--no-rocm-bootstrap"]).succeeds();
    let variant = case.out.join(HOST.replace(".whl", "-variant.whl"));
    tool("twine").arg("check").arg(&variant).succeeds();
    let analysis = tool("variantlib").args(["analyze-wheel", "-i"]).arg(&variant).succeeds();
    assert_mentions(&analysis, &["amd :: gfx_arch :: gfx1100"]);

    tool("variantlib").args(["generate-index-json", "-d"]).arg(&case.out).succeeds();
    let mut uv = tool("uv");
    uv.args(["pip", "install", "-v", "--no-config", "--no-cache", "--offline", "--no-index"]);
    uv.args(["--preview-features", "wheel-variants", "--python-version", "3.12", "--target"]);
    uv.arg(case.folder.path().join("site")).arg("--find-links").arg(&case.out);
    // uv has no provider for AMD, so it reads the variant and then takes the plain host wheel.
    let log = uv.arg("my-pkg[device-gfx900]").notes();
    assert_mentions(&log, &["provider `rocm_bootstrap.variant_provider", "+ amd-dev-gfx900"]);
}

#[test]
fn cupy_installs_for_one_gpu() {
    require!(WHEEL_TOOLS, TWINE, CUPY);
    assert_installs(&CUPY, "cupy", "3.11", 3);
}

#[test]
fn jax_installs_for_one_gpu() {
    require!(WHEEL_TOOLS, TWINE, JAX);
    assert_installs(&JAX, "jax_rocm7_plugin", "3.12", 4);
}
