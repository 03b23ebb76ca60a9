//! What the `elf` and `pe` targets share.

use std::{env, fs, process};

/// Reads, verifies and rewrites a host binary, and then the result.
pub fn exercise(magic: &[u8], bytes: &[u8]) {
    if !bytes.starts_with(magic) {
        return;
    }
    let path = env::temp_dir().join(format!("kpack-fuzz-{}", process::id()));
    let rewrite = |bytes: &[u8]| {
        fs::write(&path, bytes).expect("the temporary folder is writable");
        kpack_binary::fuzzing::rewrite_binary(&path)
            .map_err(|error| error.to_string())
            .ok()
            .flatten()
    };
    if let Some(split) = rewrite(bytes) {
        rewrite(&split);
    }
    fs::remove_file(&path).expect("the file was just written");
}
