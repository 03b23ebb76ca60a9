//! The marker that a split binary carries in place of its GPU code.

use crate::limits::MARKER_BYTES;
use crate::msgpack::{self, List, Parsed, Reader, required};
use crate::{Error, Malformed, Result};

/// A binary's name in its archives, and where to look for those.
///
/// ```
/// use kpack_core::marker::Marker;
///
/// let marker = Marker::parse(b"\x82\xabkernel_name\xa4a.so\xb2kpack_search_paths\x91\xa7a.kpack")?;
/// assert_eq!(marker.kernel_name(), "a.so");
/// assert!(marker.search_paths().eq(["a.kpack"]));
/// # Ok::<(), kpack_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Marker<'a> {
    kernel_name: &'a str,
    search_paths: List<'a, Option<&'a str>>,
}

/// Paths that are not strings are skipped.
fn search_path<'a>(reader: &mut Reader<'a>) -> Parsed<Option<&'a str>> {
    reader.text_or_skip(2)
}

impl<'a> Marker<'a> {
    /// Parses the marker at the start of `bytes`. What follows it is ignored.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let len = Self::measure(|len| bytes.get(..len).unwrap_or_default())?;
        Self::parse_map(Reader::new(bytes.get(..len).unwrap_or_default())).map_err(Error::Marker)
    }

    /// Finds the length of a marker of which only the start is known.
    ///
    /// `view(n)` gives the first `n` bytes. It is never asked for a byte past the marker's end,
    /// which may be the end of mapped memory.
    pub fn measure(view: impl Fn(usize) -> &'a [u8]) -> Result<usize> {
        // Text that is no marker must not be taken for the head of something long.
        if !matches!(view(1), [0x80..=0x8f | 0xde | 0xdf]) {
            return Err(Error::Marker(Malformed::NotAMap));
        }
        msgpack::measure(view, MARKER_BYTES).map_err(Error::Marker)?.ok_or(Error::MarkerTooLarge)
    }

    fn parse_map(mut reader: Reader<'a>) -> Parsed<Self> {
        let (mut kernel_name, mut search_paths) = (None, List::default());
        reader.fields(1, |field, reader| {
            match field {
                "kernel_name" => kernel_name = Some(reader.str()?),
                "kpack_search_paths" => search_paths = reader.list(search_path)?,
                _ => return Ok(false),
            }
            Ok(true)
        })?;
        let marker = Self { kernel_name: required(kernel_name, "kernel_name")?, search_paths };
        required(marker.search_paths().next(), "kpack_search_paths")?;
        Ok(marker)
    }

    /// What comes before `#<index>` in the binary's archive keys.
    pub fn kernel_name(&self) -> &'a str {
        self.kernel_name
    }

    /// One or more paths, relative to the binary's directory, which may hold `@GFXARCH@`.
    pub fn search_paths(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.search_paths.clone().flatten()
    }
}
