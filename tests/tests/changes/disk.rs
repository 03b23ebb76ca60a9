//! What a disk may hold after a power cut, worked out from a command's system calls.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use kpack_tests::files::put;

/// The calls that [`Disk::states`] must see.
pub const CALLS: &str = "trace=openat,creat,mkdir,mkdirat,rmdir,rename,renameat,renameat2,unlink,\
    unlinkat,link,linkat,symlink,symlinkat,write,pwrite64,copy_file_range,sendfile,ftruncate,fsync,\
    fdatasync,syncfs,sync";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Node {
    Folder,
    Link(PathBuf),
    File(Vec<u8>),
}

pub type Tree = BTreeMap<PathBuf, Node>;

pub fn read_tree(root: &Path) -> Tree {
    let mut tree = Tree::new();
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let node = match path.read_link() {
                Ok(text) => Node::Link(text),
                Err(_) if path.is_dir() => Node::Folder,
                Err(_) => Node::File(fs::read(&path).unwrap()),
            };
            folders.extend((node == Node::Folder).then(|| path.clone()));
            tree.insert(path.strip_prefix(root).unwrap().to_owned(), node);
        }
    }
    tree
}

pub fn write_tree(tree: &Tree, root: &Path) {
    for (path, node) in tree {
        match node {
            Node::Folder => fs::create_dir_all(root.join(path)).unwrap(),
            Node::Link(text) => symlink(text, root.join(path)).unwrap(),
            Node::File(bytes) => put(root.join(path), bytes),
        }
    }
}

/// A change to one folder: names that get a node, or lose theirs. It happens whole or not at all.
type Step = Vec<(PathBuf, Option<usize>)>;
type Names = BTreeMap<PathBuf, usize>;

/// A file system that writes nothing out until it is told to.
#[derive(Default)]
pub struct Disk {
    nodes: Vec<Node>,
    /// The files whose data is only in memory.
    unflushed: BTreeSet<usize>,
    in_memory: Names,
    on_disk: Names,
    pending: Vec<Step>,
}

fn apply(names: &mut Names, step: &Step) {
    for (path, node) in step {
        match node {
            Some(node) => names.insert(path.clone(), *node),
            None => names.remove(path),
        };
    }
}

impl Disk {
    /// Each tree that a cut may leave, after each call of a log from `strace -f -y`. The command ran
    /// in `root`, and turned `before` into `after`. The second result is the tree that it has made sure of.
    pub fn states(root: &Path, log: &str, before: &Tree, after: &Tree) -> (BTreeSet<Tree>, Tree) {
        let mut disk = Self::default();
        for (path, node) in before {
            disk.in_memory.insert(path.clone(), disk.nodes.len());
            disk.nodes.push(node.clone());
        }
        disk.on_disk = disk.in_memory.clone();
        let mut outlines = BTreeSet::new();
        let mut unfinished = BTreeMap::new();
        for line in log.lines() {
            // A call that another thread's interrupts is printed in two parts.
            let (thread, call) = line.split_once(' ').unwrap();
            if let Some(start) = call.strip_suffix("<unfinished ...>") {
                unfinished.insert(thread, start);
                continue;
            }
            let call = [unfinished.remove(thread).unwrap_or_default(), call].concat();
            if !call.contains(" = -1 ") {
                disk.call(root, call.trim_start());
            }
            // None of what is pending may have reached the disk, or all of it, or only the last step.
            let last = disk.pending.len().saturating_sub(1);
            for steps in [&disk.pending[..0], &disk.pending[..], &disk.pending[last..]] {
                let mut names = disk.on_disk.clone();
                steps.iter().for_each(|step| apply(&mut names, step));
                let lost = BTreeSet::from_iter(names.values().copied())
                    .intersection(&disk.unflushed)
                    .copied()
                    .collect();
                outlines.insert((names, lost));
            }
        }
        // All files but a ledger are written once, so a new one holds what it holds in the end.
        for (path, &node) in &disk.in_memory {
            disk.nodes[node] = after[path].clone();
        }
        let states = outlines.iter().map(|(names, lost)| disk.tree(names, lost)).collect();
        (states, disk.tree(&disk.on_disk, &disk.unflushed))
    }

    fn tree(&self, names: &Names, lost: &BTreeSet<usize>) -> Tree {
        let is_reached =
            |path: &Path| path.ancestors().all(|it| it == "" || names.contains_key(it));
        let node = |at: &usize| {
            if lost.contains(at) { Node::File(Vec::new()) } else { self.nodes[*at].clone() }
        };
        names
            .iter()
            .filter(|(path, _)| is_reached(path))
            .map(|(path, at)| (path.clone(), node(at)))
            .collect()
    }

    fn call(&mut self, root: &Path, line: &str) {
        let Some((name, arguments)) = line.split_once('(') else { return };
        let inside = |path: &str| {
            let path = PathBuf::from_iter(root.join(path).components());
            Some(path.strip_prefix(root).ok()?.to_owned())
        };
        let texts = Vec::from_iter(arguments.split('"').skip(1).step_by(2));
        let descriptors = Vec::from_iter(
            arguments.split('<').skip(1).filter_map(|it| Some(it.split_once('>')?.0)),
        );
        let named = |at: usize| inside(texts[at]);
        let opened = |at: usize| inside(descriptors[at]);
        match name {
            "openat" if arguments.contains("O_CREAT") => {
                self.create(named(0), Node::File(Vec::new()))
            }
            "openat" => assert!(!arguments.contains("O_TRUNC"), "{line}"),
            "mkdir" | "mkdirat" => self.create(named(0), Node::Folder),
            "symlink" | "symlinkat" => self.create(named(1), Node::Link(texts[0].into())),
            "link" | "linkat" | "rename" | "renameat" | "renameat2" => {
                let (Some(from), Some(to)) = (named(0), named(1)) else { return };
                let mut step = vec![(to, Some(self.in_memory[&from]))];
                step.extend(name.starts_with("rename").then_some((from, None)));
                self.change(step);
            }
            "unlinkat" if !arguments.starts_with("AT_FDCWD") => {
                opened(0).into_iter().for_each(|it| self.change(vec![(it.join(texts[0]), None)]))
            }
            "unlink" | "unlinkat" | "rmdir" => {
                named(0).into_iter().for_each(|it| self.change(vec![(it, None)]))
            }
            "write" | "pwrite64" | "ftruncate" | "sendfile" | "copy_file_range" => {
                let file = opened(usize::from(name == "copy_file_range"));
                let Some(&node) = file.and_then(|file| self.in_memory.get(&file)) else { return };
                self.unflushed.insert(node);
                if let Some(ledger) = texts.first().filter(|text| text.starts_with("kpack wrote")) {
                    self.nodes[node] = Node::File(ledger.replace("\\n", "\n").into());
                }
            }
            "fsync" | "fdatasync" => {
                let Some(path) = opened(0) else { return };
                self.unflushed.retain(|node| self.in_memory.get(&path) != Some(node));
                self.flush_steps(|step| step[0].0.parent() == Some(&path));
            }
            "sync" | "syncfs" => {
                self.unflushed.clear();
                self.flush_steps(|_| true);
            }
            _ => panic!("an unknown call: {line}"),
        }
    }

    fn create(&mut self, path: Option<PathBuf>, node: Node) {
        let Some(path) = path else { return };
        self.nodes.push(node);
        self.change(vec![(path, Some(self.nodes.len() - 1))]);
    }

    fn change(&mut self, step: Step) {
        apply(&mut self.in_memory, &step);
        self.pending.push(step);
    }

    fn flush_steps(&mut self, test: impl Fn(&Step) -> bool) {
        for step in self.pending.extract_if(.., |step| test(step)) {
            apply(&mut self.on_disk, &step);
        }
    }
}
