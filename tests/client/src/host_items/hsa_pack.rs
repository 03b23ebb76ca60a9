//! What `pack` adds to `kpack_host::hsa`.

use std::fmt::Debug;
use std::path::Path;

use kpack_host::Result;
use kpack_host::hsa::{Code, Gpu, SplitBinary};

use crate::AutoTraits;

implements!(SplitBinary: AutoTraits, Debug);

pub fn split_binary_open(path: impl AsRef<Path>) -> Result<SplitBinary> {
    SplitBinary::open(path)
}

pub fn split_binary_path(binary: &SplitBinary) -> &Path {
    SplitBinary::path(binary)
}

pub fn split_binary_indices(binary: &SplitBinary) -> impl Iterator<Item = u32> {
    SplitBinary::indices(binary)
}

pub fn split_binary_key(binary: &SplitBinary, index: u32) -> String {
    SplitBinary::key(binary, index)
}

pub fn split_binary_code(binary: &SplitBinary, index: u32, gpu: &Gpu<'_>) -> Result<Code> {
    SplitBinary::code(binary, index, gpu)
}
