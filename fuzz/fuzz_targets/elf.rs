//! An ELF host binary or object file: read, verified and rewritten in every way.
#![no_main]

mod binary;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| binary::exercise(b"\x7fELF", bytes));
