//! A static library and the object files in it: read and slimmed.
#![no_main]

mod binary;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| binary::exercise(b"!<arch>\n", bytes));
