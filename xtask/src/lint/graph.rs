//! `cargo xtask lint --graph`: the borders between crates and between files.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, ensure};
use kpack_tests::product::root;

use super::modules::{self, Module};
use super::{crates, cycles};

/// The only folder that prints.
const COMMAND: &str = "host/src/cli";
/// These may call `stderr()`: the log of `ROCM_KPACK_DEBUG`, and the shim's explanations.
const DIAGNOSTICS: [&str; 2] = ["host/base/src/debug_log.rs", "ffi/hip/src/report.rs"];
const PRINTERS: [&str; 7] =
    ["print!", "println!", "eprint!", "eprintln!", "dbg!", "stdout", "stderr"];

pub fn check() -> Result<()> {
    let packages = crates::read()?;
    let mut violations = crates::violations(&packages);
    for package in &packages {
        for target in &package.targets {
            let is_product = package.is_published && target.is_library_or_program;
            violations.extend(check_files(root(), &target.root_file, is_product)?);
        }
    }
    ensure!(violations.is_empty(), "the structure is broken:\n{}", violations.join("\n"));
    Ok(())
}

/// Checks the files of the crate that starts at `root_file`, in the checkout at `root`.
fn check_files(root: &Path, root_file: &Path, is_product: bool) -> Result<Vec<String>> {
    let modules = modules::read(root_file)?;
    let mut violations = Vec::new();
    for module in &modules {
        let file = module.file.strip_prefix(root)?;
        if module.allows_dead_code {
            violations.push(format!("{} allows dead code in a whole module", file.display()));
        }
        if is_product {
            for printer in forbidden_printers(module, file) {
                violations
                    .push(format!("{} uses {printer}: only {COMMAND} prints", file.display()));
            }
        }
    }
    if is_product {
        violations.extend(cycles::violations(&modules, root));
    }
    Ok(violations)
}

fn forbidden_printers<'a>(module: &'a Module, file: &Path) -> BTreeSet<&'a str> {
    if file.starts_with(COMMAND) {
        return BTreeSet::new();
    }
    let names = module.mentions.iter().filter_map(|path| path.last()).map(String::as_str);
    let mut printers: BTreeSet<_> = names.filter(|name| PRINTERS.contains(name)).collect();
    if DIAGNOSTICS.iter().any(|allowed| file == Path::new(allowed)) {
        printers.remove("stderr");
    }
    printers
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// The violations in a crate of these files. The first is its root.
    fn check(files: &[(&str, &str)]) -> Vec<String> {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        check_files(root.path(), &root.path().join(files[0].0), true).unwrap()
    }

    /// The violations when `b` uses `a`, and `a` holds this code.
    fn check_with_a(code: &str) -> Vec<String> {
        check(&[
            ("lib.rs", "mod a; mod b; pub use a::A; pub use b::{B as Renamed, *};"),
            ("a.rs", &format!("pub struct A; {code}")),
            ("b/mod.rs", "use crate::A; pub struct B; pub fn make() {}"),
        ])
    }

    #[test]
    fn a_cycle_is_reported_with_its_edges() {
        let expected = "2 files form an import cycle:\n  \
            a.rs uses b/mod.rs (crate::b::B)\n  b/mod.rs uses a.rs (crate::A)";
        assert_eq!(check_with_a("use crate::b::B;"), [expected]);
    }

    #[test]
    fn every_way_of_naming_an_item_is_an_edge() {
        for code in [
            "use super::Renamed;",
            "use crate::make;",
            "use crate::b::{self}; fn f() { b::make() }",
            "use crate::b::*; fn f() { make() }",
            "fn f(_: Vec<crate::Renamed>) {}",
            "fn f() { super::b::B::new(); }",
            "fn f() { assert!(vec![crate::b::make()].is_empty()); }",
            "fn f() { use crate::b::B; }",
            "mod inner { use super::super::b::B; }",
            "pub use crate::b::B; fn f(_: B) {}",
        ] {
            assert_eq!(check_with_a(code).len(), 1, "{code}");
        }
    }

    #[test]
    fn re_exports_tests_and_other_crates_are_no_edges() {
        for code in [
            "pub use crate::b::B;",
            "pub(crate) use crate::b::make; fn f(make: u8) -> u8 { make }",
            "#[cfg(test)] mod tests { use crate::b::B; }",
            "use other::b::B;",
            "/// See [`crate::b::B`].\nfn f() {}",
        ] {
            assert!(check_with_a(code).is_empty(), "{code}");
        }
    }

    #[test]
    fn a_cycle_may_pass_through_a_parent() {
        let found = check(&[
            ("lib.rs", "mod a; mod b; pub struct Top(a::A);"),
            ("a.rs", "pub struct A(crate::b::B);"),
            ("b.rs", "pub struct B(Box<super::Top>);"),
        ]);
        assert!(found[0].starts_with("3 files"), "{found:?}");
    }

    #[test]
    fn only_the_command_prints() {
        for code in [
            "fn f() { println!(); }",
            "fn f() { std::eprintln!(); }",
            "fn f() { writeln!(std::io::stdout()); }",
            "use std::io::stderr as out;",
        ] {
            assert!(check(&[("host/src/lib.rs", code)])[0].contains("prints"), "{code}");
            assert!(check(&[("host/src/cli/mod.rs", code)]).is_empty(), "{code}");
        }
        assert!(check(&[("lib.rs", "fn f(stderr: A) { child.stdout(stderr); }")]).is_empty());
        assert!(check(&[(DIAGNOSTICS[0], "fn f() { std::io::stderr(); }")]).is_empty());
        assert_eq!(check(&[(DIAGNOSTICS[0], "fn f() { std::io::stdout(); }")]).len(), 1);
    }

    #[test]
    fn dead_code_is_allowed_only_item_by_item() {
        for code in [
            "#![allow(non_snake_case, dead_code)]",
            "#![cfg_attr(windows, allow(unused))]",
            "#[allow(dead_code)] mod a {}",
        ] {
            assert!(check(&[("lib.rs", code)])[0].contains("dead code"), "{code}");
        }
        assert!(check(&[("lib.rs", "#[expect(dead_code)] fn f() {}")]).is_empty());
    }
}
