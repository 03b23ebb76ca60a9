//! The sources of a library that CMake builds, and the tag that names a build of them.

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

/// A library whose sources are inside kpack.
pub(super) struct Project {
    /// What messages call it.
    pub noun: &'static str,
    /// What its file's name starts with.
    pub stem: &'static str,
    pub files: [SourceFile; 2],
    /// Why a packager would ship it.
    pub packaging_hint: &'static str,
    /// The variables that force a new build.
    pub rebuild_with: &'static str,
}

static SHIM: Project = Project {
    noun: "shim",
    stem: "kpack_roctx",
    files: [
        SourceFile {
            name: "kpack_roctx.cpp",
            bytes: Cow::Borrowed(include_bytes!("shim/kpack_roctx.cpp")),
        },
        SourceFile {
            name: "CMakeLists.txt",
            bytes: Cow::Borrowed(include_bytes!("shim/CMakeLists.txt")),
        },
    ],
    packaging_hint: "a packager can install one with CMake, for a ROCm that has no shared roctx",
    rebuild_with: "ROCM_KPACK_ROCTX=build ROCM_KPACK_REBUILD_ROCTX=1",
};

/// Read once, so that what is built is what the tag stands for.
pub(super) struct Sources {
    pub project: &'static Project,
    pub files: Vec<SourceFile>,
    pub tag: String,
}

impl Sources {
    pub fn of_shim(folder: Option<&Path>) -> Self {
        Self::read(&SHIM, &format!("abi{ABI}_{ARCH}-{OS}"), folder)
    }

    /// The readable sources in `folder`, or else the built-in ones. The tag starts with `built_for`.
    pub fn read(project: &'static Project, built_for: &str, folder: Option<&Path>) -> Self {
        let read = |built_in: &SourceFile| {
            let Some(folder) = folder else { return Some(built_in.clone()) };
            let path = folder.join(built_in.name);
            if !path.is_file() {
                return None;
            }
            Some(SourceFile { name: built_in.name, bytes: fs::read(path).ok()?.into() })
        };
        let files: Vec<_> = project.files.iter().filter_map(read).collect();
        Self { project, tag: format!("{built_for}_src{}", fingerprint(&files)), files }
    }

    pub fn are_whole(&self) -> bool {
        self.files.len() == self.project.files.len()
    }

    pub fn library_name(&self) -> String {
        format!("{}-{}.so", self.project.stem, self.tag)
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
