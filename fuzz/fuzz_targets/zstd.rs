//! The core's zstd decoder against libzstd.
#![no_main]

mod frame;

const SCHEME: &str = "zstd-per-kernel";
const MAX_OBJECT: usize = 256 << 10;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // As a frame: where both decoders accept it, they agree.
    let theirs = zstd::bulk::decompress(bytes, MAX_OBJECT).ok();
    let stated = zstd::zstd_safe::get_frame_content_size(bytes).ok().flatten().unwrap_or(0);
    let size = theirs.as_ref().map_or(MAX_OBJECT.min(stated as usize), Vec::len);
    if let Some((ours, theirs)) = frame::decode(SCHEME, bytes, size).zip(theirs) {
        assert_eq!(ours, theirs);
    }

    // As an object: whatever libzstd makes of it, the core decodes.
    let level = bytes.last().map_or(3, |&last| i32::from(last % 28) - 5);
    let compressed = zstd::bulk::compress(bytes, level).unwrap();
    assert_eq!(frame::decode(SCHEME, &compressed, bytes.len()).as_deref(), Some(bytes));
});
