//! The ways in which allocating, mapping and deploying fail.

use super::{Access, MemoryKind, PeId};
use crate::code_object;

/// Why device memory refused a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The configuration contradicts itself.
    #[error("bad address configuration: {0}")]
    Config(&'static str),
    /// A page size or an alignment is not a power of two.
    #[error("the page size or alignment {0} is not a power of two")]
    NotAPowerOfTwo(u64),
    /// Nothing can be allocated or mapped in no bytes.
    #[error("the size is zero")]
    ZeroSize,
    /// A size or the end of a range is past 2^64.
    #[error("a size or address does not fit in 64 bits")]
    Overflow,
    /// No free virtual range holds this many bytes.
    #[error("no free virtual range holds {0} bytes")]
    OutOfAddresses(u64),
    /// No free range of this memory holds this many bytes.
    #[error("no free range in the {kind} of {pe} holds {size} bytes")]
    OutOfMemory {
        /// Whose memory is full.
        pe: PeId,
        /// Which of its memories.
        kind: MemoryKind,
        /// The bytes asked for.
        size: u64,
    },
    /// This machine cannot address or allocate a buffer of this size.
    #[error("this machine cannot hold a buffer of {0} bytes")]
    HostMemory(u64),
    /// No live allocation starts here.
    #[error("{0:#x} is not allocated")]
    NotAllocated(u64),
    /// There is no allocator with this index.
    #[error("there is no PE with index {0}")]
    NoAllocator(u32),
    /// The configuration has no such PE.
    #[error("the device has no {0}")]
    NoPe(PeId),
    /// The physical range at this offset ends past its memory.
    #[error("the physical range at {0:#x} ends past its memory")]
    OutsideMemory(u64),
    /// The new mapping at this address overlaps another.
    #[error("the mapping at {0:#x} overlaps another")]
    Overlap(u64),
    /// No mapping starts here.
    #[error("no mapping starts at {0:#x}")]
    NotMapped(u64),
    /// An address is unmapped, or its mapping forbids the access.
    #[error("{access} fault at {va:#x}")]
    Fault {
        /// The first address that could not be reached.
        va: u64,
        /// What was tried.
        access: Access,
    },
    /// Rows or columns do not divide among the PEs.
    #[error("{extent} rows or columns do not split evenly among {pes} PEs")]
    UnevenSplit {
        /// The rows or columns.
        extent: u64,
        /// The PEs.
        pes: u32,
    },
    /// The shards do not make up the whole.
    #[error("bad placement: {0}")]
    Placement(&'static str),
    /// The host's buffer is not the size of the tensor.
    #[error("the buffer must hold exactly {0} bytes")]
    WrongLength(u64),
    /// A store names a tile that no earlier command loaded.
    #[error("a store names a tile that was not loaded")]
    UnknownTile,
    /// The driver failed, for this reason.
    #[error("the device failed: {0}")]
    Device(&'static str),
}

/// Why a code object was not deployed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DeployError<'a> {
    /// The object is damaged, is for another GPU, or lacks a symbol.
    #[error("{0}")]
    CodeObject(code_object::Error<'a>),
    /// Memory ran out, or the device failed.
    #[error(transparent)]
    Memory(#[from] Error),
}

impl<'a> From<code_object::Error<'a>> for DeployError<'a> {
    fn from(error: code_object::Error<'a>) -> Self {
        Self::CodeObject(error)
    }
}

pub(super) type Result<T, E = Error> = core::result::Result<T, E>;
