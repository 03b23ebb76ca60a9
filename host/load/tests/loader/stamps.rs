//! Which archives a stamped binary takes for its own.

use std::fs;

use kpack_base::ErrorKind;
use kpack_load::{Loader, LoaderOptions};

use crate::install::{Install, archive, marker_of, stamp_of};

#[test]
fn another_builds_archive_is_passed_over() {
    let install = Install::new();
    let marker = marker_of("a", &[("gfx1100", "own"), ("gfx11-generic", "own generic")]);
    let other = install.add("a", "gfx1100", "other");
    let error = install.load(&marker, &["gfx1100"]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::KernelNotFound);
    let line = format!("{}: its a for gfx1100 is from another build", other.display());
    assert!(error.to_string().contains(&line), "{error}");

    let own = install.add("a", "gfx11-generic", "own generic");
    let targets = ["gfx1100", "gfx11-generic"];
    for _cold_then_warm in 0..2 {
        assert_eq!(install.load(&marker, &targets).unwrap(), "own generic");
    }
    let resolution = install.loader.resolve(&marker, &install.path("lib.so"), &targets).unwrap();
    assert!(resolution.steps.iter().map(|step| &step.path).eq([&own]));
    assert_eq!(resolution.other_builds, [other]);
}

#[test]
fn files_without_stamps_load() {
    let install = Install::new();
    install.add("a", "gfx900", "stamped");
    assert_eq!(install.load(&marker_of("a", &[]), &["gfx900"]).unwrap(), "stamped");
    install.write("gfx906.kpack", &archive("a", "gfx906", "plain", None));
    assert_eq!(install.load(&marker_of("a", &[("gfx906", "own")]), &["gfx906"]).unwrap(), "plain");
}

#[test]
fn only_the_path_variable_overrides_a_stamp() {
    let mut install = Install::new();
    let marker = marker_of("a", &[("gfx900", "own")]);
    install.add("a", "gfx900", "own");
    let other = install.write("x.kpack", &archive("a", "gfx900", "other", Some(stamp_of("other"))));
    let mut options = LoaderOptions::default();
    options.path_prefix = vec![other.clone()];
    install.loader = Loader::new(options.clone());
    assert_eq!(install.load(&marker, &["gfx900"]).unwrap(), "own");
    options.path = vec![other];
    install.loader = Loader::new(options);
    assert_eq!(install.load(&marker, &["gfx900"]).unwrap(), "other");
}

#[test]
fn another_shards_target_loads() {
    let install = Install::new();
    install.add("a", "gfx906", "shard");
    assert_eq!(install.load(&marker_of("a", &[("gfx900", "own")]), &["gfx906"]).unwrap(), "shard");
}

#[cfg(unix)]
#[test]
fn a_leftover_variant_gives_way_to_the_listed_one() {
    let install = Install::new();
    let marker = marker_of("a", &[("gfx90a", "own")]);
    let leftover = install.add("a", "gfx90a:xnack-", "leftover");
    let error = install.load(&marker, &["gfx90a:xnack-"]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::KernelNotFound);
    assert!(error.to_string().contains("built for another variant of gfx90a"), "{error}");
    install.add("a", "gfx90a", "own");
    assert_eq!(install.load(&marker, &["gfx90a:xnack-"]).unwrap(), "own");

    let other_builds = |marker| {
        let resolution = install.loader.resolve(marker, &install.path("b"), &["gfx90a:xnack-"]);
        resolution.unwrap().other_builds
    };
    let neighbour = marker_of("b", &[("gfx90a", "b")]);
    assert_eq!(other_builds(&marker), [leftover]);
    assert!(other_builds(&neighbour).is_empty());

    // This GPU cannot load the listed variant, so the other one may be a shard's.
    let sharded = marker_of("a", &[("gfx90a:xnack+", "own")]);
    assert_eq!(install.load(&sharded, &["gfx90a:xnack-"]).unwrap(), "leftover");
}

#[test]
fn a_gpu_that_the_binary_was_not_built_for_is_skipped() {
    let install = Install::new();
    let marker = marker_of("a", &[("gfx900", "own"), ("gfx1100", "own")]);
    let kind = |marker, gpu| install.load(marker, &[gpu]).unwrap_err().kind();
    assert_eq!(kind(&marker, "gfx906"), ErrorKind::ArchiveNotFound);
    install.add("b", "gfx906", "neighbour");
    install.add("b", "gfx900", "neighbour");
    let error = install.load(&marker, &["gfx906"]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TargetNotFound);
    assert!(error.to_string().contains("built for: gfx1100, gfx900"), "{error}");
    assert_eq!(kind(&marker, "gfx900"), ErrorKind::KernelNotFound);
    assert_eq!(kind(&marker_of("a", &[]), "gfx906"), ErrorKind::KernelNotFound);
}

#[test]
fn a_cached_plan_notices_a_replaced_archive() {
    let install = Install::new();
    let old = marker_of("a", &[("gfx900", "old")]);
    let new = marker_of("a", &[("gfx900", "newer")]);
    install.add("a", "gfx900", "old");
    assert_eq!(install.load(&old, &["gfx900"]).unwrap(), "old");

    // The second binary makes the loader read the new file, which the first one's plan names too.
    let path = install.add("a", "gfx900", "newer");
    assert_eq!(install.load(&new, &["gfx900"]).unwrap(), "newer");
    assert_eq!(install.load(&old, &["gfx900"]).unwrap_err().kind(), ErrorKind::KernelNotFound);

    // Overwritten in place, the open file changes under its table of contents.
    fs::write(path, archive("a", "gfx900", "old", Some(stamp_of("old")))).unwrap();
    assert_eq!(install.load(&new, &["gfx900"]).unwrap_err().kind(), ErrorKind::KernelNotFound);
    assert_eq!(install.load(&old, &["gfx900"]).unwrap(), "old");
}
