//! The root of `kpack_host`.

use std::fmt::{Debug, Display};
use std::path::{Path, PathBuf};

use kpack_core::archive::Index;
use kpack_host::{Archive, Error, ErrorKind, Loader, LoaderOptions, Result};

use crate::AutoTraits;

implements!(Archive: AutoTraits, Clone, Debug);

pub fn archive_open(path: impl AsRef<Path>) -> Result<Archive> {
    Archive::open(path)
}

pub fn archive_path(archive: &Archive) -> &Path {
    Archive::path(archive)
}

pub fn archive_index(archive: &Archive) -> &Index {
    Archive::index(archive)
}

pub fn archive_targets(archive: &Archive) -> impl ExactSizeIterator<Item = &str> {
    Archive::targets(archive)
}

pub fn archive_keys(archive: &Archive) -> Vec<&str> {
    Archive::keys(archive)
}

pub fn archive_object_size(archive: &Archive, key: &str, target: &str) -> Result<u64> {
    Archive::object_size(archive, key, target)
}

pub fn archive_fetch(archive: &Archive, key: &str, target: &str) -> Result<Vec<u8>> {
    Archive::fetch(archive, key, target)
}

pub fn archive_fetch_into(
    archive: &Archive,
    key: &str,
    target: &str,
    buffer: &mut [u8],
) -> Result<usize> {
    Archive::fetch_into(archive, key, target, buffer)
}

implements!(
    Error:
    AutoTraits, Clone, Debug, Display, From<kpack_core::Error>,
    From<kpack_core::code_object::Error<'static>>, From<std::io::Error>, std::error::Error
);

pub fn error_new(kind: ErrorKind, cause: impl Into<String>) -> Error {
    Error::new(kind, cause)
}

pub fn error_in_file(error: Error, path: impl AsRef<Path>) -> Error {
    Error::in_file(error, path)
}

pub fn error_kind(error: &Error) -> ErrorKind {
    Error::kind(error)
}

pub fn error_path(error: &Error) -> Option<&Path> {
    Error::path(error)
}

pub fn error_cause(error: &Error) -> &str {
    Error::cause(error)
}

implements!(ErrorKind: AutoTraits, Copy, Debug, Eq);

pub fn error_kind_variants(kind: ErrorKind) {
    match kind {
        ErrorKind::InvalidArgument => {}
        ErrorKind::FileNotFound => {}
        ErrorKind::InvalidFormat => {}
        ErrorKind::UnsupportedVersion => {}
        ErrorKind::KernelNotFound => {}
        ErrorKind::DecompressionFailed => {}
        ErrorKind::OutOfMemory => {}
        ErrorKind::NotImplemented => {}
        ErrorKind::Io => {}
        ErrorKind::MalformedToc => {}
        ErrorKind::PathDiscoveryFailed => {}
        ErrorKind::InvalidMarker => {}
        ErrorKind::ArchiveNotFound => {}
        ErrorKind::TargetNotFound => {}
        ErrorKind::Refused => {}
        _ => {}
    }
}

implements!(Loader: AutoTraits, Debug, Default);

pub fn loader_new(options: LoaderOptions) -> Loader {
    Loader::new(options)
}

pub fn loader_from_env() -> Loader {
    Loader::from_env()
}

pub fn loader_is_disabled(loader: &Loader) -> bool {
    Loader::is_disabled(loader)
}

pub fn loader_load(
    loader: &Loader,
    marker: &[u8],
    binary: &Path,
    index: u32,
    targets: &[&str],
) -> Result<Vec<u8>> {
    Loader::load(loader, marker, binary, index, targets)
}

implements!(LoaderOptions: AutoTraits, Clone, Debug, Default);

pub fn loader_options_fields(options: LoaderOptions) {
    let LoaderOptions { path, path_prefix, disabled, debug, .. } = options;
    let _: Vec<PathBuf> = path;
    let _: Vec<PathBuf> = path_prefix;
    let _: bool = disabled;
    let _: bool = debug;
}

pub fn loader_options_from_env() -> LoaderOptions {
    LoaderOptions::from_env()
}

pub fn result<T>(result: Result<T>) -> std::result::Result<T, Error> {
    result
}

pub fn result_with_other_error<T, E>(result: Result<T, E>) -> std::result::Result<T, E> {
    result
}

pub fn binary_containing(address: usize) -> Result<(PathBuf, u64)> {
    kpack_host::binary_containing(address)
}

/// `kpack_host::core` is the core crate itself.
pub fn core_error(error: kpack_host::core::Error) -> kpack_core::Error {
    error
}
