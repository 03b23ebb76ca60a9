//! The shim wraps every call that needs it, and no call that HIP lacks.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use kpack_tests::catalog::{HIP_5, HIP_6, HIP_7_HEADERS};
use kpack_tests::real_hip::Hip;
use kpack_tests::require;
use object::{Object, ObjectSymbol};

use crate::case::shim;
use crate::headers::{self, Call};

/// Calls that came after HIP 7.1.
const LATER_CALLS: [&str; 4] = [
    "hipGetProcAddress_spt",
    "hipOccupancyAvailableDynamicSMemPerBlock",
    "hipOccupancyMaxActiveClusters",
    "hipOccupancyMaxPotentialClusterSize",
];

/// What the compiler calls, which no header declares.
const REGISTRATIONS: [&str; 7] = [
    "__hipRegisterFatBinary",
    "__hipRegisterFunction",
    "__hipRegisterManagedVar",
    "__hipRegisterSurface",
    "__hipRegisterTexture",
    "__hipRegisterVar",
    "__hipUnregisterFatBinary",
];

fn exports(library: &Path) -> BTreeSet<String> {
    let bytes = fs::read(library).unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    let defined = file.dynamic_symbols().filter(|symbol| symbol.is_definition());
    defined.map(|symbol| symbol.name().unwrap().to_owned()).collect()
}

/// The names that start with `prefix` or `__prefix`.
fn named<'a>(names: &'a BTreeSet<String>, prefix: &'a str) -> impl Iterator<Item = &'a str> {
    names
        .iter()
        .map(String::as_str)
        .filter(move |name| name.trim_start_matches('_').starts_with(prefix))
}

fn hip_7_calls() -> Vec<Call> {
    headers::calls(&HIP_7_HEADERS.path().join("hip"))
}

#[test]
fn every_call_that_takes_a_host_address_is_wrapped() {
    require!(HIP_5, HIP_7_HEADERS);
    let mut calls = headers::calls(Path::new("/usr/include/hip"));
    calls.extend(hip_7_calls());
    calls.retain(Call::takes_host_address);
    let mut needed: BTreeSet<_> = calls.iter().map(|call| call.name.as_str()).collect();
    // One of each shape, in case the headers are misread.
    for known in
        ["hipLaunchKernel_spt", "hipKernelNameRefByPtr", "hipGraphAddNode", "hipBindTexture"]
    {
        assert!(needed.contains(known), "{known} was not derived");
    }
    needed.extend(REGISTRATIONS);

    let wrapped = exports(&shim());
    needed.retain(|name| !wrapped.contains(*name));
    assert!(needed.is_empty(), "the shim lacks {needed:#?}");
}

#[test]
fn every_wrapped_call_is_one_of_hips() {
    require!(HIP_5, HIP_6, HIP_7_HEADERS);
    let mut known = exports(&Hip::V5.library());
    known.extend(exports(&Hip::V6.library()));
    known.extend(hip_7_calls().into_iter().map(|call| call.name));
    known.extend(LATER_CALLS.map(String::from));
    let wrapped = exports(&shim());
    let unknown: Vec<_> = named(&wrapped, "hip").filter(|name| !known.contains(*name)).collect();
    assert!(unknown.is_empty(), "no HIP has {unknown:#?}");
}

#[test]
fn every_wrapped_call_has_both_names() {
    let wrapped = exports(&shim());
    let renamed: Vec<_> =
        named(&wrapped, "hip").map(|name| name.replacen("hip", "kpk", 1)).collect();
    assert!(renamed.iter().any(|name| name == "kpkLaunchKernel"));
    let (of_files, of_hip): (Vec<_>, Vec<_>) =
        named(&wrapped, "kpk").partition(|name| name.starts_with("kpkFile_"));
    assert_eq!(renamed, of_hip);
    // Only a library that reads a database may have its files opened by the shim.
    assert!(of_files.iter().all(|name| !wrapped.contains(&name["kpkFile_".len()..])));
}
