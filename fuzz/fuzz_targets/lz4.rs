//! The LZ4 decoder, with or without `safe-decode`.
#![no_main]

mod frame;

const SCHEME: &str = "lz4-per-kernel";

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((size, block)) = bytes.split_first_chunk() else { return };
    let size = u16::from_le_bytes(*size).into();
    assert!(frame::decode(SCHEME, block, size).is_none_or(|object| object.len() == size));

    let mut block = vec![0; lz4_flex::block::get_maximum_output_size(bytes.len())];
    let len = lz4_flex::block::compress_into(bytes, &mut block).unwrap();
    assert_eq!(frame::decode(SCHEME, &block[..len], bytes.len()).as_deref(), Some(bytes));
});
