//! A PE host binary: read, verified, split and relinked.
#![no_main]

mod binary;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| binary::exercise(b"MZ", bytes));
