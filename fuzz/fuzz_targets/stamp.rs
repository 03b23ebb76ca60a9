//! The build stamps in a marker.
#![no_main]

use kpack_core::marker::{Marker, encode_stamped};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(marker) = Marker::parse(bytes) else { return };
    let (paths, stamps) = (Vec::from_iter(marker.search_paths()), Vec::from_iter(marker.stamps()));
    let encoded = encode_stamped(marker.kernel_name(), &paths, &stamps);
    assert!(Marker::parse(&encoded).expect("it was just written").stamps().eq(stamps));
});
