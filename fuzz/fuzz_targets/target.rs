//! Target IDs: as archives spell them, and as people type them.
#![no_main]

use kpack_core::search;
use kpack_core::target::Target;
use kpack_host::ops::TargetId;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    assert!(search::path_list(bytes, b':').all(|item| !item.is_empty()));
    let Ok(text) = str::from_utf8(bytes) else { return };
    if let Ok(gpu) = Target::parse(text) {
        assert_eq!(gpu.candidates().count(), 1 << gpu.features().count());
        assert!(gpu.preference(gpu.processor()).is_some());
    }
    let Ok(normal) = text.parse::<TargetId>() else { return };
    assert_eq!(normal.as_str().parse::<TargetId>().unwrap(), normal);

    // The loader's order of candidates is the firmware's order of preference.
    let gpu = Target::parse(normal.as_str()).unwrap();
    let order = search::candidates([Some(gpu), gpu.generic()].into_iter().flatten());
    let preferences: Vec<_> = order.map(|it| gpu.preference(&it.to_string()).unwrap()).collect();
    assert!(preferences.is_sorted_by(|better, worse| better > worse));
});
