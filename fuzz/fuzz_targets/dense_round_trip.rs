//! A mutated code object comes back from a dense archive, where it may have its original as a base.
#![no_main]

mod writing;

use kpack_core::archive::Scheme;
use kpack_host::WriteOptions;

const ORIGINAL: &[u8] = include_bytes!("../../test_assets/released/objects/saxpy.gfx1100.hsaco");

libfuzzer_sys::fuzz_target!(|object: &[u8]| {
    let entries = vec![("original", "gfx1100", ORIGINAL), ("mutated", "gfx1100", object)];
    writing::assert_comes_back(&WriteOptions::of(Scheme::Dense), entries);
});
