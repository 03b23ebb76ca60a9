//! A marker, with its length known and unknown.
#![no_main]

use std::cell::Cell;

use kpack_core::marker::Marker;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let furthest = Cell::new(0);
    let measured = Marker::measure(|length| {
        furthest.set(furthest.get().max(length));
        &bytes[..length.min(bytes.len())]
    });
    let Ok(marker) = Marker::parse(bytes).map_err(|error| error.to_string()) else { return };
    assert_ne!(marker.search_paths().count(), 0);

    // The next byte may lie on an unmapped page.
    let length = measured.expect("a marker that parses can be measured");
    assert!(furthest.get() <= length);
    let exact = Marker::parse(&bytes[..length]).expect("the measured bytes are the whole marker");
    assert_eq!(exact.kernel_name(), marker.kernel_name());
    assert!(exact.search_paths().eq(marker.search_paths()));
});
