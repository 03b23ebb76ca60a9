//! Lines of the driver's event queue.
#![no_main]

use kpack_core::kfd::{Event, Line};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let parsed = Line::parse(bytes);
    assert_eq!(Line::parse(&[bytes, b" \0\n"].concat()), parsed);
    if let Ok(Line::Timed { ns, event, .. }) = parsed {
        assert!(i64::try_from(ns).is_ok());
        if let Event::MigrateStart { range, .. }
        | Event::MigrateEnd { range, .. }
        | Event::Unmap { range, .. } = event
        {
            assert!(range.start <= range.end);
        }
    }
});
