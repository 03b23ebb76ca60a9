//! Import cycles between the files of one crate.
//!
//! A file depends on the files that define the items it names. `mod x;` and `pub use` name nothing
//! in this sense. Method calls are not followed, since that would take types.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::Path;

use anyhow::{Result, ensure};
use kpack_tests::product::root;

use super::modules::{self, Module};
use crate::workspace;

/// For each file, the files that it depends on, each with one path that leads there.
type Graph<'a> = BTreeMap<&'a Path, BTreeMap<&'a Path, String>>;

/// What a name stands for.
#[derive(Clone, Copy)]
enum Meaning {
    Module(usize),
    ItemIn(usize),
}

struct Resolver<'a> {
    modules: &'a [Module],
    /// The lookups under way. `use zstd::zstd` and globs of each other would otherwise never end.
    pending: Vec<(usize, &'a str)>,
}

impl<'a> Resolver<'a> {
    /// All that a path means in a module. A path into another crate means nothing.
    fn resolve(&mut self, from: usize, path: &'a [String]) -> Vec<Meaning> {
        let mut meanings = vec![Meaning::Module(from)];
        for segment in path {
            let mut next = Vec::new();
            let mut is_in_module = false;
            for &meaning in &meanings {
                if let Meaning::Module(module) = meaning {
                    is_in_module = true;
                    next.extend(self.look_up(module, segment.trim_end_matches('!')));
                }
            }
            if !is_in_module {
                // The rest is a variant or an associated item.
                break;
            }
            meanings = next;
        }
        meanings
    }

    fn look_up(&mut self, index: usize, name: &'a str) -> Vec<Meaning> {
        let module = &self.modules[index];
        match name {
            "crate" => return vec![Meaning::Module(0)],
            "self" => return vec![Meaning::Module(index)],
            "super" => return Vec::from_iter(module.parent.map(Meaning::Module)),
            _ => {}
        }
        let mut meanings = Vec::new();
        for (child_index, child) in self.modules.iter().enumerate() {
            if child.parent == Some(index) && child.name == name {
                meanings.push(Meaning::Module(child_index));
            }
        }
        if module.definitions.contains(name) {
            meanings.push(Meaning::ItemIn(index));
        }
        if !self.pending.contains(&(index, name)) {
            self.pending.push((index, name));
            self.add_imported(index, name, &mut meanings);
            self.pending.pop();
        }
        meanings
    }

    fn add_imported(&mut self, index: usize, name: &'a str, meanings: &mut Vec<Meaning>) {
        let imports = &self.modules[index].imports;
        let mut is_named = !meanings.is_empty();
        for import in imports.iter().filter(|import| import.name.as_deref() == Some(name)) {
            is_named = true;
            meanings.extend(self.resolve(index, &import.path));
        }
        if is_named {
            return;
        }
        for glob in imports.iter().filter(|import| import.name.is_none()) {
            for source in self.resolve(index, &glob.path) {
                if let Meaning::Module(source) = source {
                    meanings.extend(self.look_up(source, name));
                }
            }
        }
    }
}

fn graph_of(modules: &[Module]) -> Graph<'_> {
    let mut resolver = Resolver { modules, pending: Vec::new() };
    let mut graph = Graph::new();
    for (index, module) in modules.iter().enumerate() {
        let edges = graph.entry(&module.file).or_default();
        for path in &module.mentions {
            for meaning in resolver.resolve(index, path) {
                if let Meaning::ItemIn(owner) = meaning
                    && modules[owner].file != module.file
                {
                    edges.entry(&modules[owner].file).or_insert_with(|| path.join("::"));
                }
            }
        }
    }
    graph
}

/// The files that one or more edges lead to from `start`.
fn reachable<'a>(graph: &Graph<'a>, start: &'a Path) -> BTreeSet<&'a Path> {
    let mut reached = BTreeSet::new();
    let mut waiting = vec![start];
    while let Some(file) = waiting.pop() {
        for &next in graph[file].keys() {
            if reached.insert(next) {
                waiting.push(next);
            }
        }
    }
    reached
}

/// A paragraph for each group of files that all depend on each other. Paths are shown from `root`.
fn violations(modules: &[Module], root: &Path) -> Vec<String> {
    let graph = graph_of(modules);
    let reach: BTreeMap<_, _> = graph.keys().map(|&file| (file, reachable(&graph, file))).collect();
    let mut groups: BTreeSet<Vec<&Path>> = BTreeSet::new();
    for (file, reached) in reach.iter().filter(|(file, reached)| reached.contains(*file)) {
        groups.insert(reached.iter().copied().filter(|to| reach[to].contains(file)).collect());
    }
    let show = |file: &Path| file.strip_prefix(root).unwrap_or(file).display().to_string();
    let mut violations = Vec::new();
    for group in groups {
        let mut text = format!("{} files form an import cycle:", group.len());
        for from in &group {
            for (to, path) in graph[from].iter().filter(|(to, _)| group.contains(to)) {
                let _ = write!(text, "\n  {} uses {} ({path})", show(from), show(to));
            }
        }
        violations.push(text);
    }
    violations
}

/// Fails if any library or program of the workspace has one.
pub fn check() -> Result<()> {
    let mut found = Vec::new();
    for root_file in workspace::root_files()? {
        found.extend(violations(&modules::read(&root_file)?, root()));
    }
    ensure!(found.is_empty(), "{}", found.join("\n"));
    Ok(())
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
        violations(&modules::read(&root.path().join(files[0].0)).unwrap(), root.path())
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
}
