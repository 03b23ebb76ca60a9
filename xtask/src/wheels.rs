//! The two wheels: kpack's own, for manylinux2014, and the one that stands in for AMD's package.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use kpack_tests::catalog::{MATURIN, WHEEL_TOOLS, ZIG};
use kpack_tests::product::root;
use kpack_tests::tools::tool;

use crate::shell::{files_in, run};
use crate::{install, notices};

/// The files that were written.
pub struct Wheels {
    pub kpack: PathBuf,
    pub compat: PathBuf,
}

/// Builds both into `output`, in a Cargo profile and target folder.
pub fn build(output: &Path, profile: &str, build_dir: &Path) -> Result<Wheels> {
    install::ensure_present(&[MATURIN, WHEEL_TOOLS, ZIG])?;
    let scratch = tempfile::tempdir()?;
    let folder = |name: &str| scratch.path().join(name);
    // Zig links against glibc 2.17, and the build of the shim inherits that.
    let mut maturin = tool("maturin");
    maturin.args([
        "build",
        "--locked",
        "--zig",
        "--compatibility=manylinux2014",
        "--profile",
        profile,
    ]);
    run(maturin
        .arg("--target-dir")
        .arg(build_dir)
        .arg("--out")
        .arg(folder("built"))
        .current_dir(root()))?;
    run(python("wheel")
        .arg("unpack")
        .arg(only_file(&folder("built"))?)
        .arg("-d")
        .arg(folder("tree")))?;
    let tree = only_file(&folder("tree"))?;
    add_notices(&tree)?;
    fs::create_dir(folder("kpack"))?;
    run(python("wheel").arg("pack").arg(tree).arg("-d").arg(folder("kpack")))?;

    let mut pip = python("pip");
    pip.args(["wheel", "--quiet", "--disable-pip-version-check", "--no-deps", "--wheel-dir"]);
    run(pip.arg(folder("compat")).arg(root().join("host/python/compat")))?;

    fs::create_dir_all(output)?;
    let deliver = |name: &str| {
        let wheel = only_file(&folder(name))?;
        let delivered = output.join(wheel.file_name().unwrap_or_default());
        fs::copy(wheel, &delivered)?;
        anyhow::Ok(delivered)
    };
    Ok(Wheels { kpack: deliver("kpack")?, compat: deliver("compat")? })
}

fn python(module: &str) -> std::process::Command {
    let mut python = tool("python3");
    python.args(["-m", module]);
    python
}

fn only_file(folder: &Path) -> Result<PathBuf> {
    files_in(folder)?.pop().with_context(|| format!("{} is empty", folder.display()))
}

/// `pyproject.toml` cannot list this file, which `pip install .` does not have.
fn add_notices(tree: &Path) -> Result<()> {
    let info = tree.join(format!("kpack-{}.dist-info", env!("CARGO_PKG_VERSION")));
    fs::write(
        info.join("licenses/THIRD-PARTY"),
        notices::third_party(&["kpack-python"], "host-tuple")?,
    )?;
    let own = "License-File: LICENSE\n";
    let metadata = fs::read_to_string(info.join("METADATA"))?;
    Ok(fs::write(
        info.join("METADATA"),
        metadata.replacen(own, &format!("{own}License-File: THIRD-PARTY\n"), 1),
    )?)
}
