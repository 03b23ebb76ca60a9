//! Telling what a file is. A new format that holds GPU code starts here.

use std::sync::Arc;

use kpack_base::input::Input;
use kpack_base::{Error, InFile, Refusal, Result};
use kpack_core::archive::Header;

use crate::bundle::{self, Bundle};
use crate::host_binary::{FatBinary, Format};
use crate::split_binary::{GpuCode, SplitBinary};
use crate::{elf, pe};

/// Enough for every magic.
const START_BYTES: usize = 32;
/// Where an ELF file states its machine, and the value for AMD's GPUs.
const MACHINE: std::ops::Range<usize> = 18..20;
const EM_AMDGPU: [u8; 2] = object::elf::EM_AMDGPU.0.to_le_bytes();

/// What a file is, by its contents.
#[derive(Debug)]
pub enum FileType {
    /// An executable or shared library that holds GPU code.
    Fat(Box<FatBinary>),
    /// One whose GPU code has moved to archives.
    Split(SplitBinary),
    /// A `.kpack` archive.
    Archive,
    /// An offload bundle that is a file of its own.
    Bundle,
    /// A code object that is a file of its own.
    CodeObject,
    /// Anything else, or a binary too damaged to show that it has GPU code.
    Other,
}

impl FileType {
    /// Reads only headers and wrappers.
    pub fn of(input: &Input) -> Result<Self> {
        let mut start = [0; START_BYTES];
        let start = &mut start[..input.len().min(START_BYTES as u64) as usize];
        input.read_exact_at(0, start)?;
        // Text may start with a magic by chance, but has no zero byte.
        let is_binary = start.contains(&0);
        Ok(match &*start {
            [0x7f, b'E', b'L', b'F', ..] if start.get(MACHINE) == Some(&EM_AMDGPU) => {
                Self::CodeObject
            }
            [0x7f, b'E', b'L', b'F', ..] => {
                Self::of_binary(elf::inspect(input).in_file(input.path())?, Format::Elf)
            }
            [b'M', b'Z', ..] => {
                Self::of_binary(pe::inspect(input).in_file(input.path())?, Format::Pe)
            }
            _ if is_binary && start.starts_with(Header::MAGIC) => Self::Archive,
            _ if is_binary && kpack_core::bundle::Bundle::has_magic(start) => Self::Bundle,
            _ => Self::Other,
        })
    }

    fn of_binary<F>(code: Option<GpuCode<F>>, format: fn(F) -> Format) -> Self {
        match code {
            Some(GpuCode::Fat(section, fat)) => {
                Self::Fat(Box::new(FatBinary { section, format: format(fat) }))
            }
            Some(GpuCode::Split(split)) => Self::Split(split),
            None => Self::Other,
        }
    }
}

/// Reads a file that must be a split binary.
pub fn read_split_binary(input: &Input) -> Result<SplitBinary> {
    match FileType::of(input)? {
        FileType::Split(split) => Ok(split),
        _ => Err(Refusal::NothingToDo.because("it is not a split binary").in_file(input.path())),
    }
}

/// The bundles of a fat binary, or of a file that is a bundle.
pub fn read_bundles(input: &Arc<Input>) -> Result<Vec<Bundle>> {
    match FileType::of(input)? {
        FileType::Fat(fat) => bundle::read_all(input, fat.section),
        FileType::Bundle => bundle::read_all(input, 0..input.len()),
        FileType::Split(_) => {
            let cause = "it is split and holds no bundles; `kpack extract` follows its marker";
            Err(Refusal::NothingToDo.because(cause).in_file(input.path()))
        }
        _ => Err(Error::malformed("it holds no offload bundle").in_file(input.path())),
    }
}
