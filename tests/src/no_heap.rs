//! The core's reader with no heap, against the host's, which uses libzstd.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use kpack_core::Error;
use kpack_core::archive::{Archive, Callback, Workspace};

use crate::capi::Library;

/// Decodes every object of an archive through a read callback, and checks it against the C
/// library's. Returns how many there are.
pub fn compare_with_host(path: &Path) -> usize {
    let file = File::open(path).unwrap();
    let mut source = Callback::new(file.metadata().unwrap().len(), |offset, buffer: &mut [u8]| {
        file.read_exact_at(buffer, offset).map_err(|_| Error::Read)
    });
    let mut toc = vec![0; Archive::toc_size(&mut source).unwrap()];
    let mut archive = Archive::open(source, &mut toc).unwrap();
    let host = Library::ours().open(path).unwrap();
    let workspace = &mut Workspace::new();
    let entries: Vec<_> = archive.toc().entries().collect();
    for entry in &entries {
        let expected = host.get_kernel(entry.key, entry.target).unwrap();
        let mut buffer = vec![0; expected.len()];
        let decoded = archive.load_with(entry, &mut buffer, workspace).unwrap();
        assert!(expected == decoded, "{} for {} differs", entry.key, entry.target);
    }
    entries.len()
}
