//! Target matching and the search order.

use kpack_core::Error;
use kpack_core::processor::Processor;
use kpack_core::search::{self, Miss};
use kpack_core::target::Target;

fn order(asked: &[&str]) -> Vec<String> {
    let targets = asked.iter().map(|text| Target::parse(text).unwrap());
    search::candidates(targets).map(|target| target.to_string()).collect()
}

#[test]
fn each_target_is_exhausted_before_the_next() {
    assert_eq!(
        order(&["amdgcn-amd-amdhsa--gfx90a:sramecc+:xnack-", "gfx10-3-generic"]),
        ["gfx90a:sramecc+:xnack-", "gfx90a:sramecc+", "gfx90a:xnack-", "gfx90a", "gfx10-3-generic"]
    );
}

#[test]
fn a_target_is_only_its_own_spelling() {
    let target = Target::parse("gfx90a:xnack-").unwrap();
    assert!(target.is("gfx90a:xnack-"));
    for other in ["gfx90a", "gfx90a:xnack+", "gfx90a:xnack-:sramecc+", "GFX90A:xnack-", "gfx90"] {
        assert!(!target.is(other), "{other}");
    }
    assert!(!Target::parse("gfx1250").unwrap().is("gfx1250-strict"));
}

#[test]
fn a_target_may_have_eight_features_and_no_more() {
    let mut subsets = order(&["p:a:b:c:d:e:f:g:h"]);
    subsets.sort();
    subsets.dedup();
    assert_eq!(subsets.len(), 256);
    assert_eq!(Target::parse("p:a:b:c:d:e:f:g:h:i").unwrap_err(), Error::TooManyFeatures);
}

#[test]
fn a_generic_target_keeps_the_features() {
    let generic = |text| Target::parse(text).unwrap().generic().map(|target| target.to_string());
    assert_eq!(generic("gfx942:xnack-").unwrap(), "gfx9-4-generic:xnack-");
    assert_eq!(generic("gfx1036").unwrap(), "gfx10-3-generic");
    assert_eq!(["gfx90a", "gfx11-generic", "gfx9999"].map(generic), [None, None, None]);
}

#[test]
fn processor_names_are_unique_and_generics_are_generic() {
    for processor in Processor::all() {
        assert_eq!(Processor::by_name(processor.name()), Some(processor));
        assert!(processor.generic().is_none_or(Processor::is_generic), "{processor:?}");
    }
}

#[test]
fn path_lists_keep_features_whole() {
    let items = search::path_list(b":a_gfx90a:sramecc+:xnack-.kpack:xnack:/b", b':');
    assert!(items.eq([&b"a_gfx90a:sramecc+:xnack-.kpack"[..], b"xnack", b"/b"]));
    assert!(search::path_list(b"C:/a;;D:/b", b';').eq([b"C:/a", b"D:/b"]));
    assert_eq!(search::path_list(b":::", b':').count(), 0);
}

#[test]
fn the_more_serious_miss_wins_in_either_order() {
    let rising =
        [Miss::NoArchive, Miss::NoTarget, Miss::NoKey, Miss::Exhausted(0), Miss::Damaged(0)];
    for (first, second) in (0..5).flat_map(|first| (0..5).map(move |second| (first, second))) {
        let mut miss = rising[first].clone();
        miss.note(rising[second].clone());
        assert_eq!(miss, rising[first.max(second)]);
    }
}

#[test]
fn hip_knows_fewer_generic_targets_than_llvm() {
    let in_hip = |text| Target::parse(text).unwrap().generic_in_hip().map(|id| id.to_string());
    assert_eq!(in_hip("gfx942:xnack-").unwrap(), "gfx9-4-generic:xnack-");
    assert_eq!(in_hip("gfx1153").unwrap(), "gfx11-generic");
    assert_eq!(in_hip("gfx1250").unwrap(), "gfx12-5-generic");
    for gpu in ["gfx90a", "gfx1154", "gfx1170", "gfx1251", "gfx1310"] {
        assert_eq!(in_hip(gpu), None, "{gpu}");
    }
}
