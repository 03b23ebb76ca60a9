//! The dense decoder, on any filtered form. The `archive` target has the records around those.
#![no_main]

use kpack_core::dense::unfilter;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((size, filtered)) = bytes.split_first_chunk() else { return };
    // A caller's buffer may hold anything, and none of that may show in the object.
    let [first, second] = [0, 0xff].map(|fill| {
        let mut object = vec![fill; u16::from_le_bytes(*size).into()];
        unfilter(filtered, &mut object).map(|()| object)
    });
    assert!(first == second);
});
