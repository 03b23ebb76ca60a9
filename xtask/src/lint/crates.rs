//! Which crate may use which.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result};
use kpack_tests::product::cargo;
use serde_json::Value;

use crate::shell;

/// Each crate that ships, and the crates of ours that it may use.
///
/// It may also use what those may use, except through `kpack-shim`, which holds only the bytes of
/// `kpack-hip` and links none of it.
const MAY_USE: &[(&str, &[&str])] = &[
    ("kpack-core", &[]),
    ("kpack-base", &["kpack-core"]),
    ("kpack-roctx", &["kpack-base"]),
    ("kpack-binary", &["kpack-base"]),
    ("kpack-trace", &["kpack-base"]),
    ("kpack-load", &["kpack-roctx"]),
    ("kpack-install", &["kpack-load", "kpack-binary"]),
    ("kpack-pack", &["kpack-install", SHIM]),
    ("kpack-dist", &["kpack-pack"]),
    ("kpack-hsa", &["kpack-load", "kpack-binary"]),
    ("kpack-host", &["kpack-dist", "kpack-hsa", "kpack-trace"]),
    ("kpack-python", &["kpack-host"]),
    ("kpack-ffi", &["kpack-load"]),
    ("kpack-core-ffi", &["kpack-core"]),
    ("kpack-hip", &["kpack-load"]),
    (SHIM, &["kpack-hip"]),
];
const SHIM: &str = "kpack-shim";

/// The start of an outside crate's name, and the only crates of ours that may use it.
/// Neither C library may use `kpack-trace`, so this also keeps SQLite out of them.
const ONLY_USERS: &[(&str, &[&str])] = &[
    ("rusqlite", &["kpack-trace"]),
    ("libsqlite3", &["kpack-trace"]),
    ("clap", &["kpack-install", "kpack-pack", "kpack-dist", "kpack-host", "kpack-python"]),
    ("clap_", &["kpack-host"]),
];

/// A member of the workspace.
pub struct Package {
    pub name: String,
    /// Whether it is part of the product, unlike the tests and this program.
    pub is_published: bool,
    /// Normal and build dependencies, for every platform and feature.
    dependencies: Vec<String>,
    pub targets: Vec<BuildTarget>,
}

/// A library, a program, a test or a build script.
pub struct BuildTarget {
    pub root_file: PathBuf,
    pub is_library_or_program: bool,
}

/// The members of the workspace.
pub fn read() -> Result<Vec<Package>> {
    parse(&shell::read(cargo().args(["metadata", "--no-deps", "--format-version=1"]))?)
}

/// The names of the crates that make up the product.
pub fn published_crates() -> Result<Vec<String>> {
    let published = read()?.into_iter().filter(|package| package.is_published);
    Ok(published.map(|package| package.name).collect())
}

fn parse(metadata: &str) -> Result<Vec<Package>> {
    let metadata: Value = serde_json::from_str(metadata)?;
    let packages = metadata["packages"].as_array().context("Cargo lists no packages")?;
    Ok(packages.iter().map(parse_package).collect())
}

fn parse_package(package: &Value) -> Package {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let list = |field: &str| package[field].as_array().into_iter().flatten();
    let dependencies = list("dependencies").filter(|dependency| dependency["kind"] != "dev");
    let targets = list("targets").map(|target| BuildTarget {
        root_file: text(&target["src_path"]).into(),
        is_library_or_program: !matches!(
            target["kind"][0].as_str(),
            Some("custom-build" | "test" | "bench" | "example")
        ),
    });
    Package {
        name: text(&package["name"]),
        is_published: package["publish"].as_array().is_none_or(|registries| !registries.is_empty()),
        dependencies: dependencies.map(|dependency| text(&dependency["name"])).collect(),
        targets: targets.collect(),
    }
}

/// The crates of ours that `name` may use, if it is listed.
fn allowed_for(name: &str) -> Option<BTreeSet<&'static str>> {
    let (_, direct) = MAY_USE.iter().find(|(listed, _)| *listed == name)?;
    let mut allowed = BTreeSet::from_iter(direct.iter().copied());
    if name != SHIM {
        for &dependency in direct.iter().filter(|&&dependency| dependency != SHIM) {
            let inherited = allowed_for(dependency)?;
            allowed.extend(inherited.into_iter().filter(|&inherited| inherited != SHIM));
        }
    }
    Some(allowed)
}

/// A line for each dependency that crosses a border.
pub fn violations(packages: &[Package]) -> Vec<String> {
    let mut violations = Vec::new();
    for Package { name, dependencies, .. } in packages.iter().filter(|member| member.is_published) {
        let Some(allowed) = allowed_for(name) else {
            violations.push(format!("{name} is not listed in MAY_USE, in {}", file!()));
            continue;
        };
        for dependency in dependencies {
            let is_ours = packages.iter().any(|member| member.name == *dependency);
            if is_ours && !allowed.contains(dependency.as_str()) {
                violations.push(format!("{name} may not use {dependency}"));
            }
            for (prefix, users) in ONLY_USERS {
                if dependency.starts_with(prefix) && !users.contains(&name.as_str()) {
                    let users = users.join(", ");
                    violations.push(format!("{name} may not use {dependency}: only {users} may"));
                }
            }
        }
    }
    violations
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The violations in a workspace whose only dependency is this one.
    fn check(user: &str, dependency: &str, kind: Option<&str>) -> Vec<String> {
        let mut packages: Vec<_> = MAY_USE.iter().map(|(name, _)| json!({"name": name})).collect();
        packages.push(json!({"name": user, "dependencies": [{"name": dependency, "kind": kind}]}));
        violations(&parse(&json!({"packages": packages}).to_string()).unwrap())
    }

    #[test]
    fn a_crate_may_use_the_layers_below_it() {
        assert!(check("kpack-ffi", "kpack-core", None).is_empty());
        assert!(check("kpack-pack", "kpack-shim", None).is_empty());
        assert!(check("kpack-trace", "rusqlite", None).is_empty());
        assert!(check("kpack-base", "kpack-host", Some("dev")).is_empty());
    }

    #[test]
    fn normal_and_build_dependencies_may_not_cross_a_border() {
        for (user, dependency) in [
            ("kpack-base", "kpack-load"),
            ("kpack-ffi", "kpack-trace"),
            ("kpack-pack", "kpack-hip"),
            ("kpack-hsa", "kpack-shim"),
            ("kpack-shim", "kpack-load"),
            ("kpack-load", "rusqlite"),
            ("kpack-load", "clap"),
            ("kpack-pack", "clap_complete"),
        ] {
            for kind in [None, Some("build")] {
                let found = check(user, dependency, kind);
                assert_eq!(found.len(), 1, "{user} uses {dependency}");
                assert!(found[0].starts_with(&format!("{user} may not use {dependency}")));
            }
        }
    }

    #[test]
    fn a_new_crate_must_be_listed() {
        assert!(check("kpack-new", "libc", None)[0].contains("not listed"));
    }
}
