//! A split binary on disk, as a source of code.

use std::collections::BTreeSet;
use std::path::Path;

use kpack_base::input::Input;
use kpack_base::{Error, Result};
use kpack_binary::FileType;
use kpack_load::Loader;
use kpack_load::loader::key_of;

use super::{Code, Gpu};

/// A split binary, whose marker is followed as HIP follows it. The binary is read, never run.
///
/// ```no_run
/// use kpack_host::hsa::{Runtime, SplitBinary};
///
/// let binary = SplitBinary::open("out/librocrand.so.1")?;
/// let runtime = Runtime::start()?;
/// for gpu in runtime.gpus()? {
///     for index in binary.indices() {
///         let code = binary.code(index, &gpu)?;
///         gpu.load(&code)?.freeze()?;
///     }
/// }
/// # Ok::<(), kpack_host::Error>(())
/// ```
#[derive(Debug)]
pub struct SplitBinary {
    file: kpack_binary::SplitBinary,
    kernel_name: String,
    loader: Loader,
}

impl SplitBinary {
    /// Reads the marker and the wrappers, and the `ROCM_KPACK_*` variables.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let FileType::Split(file) = FileType::of(&Input::open(path)?)? else {
            return Err(Error::malformed("not a split binary").in_file(path));
        };
        let kernel_name = file.marker()?.kernel_name().to_owned();
        Ok(Self { file, kernel_name, loader: Loader::from_env() })
    }

    /// The path that it was opened by.
    pub fn path(&self) -> &Path {
        &self.file.path
    }

    /// The index of each bundle that its wrappers name, ascending.
    pub fn indices(&self) -> impl Iterator<Item = u32> {
        BTreeSet::from_iter(&self.file.indices).into_iter().copied()
    }

    /// The key of a bundle in its archives.
    pub fn key(&self, index: u32) -> String {
        key_of(&self.kernel_name, index)
    }

    /// A bundle's code for this GPU.
    pub fn code(&self, index: u32, gpu: &Gpu<'_>) -> Result<Code> {
        Code::from_marker(&self.loader, &self.file.marker_bytes, &self.file.path, index, gpu)
    }
}
