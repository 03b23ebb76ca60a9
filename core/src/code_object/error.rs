//! The ways in which a code object can be wrong, or wrong for a GPU.

use super::Identity;
use crate::Malformed;

/// Why a code object was refused. Names borrow from the object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error<'a> {
    /// Not a little-endian ELF64 file for AMDGPU and HSA.
    #[error("not an AMDGPU code object")]
    NotACodeObject,
    /// Compiled, but not linked.
    #[error("the code object is not linked: link it with `ld.lld -shared`")]
    NotLinked,
    /// A code object version other than 4, 5 or 6.
    #[error("code object version {0} is not supported; this release reads 4 to 6")]
    UnsupportedVersion(u16),
    /// This part lies outside the file or contradicts another.
    #[error("the code object is damaged: bad {0}")]
    Damaged(&'static str),
    /// The GPU cannot run code with this identity.
    #[error("the code object is for {0}, which this GPU cannot run")]
    WrongGpu(Identity),
    /// The resolver has no address for this external symbol.
    #[error("the external symbol {0} has no address")]
    UnresolvedSymbol(&'a str),
    /// A relocation of this type is for a linker, or unknown.
    #[error("relocation type {0} cannot be applied at load time")]
    UnsupportedRelocation(u32),
    /// Relocations are in a table other than `DT_RELA`, with this dynamic tag.
    #[error("the relocation table with dynamic tag {0} is not supported")]
    UnsupportedTable(u64),
    /// The base is not a multiple of this.
    #[error("the base must be a multiple of {0:#x}")]
    MisalignedBase(u64),
    /// The image would end past 2^64.
    #[error("the image does not fit above the base")]
    BaseTooHigh,
    /// The caller's buffer is smaller than the image.
    #[error("the buffer is too small: {needed} bytes are needed")]
    BufferTooSmall {
        /// The size that would do.
        needed: usize,
    },
    /// An offset or size does not fit this machine's pointers.
    #[error("{0} is past what this machine can address")]
    Unaddressable(u64),
    /// There is no `AMDGPU` metadata note.
    #[error("the code object has no kernel metadata")]
    NoMetadata,
    /// The metadata note is not the MessagePack that it should be.
    #[error("malformed kernel metadata: {0}")]
    Metadata(Malformed),
    /// The object defines no kernel with this name.
    #[error("the code object has no kernel {0}")]
    NoKernel(&'a str),
}

pub(super) type Result<'a, T> = core::result::Result<T, Error<'a>>;
