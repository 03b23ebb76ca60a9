//! Writes an archive, and reads it with the host's reader and the firmware's.

use std::{env, fs, process};

use kpack_core::archive::Archive as InFlash;
use kpack_host::{Archive, ArchiveWriter, WriteOptions};

/// A key, a target and an object.
pub type Entry<'a> = (&'a str, &'a str, &'a [u8]);

pub fn assert_comes_back(options: &WriteOptions, mut entries: Vec<Entry<'_>>) {
    let path = env::temp_dir().join(format!("kpack-fuzz-{}.kpack", process::id()));
    let mut writer = ArchiveWriter::create(&path, "group", "family", options).unwrap();
    // A repeated or unaskable name is refused, and must leave the others whole.
    entries.retain(|(key, target, object)| writer.add(key, target, object).is_ok());
    writer.finish().unwrap();

    let (on_host, bytes) = (Archive::open(&path).unwrap(), fs::read(&path).unwrap());
    fs::remove_file(path).unwrap();
    let mut in_flash = InFlash::from_slice(&bytes).unwrap();
    assert_eq!(on_host.index().entries().len(), entries.len());
    for (key, target, object) in entries {
        assert_eq!(on_host.fetch(key, target).unwrap(), object);
        let entry = in_flash.toc().find(key, target).unwrap();
        assert_eq!(in_flash.load(&entry, &mut vec![0; object.len()]).unwrap(), object);
    }
}
