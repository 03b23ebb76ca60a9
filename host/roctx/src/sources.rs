//! The shim's sources, and the tag that names a build of them.

use std::env::consts::{ARCH, OS};
use std::fs;
use std::path::Path;

use sha2::{Digest, Sha256};

/// The version of the shim's functions. Its `CMakeLists.txt` repeats it.
pub(super) const ABI: i32 = 1;

const BUILT_IN: [(&str, &[u8]); 2] = [
    ("kpack_roctx.cpp", include_bytes!("shim/kpack_roctx.cpp")),
    ("CMakeLists.txt", include_bytes!("shim/CMakeLists.txt")),
];

/// Read once, so that what is built is what the tag stands for.
pub(super) struct Sources {
    pub files: Vec<(&'static str, Vec<u8>)>,
    pub tag: String,
}

impl Sources {
    /// The readable sources in `folder`, or else the built-in ones.
    pub fn read(folder: Option<&Path>) -> Self {
        let read = |(name, built_in): (&'static str, &[u8])| match folder.map(|it| it.join(name)) {
            Some(path) if path.is_file() => Some((name, fs::read(path).ok()?)),
            Some(_) => None,
            None => Some((name, built_in.to_vec())),
        };
        let files: Vec<_> = BUILT_IN.into_iter().filter_map(read).collect();
        Self { tag: format!("abi{ABI}_{ARCH}-{OS}_src{}", fingerprint(&files)), files }
    }

    pub fn are_whole(&self) -> bool {
        self.files.len() == BUILT_IN.len()
    }

    pub fn shim_name(&self) -> String {
        format!("kpack_roctx-{}.so", self.tag)
    }
}

fn fingerprint(files: &[(&str, Vec<u8>)]) -> String {
    if files.is_empty() {
        return "missing".into();
    }
    let mut hash = Sha256::new();
    for (name, bytes) in files {
        hash.update(format!("{name}:{}\n", bytes.len()));
        hash.update(bytes);
    }
    hash.finalize()[..6].iter().map(|byte| format!("{byte:02x}")).collect()
}
