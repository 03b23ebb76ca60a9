//! `kpack_core_status_t`, and which error becomes which.

use core::ffi::c_char;

use kpack_core::dispatch::Service;
use kpack_core::{Error, code_object, dispatch};

macro_rules! statuses {
    ($($name:ident = $number:literal, $text:literal;)*) => {
        #[derive(Clone, Copy)]
        #[repr(i32)]
        pub(crate) enum Status {
            $($name = $number),*
        }

        #[unsafe(no_mangle)]
        extern "C" fn kpack_core_status_text(status: i32) -> *const c_char {
            match status {
                $($number => $text.as_ptr(),)*
                _ => c"unknown status".as_ptr(),
            }
        }
    };
}

statuses! {
    Ok = 0, c"success";
    InvalidArgument = 1, c"an argument is null, empty or malformed";
    BufferTooSmall = 2, c"the buffer is too small";
    ReadFailed = 3, c"reading the archive failed";
    NotAnArchive = 4, c"not a kpack archive";
    DamagedArchive = 5, c"the archive is damaged, or its size is not exact";
    Unsupported = 6, c"this release does not support the version, compression or feature";
    TooLarge = 7, c"a size is past a limit of the format or of this machine";
    NoSuchKey = 8, c"the archive has no such key";
    NoCodeForGpu = 9, c"there is no code for this GPU";
    BadCodeObject = 10, c"not a sound, linked AMDGPU code object";
    UnresolvedSymbol = 11, c"an external symbol has no address";
    BadAddress = 12, c"a GPU address is misaligned or too high";
    NoSuchKernel = 13, c"the code object has no such kernel";
    ArgumentCount = 14, c"wrong argument count";
    ArgumentSize = 15, c"wrong argument size";
    BadGrid = 16, c"the grid is empty, too large or has other dimensions";
    GroupTooLarge = 17, c"the group is too large";
    RequiredGroupSize = 18, c"the kernel requires another group size";
    LdsTooLarge = 19, c"a group needs more LDS than there is";
    NeedsPrintf = 20, c"the kernel needs a printf buffer";
    NeedsHostcall = 21, c"the kernel needs a hostcall buffer";
    NeedsHeap = 22, c"the kernel needs a heap";
    NeedsScratch = 23, c"the kernel needs more scratch";
    NeedsDynamicStack = 24, c"the kernel needs a size for its dynamic stack";
    NeedsQueue = 25, c"the kernel needs the queue's address";
    NeedsApertures = 26, c"the kernel needs the apertures";
    NeedsDefaultQueue = 27, c"the kernel needs a default device queue";
    NeedsCompletionAction = 28, c"the kernel needs a completion action";
}

impl Status {
    /// Runs the body of a C function.
    pub fn of(body: impl FnOnce() -> Result<(), Self>) -> Self {
        body().err().unwrap_or(Self::Ok)
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        match error {
            Error::NotAnArchive => Self::NotAnArchive,
            Error::UnsupportedVersion(_) | Error::UnknownScheme(_) => Self::Unsupported,
            Error::TocTooLarge(_)
            | Error::TooManyEntries
            | Error::ObjectTooLarge(_)
            | Error::Unaddressable(_) => Self::TooLarge,
            Error::ZstdDisabled => Self::InvalidArgument,
            Error::NoSuchKey => Self::NoSuchKey,
            Error::NoCodeForGpu => Self::NoCodeForGpu,
            Error::BufferTooSmall { .. } => Self::BufferTooSmall,
            Error::Read => Self::ReadFailed,
            _ => Self::DamagedArchive,
        }
    }
}

impl From<code_object::Error<'_>> for Status {
    fn from(error: code_object::Error<'_>) -> Self {
        use code_object::Error;
        match error {
            Error::UnsupportedVersion(_)
            | Error::UnsupportedRelocation(_)
            | Error::UnsupportedTable(_) => Self::Unsupported,
            Error::WrongGpu(_) => Self::NoCodeForGpu,
            Error::UnresolvedSymbol(_) => Self::UnresolvedSymbol,
            Error::MisalignedBase(_) | Error::BaseTooHigh => Self::BadAddress,
            Error::BufferTooSmall { .. } => Self::BufferTooSmall,
            Error::Unaddressable(_) => Self::TooLarge,
            Error::NoKernel(_) => Self::NoSuchKernel,
            _ => Self::BadCodeObject,
        }
    }
}

impl From<dispatch::Error<'_>> for Status {
    fn from(error: dispatch::Error<'_>) -> Self {
        use dispatch::Error;
        match error {
            Error::ArgumentCount { .. } => Self::ArgumentCount,
            Error::ArgumentSize { .. } => Self::ArgumentSize,
            Error::MissingService(service) => service.into(),
            Error::Dimensions(_) | Error::EmptyGrid | Error::GridTooLarge => Self::BadGrid,
            Error::GroupTooLarge { .. } => Self::GroupTooLarge,
            Error::RequiredGroupSize(_) => Self::RequiredGroupSize,
            Error::LdsTooLarge { .. } => Self::LdsTooLarge,
            Error::ScratchTooSmall { .. } => Self::NeedsScratch,
            Error::BufferTooSmall { .. } => Self::BufferTooSmall,
            Error::MisalignedBuffer(_) | Error::BufferTooHigh | Error::MisalignedKernel => {
                Self::BadAddress
            }
            Error::Damaged(_) => Self::BadCodeObject,
            _ => Self::Unsupported,
        }
    }
}

impl From<Service> for Status {
    fn from(missing: Service) -> Self {
        match missing {
            Service::Printf => Self::NeedsPrintf,
            Service::Hostcall => Self::NeedsHostcall,
            Service::Heap => Self::NeedsHeap,
            Service::Scratch => Self::NeedsScratch,
            Service::DynamicStack => Self::NeedsDynamicStack,
            Service::Queue => Self::NeedsQueue,
            Service::Apertures => Self::NeedsApertures,
            Service::DefaultQueue => Self::NeedsDefaultQueue,
            Service::CompletionAction => Self::NeedsCompletionAction,
            _ => Self::Unsupported,
        }
    }
}
