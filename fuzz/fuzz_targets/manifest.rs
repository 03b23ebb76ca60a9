//! A `.kpm` manifest, and the target IDs in it.
#![no_main]

use std::hint::black_box;

use kpack_core::manifest::Manifest;
use kpack_core::target::Target;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(manifest) = Manifest::parse(bytes).map_err(|error| error.to_string()) else { return };
    black_box((manifest.component(), manifest.prefix()));
    assert_eq!(manifest.archives().len(), manifest.archives().fold(0, |count, _| count + 1));
    for target in manifest.archives().filter_map(|listed| Target::parse(listed.target).ok()) {
        for candidate in target.candidates().chain(target.generic()) {
            assert!(candidate.is(&candidate.to_string()));
        }
    }
});
