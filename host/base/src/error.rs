//! The one error type of this crate.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use crate::text::printable;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of thing went wrong. The loading kinds match the C API's codes one to one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument makes no sense, or a buffer is too small.
    InvalidArgument,
    /// A file does not exist.
    FileNotFound,
    /// A file is damaged, past a limit, or not of the expected format.
    InvalidFormat,
    /// The file's format version is newer than this release.
    UnsupportedVersion,
    /// The archive has no such key for that target.
    KernelNotFound,
    /// An object does not decode to the size and checksum that its entry states.
    DecompressionFailed,
    /// Memory ran out.
    OutOfMemory,
    /// The feature is switched off or unknown to this release.
    NotImplemented,
    /// Reading or writing failed.
    Io,
    /// An archive's table of contents is malformed.
    MalformedToc,
    /// No file maps the address.
    PathDiscoveryFailed,
    /// A split binary's marker is malformed.
    InvalidMarker,
    /// None of the archives that a marker leads to exists.
    ArchiveNotFound,
    /// Archives exist, but none is for the requested targets.
    TargetNotFound,
    /// The input is well formed, but going on would lose or damage something.
    Refused,
    /// The caller cancelled the work, through its `Progress`.
    Cancelled,
    /// A kernel did not end within its time limit.
    TimedOut,
}

/// Why sound input was [refused](ErrorKind::Refused).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Refusal {
    /// A binary cannot be rewritten safely.
    Unrewritable,
    /// A change would break a binary's signature.
    Signed,
    /// GPU code would be lost.
    WouldLoseCode,
    /// An output would replace an input, or a file that is not known to be an earlier output.
    WouldOverwrite,
    /// Files from different builds would be mixed.
    OtherBuild,
    /// A name or a link leads outside the output folder, or to something that is not a file.
    UnsafePath,
    /// Another process is writing the file, or has just changed it.
    Busy,
    /// The input holds nothing that was asked for.
    NothingToDo,
    /// The input lacks a part, or has two that contradict each other.
    Inconsistent,
    /// The request fits several things.
    Ambiguous,
    /// The input is past a limit.
    PastLimit,
    /// None of the others.
    Other,
}

impl Refusal {
    /// The error that refuses for this reason.
    ///
    /// ```
    /// use kpack_host::Refusal;
    ///
    /// assert_eq!(Refusal::Signed.because("it is signed").refusal(), Some(Refusal::Signed));
    /// ```
    pub fn because(self, cause: impl Into<String>) -> Error {
        Error { refusal: self, ..Error::new(ErrorKind::Refused, cause) }
    }
}

/// A failure: its kind, the file concerned and the cause.
///
/// ```
/// use kpack_host::{Error, ErrorKind};
///
/// let error = Error::new(ErrorKind::Refused, "it is signed").in_file("a.dll");
/// assert_eq!(error.to_string(), "a.dll: it is signed");
/// ```
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    path: Option<PathBuf>,
    cause: String,
    refusal: Refusal,
    os_code: Option<i32>,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

// The source is only ever read, so no panic can leave it half changed.
impl UnwindSafe for Error {}
impl RefUnwindSafe for Error {}

impl Error {
    /// Makes an error that names no file yet.
    pub fn new(kind: ErrorKind, cause: impl Into<String>) -> Self {
        Self {
            kind,
            path: None,
            cause: cause.into(),
            refusal: Refusal::Other,
            os_code: None,
            source: None,
        }
    }

    /// Makes an error that says what `source` says, and keeps it.
    ///
    /// ```
    /// use kpack_host::{Error, ErrorKind};
    ///
    /// let error = Error::caused_by(ErrorKind::Io, std::fmt::Error);
    /// assert!(std::error::Error::source(&error).unwrap().is::<std::fmt::Error>());
    /// ```
    pub fn caused_by(
        kind: ErrorKind,
        source: impl std::error::Error + Send + Sync + 'static,
    ) -> Self {
        let error = Self::new(kind, source.to_string());
        Self { source: Some(Arc::new(source)), ..error }
    }

    /// Names the file, unless a deeper layer has named one.
    #[must_use]
    pub fn in_file(mut self, path: impl AsRef<Path>) -> Self {
        self.path.get_or_insert_with(|| path.as_ref().to_owned());
        self
    }

    /// The kind of failure.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The file concerned, if there is one.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// The cause, without the file's name.
    pub fn cause(&self) -> &str {
        &self.cause
    }

    /// The reason, if the kind is [`ErrorKind::Refused`].
    pub fn refusal(&self) -> Option<Refusal> {
        (self.kind == ErrorKind::Refused).then_some(self.refusal)
    }

    /// The operating system's code, such as `ENOSPC`, if a system call failed.
    ///
    /// ```
    /// let error = kpack_host::Archive::open("no such file").unwrap_err();
    /// assert_eq!(error.raw_os_error(), Some(2));
    /// assert!(std::error::Error::source(&error).unwrap().is::<std::io::Error>());
    /// ```
    pub fn raw_os_error(&self) -> Option<i32> {
        self.os_code
    }

    /// The same error, about another file.
    pub fn with_path(self, path: PathBuf) -> Self {
        Self { path: Some(path), ..self }
    }

    /// An error of the kind [`ErrorKind::InvalidFormat`].
    pub fn malformed(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidFormat, cause)
    }

    /// Says which part of the file the cause is about.
    pub fn about(mut self, part: impl fmt::Display) -> Self {
        self.cause = format!("{part}: {}", self.cause);
        self
    }

    /// Whether the process, not the file, is at fault: memory or descriptors ran out.
    pub fn is_exhaustion(&self) -> bool {
        #[cfg(unix)]
        const OUT_OF_DESCRIPTORS: &[i32] = &[libc::EMFILE, libc::ENFILE];
        #[cfg(windows)]
        const OUT_OF_DESCRIPTORS: &[i32] = &[4]; // ERROR_TOO_MANY_OPEN_FILES
        self.kind == ErrorKind::OutOfMemory
            || self.os_code.is_some_and(|code| OUT_OF_DESCRIPTORS.contains(&code))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Names come from files, and must not steer the terminal that shows them.
        if let Some(path) = &self.path {
            write!(f, "{}: ", printable(&path.to_string_lossy()))?;
        }
        f.write_str(&printable(&self.cause))
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.source.as_deref()?)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        // One of ours that crossed a `Read` or `Write` keeps its kind and file.
        let error = match error.downcast::<Self>() {
            Ok(ours) => return ours,
            Err(other) => other,
        };
        let kind = match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => ErrorKind::FileNotFound,
            io::ErrorKind::OutOfMemory => ErrorKind::OutOfMemory,
            _ => ErrorKind::Io,
        };
        Self { os_code: error.raw_os_error(), ..Self::caused_by(kind, error) }
    }
}

impl From<kpack_core::Error> for Error {
    fn from(error: kpack_core::Error) -> Self {
        use kpack_core::Error as Core;
        let kind = match error {
            Core::UnsupportedVersion(_) | Core::BundleVersion(_) => ErrorKind::UnsupportedVersion,
            Core::Toc(_) => ErrorKind::MalformedToc,
            Core::UnknownScheme(_) => ErrorKind::NotImplemented,
            Core::NoCodeForGpu => ErrorKind::TargetNotFound,
            Core::OrdinalOutOfRange(_) | Core::NoSuchKey => ErrorKind::KernelNotFound,
            Core::SizeMismatch(_)
            | Core::BadFrame
            | Core::BaseOutOfBounds
            | Core::BaseHasBase
            | Core::BaseTooLarge
            | Core::Checksum => ErrorKind::DecompressionFailed,
            Core::BufferTooSmall { .. } | Core::TooManyFeatures | Core::NeedsArchive => {
                ErrorKind::InvalidArgument
            }
            Core::OutOfMemory | Core::Unaddressable(_) => ErrorKind::OutOfMemory,
            Core::Read => ErrorKind::Io,
            Core::Marker(_) | Core::MarkerTooLarge => ErrorKind::InvalidMarker,
            _ => ErrorKind::InvalidFormat,
        };
        Self::caused_by(kind, error)
    }
}

impl From<kpack_core::code_object::Error<'_>> for Error {
    fn from(error: kpack_core::code_object::Error<'_>) -> Self {
        use kpack_core::code_object::Error as Code;
        let kind = match error {
            Code::UnsupportedVersion(_) => ErrorKind::UnsupportedVersion,
            Code::WrongGpu(_) => ErrorKind::TargetNotFound,
            Code::NoKernel(_) => ErrorKind::KernelNotFound,
            Code::UnresolvedSymbol(_) | Code::MisalignedBase(_) | Code::BaseTooHigh => {
                ErrorKind::Refused
            }
            _ => ErrorKind::InvalidFormat,
        };
        Self::new(kind, error.to_string())
    }
}

impl From<kpack_core::dispatch::Error<'_>> for Error {
    fn from(error: kpack_core::dispatch::Error<'_>) -> Self {
        use kpack_core::dispatch::Error as Dispatch;
        let kind = match error {
            Dispatch::Damaged(_) => ErrorKind::InvalidFormat,
            Dispatch::UnknownHiddenArgument(_) => ErrorKind::NotImplemented,
            _ => ErrorKind::InvalidArgument,
        };
        Self::new(kind, error.to_string())
    }
}

/// Names the file in a failed result.
pub trait InFile<T> {
    /// See [`Error::in_file`].
    fn in_file(self, path: impl AsRef<Path>) -> Result<T>;
}

impl<T, E: Into<Error>> InFile<T> for Result<T, E> {
    fn in_file(self, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|error| error.into().in_file(path))
    }
}
