//! What the writer takes, the host's reader and the firmware's give back.
#![no_main]

mod writing;

use kpack_core::archive::Scheme;
use kpack_host::WriteOptions;
use writing::Entry;

libfuzzer_sys::fuzz_target!(|input: (u8, Vec<Entry<'_>>)| {
    let (settings, entries) = input;
    let mut options = WriteOptions::default();
    options.scheme =
        [Scheme::None, Scheme::Zstd, Scheme::Lz4, Scheme::Dense][usize::from(settings % 4)];
    options.plain = settings & 4 != 0 && options.scheme != Scheme::Dense;
    writing::assert_comes_back(&options, entries);
});
