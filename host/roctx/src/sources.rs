//! The shim's sources, and the tag that names a build of them.

use std::borrow::Cow;
use std::env::consts::{ARCH, OS};
use std::fs;
use std::path::Path;

use sha2::{Digest, Sha256};

/// The version of the shim's functions. Its `CMakeLists.txt` repeats it.
pub(super) const ABI: i32 = 1;

#[derive(Clone)]
pub(super) struct SourceFile {
    pub name: &'static str,
    pub bytes: Cow<'static, [u8]>,
}

const BUILT_IN: [SourceFile; 2] = [
    SourceFile {
        name: "kpack_roctx.cpp",
        bytes: Cow::Borrowed(include_bytes!("shim/kpack_roctx.cpp")),
    },
    SourceFile {
        name: "CMakeLists.txt",
        bytes: Cow::Borrowed(include_bytes!("shim/CMakeLists.txt")),
    },
];

/// Read once, so that what is built is what the tag stands for.
pub(super) struct Sources {
    pub files: Vec<SourceFile>,
    pub tag: String,
}

impl Sources {
    /// The readable sources in `folder`, or else the built-in ones.
    pub fn read(folder: Option<&Path>) -> Self {
        let read = |built_in: SourceFile| {
            let Some(folder) = folder else { return Some(built_in) };
            let path = folder.join(built_in.name);
            if !path.is_file() {
                return None;
            }
            Some(SourceFile { name: built_in.name, bytes: fs::read(path).ok()?.into() })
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

fn fingerprint(files: &[SourceFile]) -> String {
    if files.is_empty() {
        return "missing".into();
    }
    let mut hash = Sha256::new();
    for SourceFile { name, bytes } in files {
        hash.update(format!("{name}:{}\n", bytes.len()));
        hash.update(bytes);
    }
    hash.finalize()[..6].iter().map(|byte| format!("{byte:02x}")).collect()
}
