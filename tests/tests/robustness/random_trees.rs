//! Random commands on random trees: inputs never change, and a load never gives another build's code.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use kpack_host::Result;
use kpack_host::ops::{self, PruneOptions, Reach, RelinkOptions, Selection, SplitOptions};
use kpack_tests::cli::load;
use kpack_tests::elf::structure::find_section;
use kpack_tests::files::{Files, files, put};
use kpack_tests::libfat::{build_of_libfat, object_of_build};
use kpack_tests::product::scratch;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

/// Few names, so that paths often meet, nest and lead through links.
const PLACES: [&str; 8] = [".", "a", "b", "a/a", "a/b", "b/a", "link", "link/a"];
const GPUS: [&str; 2] = ["gfx900", "gfx1100"];
const BUILDS: [u8; 2] = [1, 2];

#[derive(Clone, Debug)]
enum Step {
    Slim {
        input: &'static str,
        output: &'static str,
        keep: &'static str,
        pack: bool,
    },
    Join {
        input: &'static str,
        output: &'static str,
    },
    Split {
        input: &'static str,
        output: &'static str,
        only: Option<&'static str>,
    },
    /// As a careless package manager does.
    CopyArchives {
        from: &'static str,
        to: &'static str,
    },
    Prune {
        tree: &'static str,
        keep: &'static str,
    },
    Extract {
        input: &'static str,
        output: &'static str,
    },
    Relink {
        tree: &'static str,
    },
}

fn step() -> impl Strategy<Value = Step> {
    let inputs = || select(&PLACES[..]);
    let outputs = || prop_oneof![select(&["x", "y", "x/a"][..]), inputs()];
    let installs = || select(&["x", "y"][..]);
    prop_oneof![
        5 => (inputs(), outputs(), proptest::option::of(select(&GPUS[..]))).prop_map(|(input, output, only)| Step::Split { input, output, only }),
        2 => (outputs(), outputs(), select(&GPUS[..]), any::<bool>()).prop_map(|(input, output, keep, pack)| Step::Slim { input, output, keep, pack }),
        2 => (installs(), outputs()).prop_map(|(input, output)| Step::Join { input, output }),
        2 => (installs(), installs()).prop_map(|(from, to)| Step::CopyArchives { from, to }),
        1 => (outputs(), select(&GPUS[..])).prop_map(|(tree, keep)| Step::Prune { tree, keep }),
        1 => (outputs(), outputs()).prop_map(|(input, output)| Step::Extract { input, output }),
        1 => installs().prop_map(|tree| Step::Relink { tree }),
    ]
}

fn run(step: &Step, root: &Path) -> Result<()> {
    match *step {
        Step::Slim { input, output, keep, pack } => {
            let mut options = ops::SlimOptions::default();
            options.output = Some(root.join(output));
            options.pack = pack;
            ops::slim(&root.join(input), &Selection::parse(&[keep], Reach::Loadable)?, &options)
                .map(drop)
        }
        Step::Join { input, output } => {
            ops::join(&root.join(input), &root.join(output), &Default::default()).map(drop)
        }
        Step::Split { input, output, only } => {
            let mut options = SplitOptions::default();
            options.group = Some("k".into());
            options.targets = Selection::parse(only.as_slice(), Reach::Loadable)?;
            ops::split(&root.join(input), &root.join(output), &options).map(drop)
        }
        Step::CopyArchives { from, to } => {
            let from = root.join(from).join(".kpack");
            let archives = if from.is_dir() { files(&from) } else { Files::new() };
            archives
                .into_iter()
                .for_each(|(name, bytes)| put(root.join(to).join(".kpack").join(name), bytes));
            Ok(())
        }
        Step::Prune { tree, keep } => ops::prune(
            &root.join(tree),
            &Selection::parse(&[keep], Reach::Loadable)?,
            &PruneOptions::default(),
        )
        .map(drop),
        Step::Extract { input, output } => {
            ops::extract(&root.join(input), &root.join(output), &Default::default()).map(drop)
        }
        Step::Relink { tree } => {
            let mut options = RelinkOptions::default();
            options.search_paths =
                vec![".kpack".into(), "../x/.kpack".into(), "../y/.kpack".into()];
            ops::relink(&[root.join(tree).join("libk.so")], &options).map(drop)
        }
    }
}

/// A build whose number can be read from its host half, which a split keeps.
fn labelled(build: u8) -> Vec<u8> {
    let mut bytes = build_of_libfat(build);
    let comment = kpack_tests::elf::structure::section(&bytes, ".comment");
    bytes[comment.start] = build;
    bytes
}

/// Loads from every split binary, and counts the loads that work and that fail.
fn check_loads(
    root: &Path,
    originals: &Files,
    own_code: &BTreeMap<(u8, &str), Vec<u8>>,
    counts: &mut [usize; 2],
) {
    let now = files(root);
    for (path, bytes) in originals {
        assert!(now.get(path) == Some(bytes), "{} changed", path.display());
    }
    for (path, bytes) in now.iter().filter(|(path, bytes)| {
        path.ends_with("libk.so") && find_section(bytes, ".hip_fatbin").is_some()
    }) {
        let build = bytes[kpack_tests::elf::structure::section(bytes, ".comment").start];
        let holds =
            |build: u8, gpu| memchr::memmem::find(bytes, &own_code[&(build, gpu)]).is_some();
        assert!(GPUS.iter().any(|gpu| holds(build, gpu)), "{} lost its code", path.display());
        assert!(
            GPUS.iter().all(|gpu| !holds(BUILDS[0] + BUILDS[1] - build, gpu)),
            "{} holds other code",
            path.display()
        );
    }
    let is_split = |bytes: &[u8]| {
        bytes.starts_with(b"\x7fELF") && bytes.windows(15).any(|name| name == b".rocm_kpack_ref")
    };
    for (path, bytes) in
        now.iter().filter(|(path, bytes)| path.ends_with("libk.so") && is_split(bytes))
    {
        let build = bytes[kpack_tests::elf::structure::section(bytes, ".comment").start];
        for gpu in GPUS {
            let loaded = load(&root.join(path), 0, gpu).ok();
            assert!(
                loaded.as_ref().is_none_or(|code| *code == own_code[&(build, gpu)]),
                "{} got other code",
                path.display()
            );
            counts[usize::from(loaded.is_none())] += 1;
        }
    }
}

#[test]
fn inputs_stay_and_loads_give_their_own_code_or_an_error() {
    let libraries = BTreeMap::from(BUILDS.map(|build| (build, labelled(build))));
    let own_code = BTreeMap::from_iter(
        BUILDS
            .into_iter()
            .flat_map(|build| GPUS.map(|gpu| ((build, gpu), object_of_build(build, 0, gpu)))),
    );
    let folders = || select(&PLACES[1..6]);
    let tree = proptest::collection::btree_map(folders(), select(&BUILDS[..]), 2..5);
    let case = (tree, folders(), proptest::collection::vec(step(), 4..10));
    let counts = std::cell::RefCell::new([0; 2]);
    let config = Config { cases: 50, failure_persistence: None, ..Config::default() };
    let mut runner =
        TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let result = runner.run(&case, |(tree, linked, steps)| {
        let dir = scratch();
        let root = dir.path();
        for (folder, build) in tree {
            put(root.join(folder).join("libk.so"), &libraries[&build]);
            put(root.join(folder).join("notes"), folder);
        }
        fs::create_dir_all(root.join(linked)).unwrap();
        symlink(PathBuf::from(linked), root.join("link")).unwrap();
        let originals = files(root);
        for step in steps {
            // A refusal is fine. What counts is the state that any outcome leaves.
            let _ = run(&step, root);
            check_loads(root, &originals, &own_code, &mut counts.borrow_mut());
        }
        Ok(())
    });
    result.unwrap();
    let [worked, failed] = counts.into_inner();
    assert!(worked > 100 && failed > 20, "{worked} loads worked, and {failed} failed");
}
