//! What a HIP runtime can load, read from its file. The runtime is never started.

use std::fmt;
use std::path::{Path, PathBuf};

use kpack_base::input::Input;
use kpack_base::paths::real_path;
use kpack_base::{Error, InFile, Result, rocm};
use kpack_binary::Linkage;

/// What the file names of HIP runtimes start with.
const STEM: &str = "libamdhip64";
/// A HIP with kpack support calls this, or holds it.
const LOADER_FUNCTION: &str = "kpack_load_code_object";
/// Each version of compressed bundles, and the first HIP that reads it.
const COMPRESSED_BUNDLES: [(u16, [u32; 2]); 3] = [(1, [7, 0]), (2, [6, 2]), (3, [7, 0])];

/// The same for code objects. HIP 6.3 reads version 6, and may call itself 6.2.
const CODE_OBJECTS: [(u8, [u32; 2]); 2] = [(5, [5, 3]), (6, [6, 2])];

/// One `libamdhip64.so`.
#[derive(Clone, Debug)]
pub struct HipRuntime {
    /// Its real path.
    pub path: PathBuf,
    /// Such as `[6, 3, 42134]`. It may be as short as the major number.
    pub version: Vec<u32>,
    /// Whether it was built with kpack support.
    pub reads_archives: bool,
}

impl HipRuntime {
    /// Whether a file has the name of a runtime.
    pub fn is_named(path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.starts_with(STEM) && name.contains(".so") && !name.ends_with(".debug")
    }

    /// The major version of the runtime that a binary needs under this name, if it is one.
    pub(crate) fn major_of(needed: &str) -> Option<u32> {
        version_in(needed).first().copied().filter(|_| Self::is_named(needed.as_ref()))
    }

    /// The one that a program with no search path of its own would get.
    pub fn installed() -> Option<Self> {
        rocm::library_search_path().iter().find_map(|folder| Self::in_folder(folder))
    }

    /// The newest one in a folder.
    pub fn in_folder(folder: &Path) -> Option<Self> {
        let files = rocm::children(&real_path(folder), STEM).into_iter().rev();
        files.filter(|file| Self::is_named(file)).find_map(|file| Self::read(&file).ok())
    }

    /// Reads a runtime's file.
    pub fn read(path: &Path) -> Result<Self> {
        let path = real_path(path);
        let linkage = Linkage::read(&Input::open(&path)?)?;
        let linkage = linkage
            .filter(|linkage| linkage.exports().any(|name| name == "__hipRegisterFatBinary"));
        let linkage =
            linkage.ok_or_else(|| Error::malformed("it is not a HIP runtime")).in_file(&path)?;
        // Wheels drop the version from the file's name. The newest symbol version is close to it.
        let file_name = path.file_name().unwrap_or_default().to_string_lossy();
        let stated =
            version_in(&file_name).max(linkage.soname().map(version_in).unwrap_or_default());
        let version = stated.max(linkage.newest_version("hip_").unwrap_or_default());
        let reads_archives =
            linkage.imports().chain(linkage.exports()).any(|name| name == LOADER_FUNCTION);
        Ok(Self { path, version, reads_archives })
    }

    /// Such as `6.3.42134`.
    pub fn version_text(&self) -> String {
        Vec::from_iter(self.version.iter().map(u32::to_string)).join(".")
    }

    /// The versions of compressed bundles that it reads.
    pub fn compressed_bundles(&self) -> Vec<u16> {
        COMPRESSED_BUNDLES
            .iter()
            .filter(|(_, first)| !self.is_before(*first))
            .map(|&(version, _)| version)
            .collect()
    }

    /// Why it cannot read a compressed bundle, or a code object, of these versions.
    pub fn cannot_read(&self, bundle: Option<u16>, code_object: Option<u8>) -> Option<String> {
        let bundle = COMPRESSED_BUNDLES.iter().find(|row| Some(row.0) == bundle);
        let bundle = bundle.map(|&(version, first)| ("compressed bundles", version, first));
        let code = CODE_OBJECTS.iter().find(|row| Some(row.0) == code_object);
        let code = code.map(|&(version, first)| ("code objects", version.into(), first));
        let (what, version, [major, minor]) =
            bundle.into_iter().chain(code).find(|need| self.is_before(need.2))?;
        Some(format!(
            "its {what} of version {version} need HIP {major}.{minor} or later, and {self} is older"
        ))
    }

    /// Whether it reads code objects of every version that this release knows.
    pub fn reads_every_code_object(&self) -> bool {
        !CODE_OBJECTS.iter().any(|row| self.is_before(row.1))
    }

    fn is_before(&self, release: [u32; 2]) -> bool {
        [0, 1].map(|index| self.version.get(index).copied().unwrap_or(0)) < release
    }

    /// Whether it is the 5.7 of Debian, Nix or Gentoo. AMD's own builds have another last number.
    pub fn loads_siblings(&self) -> bool {
        self.version == [5, 7, 31921]
    }

    /// Whether it has the comgr that Debian builds with LLVM 21. The key of its cache leaves out what
    /// a compressed bundle holds, so each gets the code of the first one, and HIP aborts.
    pub fn aborts_on_compressed_bundles(&self) -> bool {
        let comgr = Input::open(&self.path.with_file_name("libamd_comgr.so.3"));
        let linkage = comgr.and_then(|comgr| Linkage::read(&comgr)).ok().flatten();
        linkage
            .is_some_and(|linkage| linkage.needed().any(|name| name.starts_with("libLLVM.so.21")))
    }

    /// The first HIP that reads compressed bundles of this version, such as `6.2`.
    pub fn first_to_read(bundle_version: u16) -> Option<String> {
        let (_, [major, minor]) =
            COMPRESSED_BUNDLES.iter().find(|(version, _)| *version == bundle_version)?;
        Some(format!("{major}.{minor}"))
    }
}

/// The numbers after `.so.` in a name such as `libamdhip64.so.6.3.42134-9a63ab0`.
fn version_in(name: &str) -> Vec<u32> {
    let (_, suffix) = name.split_once(".so.").unwrap_or_default();
    suffix
        .split('-')
        .next()
        .unwrap_or_default()
        .split('.')
        .map_while(|number| number.parse().ok())
        .collect()
}

impl fmt::Display for HipRuntime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the HIP at {} (version {})", self.path.display(), self.version_text())
    }
}
