//! The licences of the crates that are linked into the binaries, which ask to travel with them.

use std::collections::BTreeSet;
use std::fmt::Write as _;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use kpack_tests::product::cargo;
use serde_json::Value;

use crate::shell;

/// Those of the crates that `packages` link. `target` is a triple, or `host-tuple`.
pub fn third_party(packages: &[&str], target: &str) -> Result<String> {
    let mut tree = cargo();
    // The command brings in the shim's crates too, through `kpack-shim`.
    tree.args(["tree", "--locked"]).args(packages.iter().map(|name| format!("--package={name}")));
    tree.arg("--edges=normal,no-proc-macro");
    let linked = shell::read(tree.args(["--prefix=none", "--no-dedupe", "--target", target]))?;
    let linked: BTreeSet<_> = linked.lines().collect();

    let mut metadata = cargo();
    metadata.args(["metadata", "--locked", "--format-version=1", "--filter-platform", target]);
    let metadata: Value = serde_json::from_str(&shell::read(&mut metadata)?)?;
    let mut notices = String::new();
    for package in metadata["packages"].as_array().context("Cargo lists no packages")? {
        let field = |name: &str| package[name].as_str().unwrap_or_default();
        let name = format!("{} v{}", field("name"), field("version"));
        if !linked.contains(&*name) {
            continue;
        }
        writeln!(notices, "==== {name}: {}\n", field("license"))?;
        for file in shell::files_in(&Path::new(field("manifest_path")).with_file_name(""))? {
            let name = file.file_name().unwrap_or_default().to_string_lossy().to_uppercase();
            if file.is_file()
                && ["LICEN", "COPYING", "NOTICE"].iter().any(|start| name.starts_with(start))
            {
                writeln!(notices, "{}", String::from_utf8_lossy(&fs::read(file)?))?;
            }
        }
    }
    Ok(notices)
}
