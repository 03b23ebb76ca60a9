//! The ways in which a launch can be wrong for a kernel.

use core::fmt;

/// Why a launch was refused. Names borrow from the kernel's metadata.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error<'a> {
    /// There are too few or too many arguments.
    #[error("wrong argument count: the kernel takes {expected}, not {given}")]
    ArgumentCount {
        /// How many the kernel has, without the hidden ones.
        expected: u32,
        /// How many there were. Counting stops 65,536 past `expected`.
        given: u32,
    },
    /// An argument has the wrong size.
    #[error("wrong argument size: argument {index} takes {expected} bytes, not {given}")]
    ArgumentSize {
        /// Its position, from 0.
        index: u32,
        /// Its size in the metadata.
        expected: u32,
        /// The size that was given.
        given: usize,
    },
    /// The kernel has a hidden argument of this kind, which is newer than this release.
    #[error("the kernel has the hidden argument {0}, which this release cannot fill")]
    UnknownHiddenArgument(&'a str),
    /// The kernel needs something that [`Services`](super::Services) lacks.
    #[error("the kernel needs {0}, and none was supplied")]
    MissingService(Service),
    /// The number of dimensions is not 1 to 3, or the grid extends into a further one.
    #[error("the grid does not have {0} dimensions out of at most 3")]
    Dimensions(u8),
    /// A number of groups or a group's size is 0.
    #[error("the grid is empty")]
    EmptyGrid,
    /// A dimension has 2^32 work-items or more, or on gfx12, y or z has over 65,536 groups.
    #[error(
        "the grid is too large: a dimension has 2^32 work-items or more, or more groups than the GPU takes"
    )]
    GridTooLarge,
    /// A group has more work-items than the kernel allows.
    #[error("the group is too large: the kernel allows {limit} work-items")]
    GroupTooLarge {
        /// The most that it allows.
        limit: u32,
    },
    /// The kernel was compiled for groups of this shape alone.
    #[error("the kernel requires a group size of {0:?}")]
    RequiredGroupSize([u32; 3]),
    /// Fixed and dynamic LDS together are more than the GPU has.
    #[error("a group needs more than the {limit} bytes of LDS that there are")]
    LdsTooLarge {
        /// What the GPU has.
        limit: u32,
    },
    /// The queue has scratch, but not enough.
    #[error("there is too little scratch: each work-item needs {needed} bytes")]
    ScratchTooSmall {
        /// The size that would do.
        needed: u32,
    },
    /// The argument buffer is smaller than the kernel's arguments.
    #[error("the argument buffer is too small: {needed} bytes are needed")]
    BufferTooSmall {
        /// The size that would do.
        needed: u32,
    },
    /// The argument buffer's address is not a multiple of this.
    #[error("the argument buffer's address must be a multiple of {0}")]
    MisalignedBuffer(u32),
    /// The argument buffer would end past 2^64.
    #[error("the arguments do not fit above the buffer's address")]
    BufferTooHigh,
    /// The kernel object is not a multiple of 64, so it is no descriptor's address.
    #[error("the kernel object must be a multiple of 64")]
    MisalignedKernel,
    /// This part of the metadata makes no sense.
    #[error("the kernel's metadata is damaged: bad {0}")]
    Damaged(&'static str),
}

/// What a kernel may need from its launcher. Each is a field of [`Services`](super::Services).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Service {
    /// A buffer for `printf`.
    Printf,
    /// A buffer for calls to the host.
    Hostcall,
    /// A heap for `malloc`.
    Heap,
    /// Scratch memory.
    Scratch,
    /// A size for a stack that the compiler could not measure.
    DynamicStack,
    /// The address of the queue.
    Queue,
    /// The bases of the scratch and LDS apertures.
    Apertures,
    /// A queue for kernels that launch kernels.
    DefaultQueue,
    /// The state that such kernels share with their scheduler.
    CompletionAction,
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Printf => "a printf buffer",
            Self::Hostcall => "a hostcall buffer",
            Self::Heap => "a heap",
            Self::Scratch => "scratch memory",
            Self::DynamicStack => "a size for its dynamic stack",
            Self::Queue => "the queue's address",
            Self::Apertures => "an aperture base",
            Self::DefaultQueue => "a default device queue",
            Self::CompletionAction => "a completion action",
        })
    }
}
