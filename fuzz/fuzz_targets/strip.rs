//! Removing a code object's debug sections.
#![no_main]

use kpack_binary::{Stripping, strip_debug};
use kpack_core::code_object::CodeObject;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Stripping::Done(stripped) = strip_debug(bytes) else { return };
    assert!(stripped.len() <= bytes.len());
    assert!(!matches!(strip_debug(&stripped), Stripping::Done(_)));
    if let Ok(original) = CodeObject::parse(bytes) {
        let new = CodeObject::parse(&stripped).expect("what loaded still loads");
        assert_eq!(
            (new.identity(), new.image_size()),
            (original.identity(), original.image_size())
        );
    }
});
