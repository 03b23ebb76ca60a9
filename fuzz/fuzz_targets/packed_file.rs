//! A kernel database's packed file.
#![no_main]

use std::{env, fs, process};

use kpack_base::input::Input;
use kpack_core::archive::Header;
use kpack_load::packed_file::PackedFile;

/// Larger files are not decoded, so that many inputs are tried each second.
const MAX_FILE: u64 = 1 << 20;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(stated) = Header::parse(bytes, bytes.len() as u64) else { return };
    // No mutation would get past the checksum, so go on under a header that has the right one.
    let toc = stated.toc_range().start;
    let header = Header::encode(toc, &bytes[toc as usize..], true);
    let path = env::temp_dir().join(format!("kpack-fuzz-{}.dat", process::id()));
    fs::write(&path, [&header, bytes.get(header.len()..).unwrap_or_default()].concat()).unwrap();
    let file = PackedFile::open(Input::open(&path).unwrap());
    fs::remove_file(path).unwrap();
    let Some(file) = file.ok().filter(|file| file.size <= MAX_FILE) else { return };
    let pieces = file.pieces.iter().map(|piece| file.read_piece(piece).ok());
    assert_eq!(file.read().ok(), pieces.collect::<Option<Vec<_>>>().map(|it| it.concat()));
});
