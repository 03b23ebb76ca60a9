//! The root of `kpack_core`.

use std::fmt::{Debug, Display};

use kpack_core::{Error, Malformed, Name, Result};

use crate::AutoTraits;

implements!(Error: AutoTraits, Copy, Debug, Display, Eq, std::error::Error);

pub fn error_variants(error: Error) {
    match error {
        Error::NotAnArchive => {}
        Error::UnsupportedVersion(value) => {
            let _: u64 = value;
        }
        Error::TocOutOfBounds(value) => {
            let _: u64 = value;
        }
        Error::TocChecksum => {}
        Error::Toc(value) => {
            let _: Malformed = value;
        }
        Error::TocTooLarge(value) => {
            let _: u64 = value;
        }
        Error::TooManyEntries => {}
        Error::UnknownScheme(value) => {
            let _: Name = value;
        }
        Error::ZstdDisabled => {}
        Error::NoSuchKey => {}
        Error::NoCodeForGpu => {}
        Error::OrdinalOutOfRange(value) => {
            let _: u64 = value;
        }
        Error::BrokenChain => {}
        Error::ObjectOutOfBounds => {}
        Error::ObjectTooLarge(value) => {
            let _: u64 = value;
        }
        Error::SizeMismatch(value) => {
            let _: u64 = value;
        }
        Error::BadFrame => {}
        Error::Checksum => {}
        Error::BufferTooSmall { needed } => {
            let _: usize = needed;
        }
        Error::Unaddressable(value) => {
            let _: u64 = value;
        }
        Error::Read => {}
        Error::OutOfMemory => {}
        Error::Marker(value) => {
            let _: Malformed = value;
        }
        Error::MarkerTooLarge => {}
        Error::Manifest(value) => {
            let _: Malformed = value;
        }
        Error::NotABundle => {}
        Error::BundleTruncated => {}
        Error::BundleVersion(value) => {
            let _: u16 = value;
        }
        Error::BundleMethod(value) => {
            let _: u16 = value;
        }
        Error::BundleDamaged => {}
        Error::TooManyFeatures => {}
        _ => {}
    }
}

implements!(Malformed: AutoTraits, Copy, Debug, Display, Eq, std::error::Error);

pub fn malformed_variants(malformed: Malformed) {
    match malformed {
        Malformed::Truncated => {}
        Malformed::Reserved => {}
        Malformed::TooDeep => {}
        Malformed::NotAMap => {}
        Malformed::NotAnArray => {}
        Malformed::NotAString => {}
        Malformed::NotAnInteger => {}
        Malformed::NotABoolean => {}
        Malformed::Missing(value) => {
            let _: &'static str = value;
        }
        Malformed::TrailingBytes => {}
        _ => {}
    }
}

implements!(Name: AutoTraits, Copy, Debug, Display, Eq);

pub fn name_as_str(name: &Name) -> &str {
    Name::as_str(name)
}

pub fn result<T>(result: Result<T>) -> std::result::Result<T, Error> {
    result
}

pub fn result_with_other_error<T, E>(result: Result<T, E>) -> std::result::Result<T, E> {
    result
}
