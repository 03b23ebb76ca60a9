//! The header of an offload bundle, plain or compressed.
#![no_main]

use std::hint::black_box;

use kpack_core::bundle::Bundle;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(bundle) = Bundle::parse(bytes).map_err(|error| error.to_string()) else { return };
    assert!(Bundle::has_magic(bytes));
    // A reader steps from one bundle to the next by these sizes.
    match bundle {
        Bundle::Plain(plain) => plain.entries().for_each(|entry| {
            black_box((entry.is_host(), entry.target()));
            assert!(entry.range.is_empty() || entry.range.end <= plain.size());
        }),
        Bundle::Compressed(compressed) => {
            assert!(compressed.size.is_none_or(|size| size >= compressed.header_size));
        }
        _ => unreachable!("a new kind of bundle needs its own checks"),
    }
});
