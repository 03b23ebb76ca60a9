//! The marker that a split binary carries in place of its GPU code.

#[cfg(feature = "alloc")]
use alloc::{string::ToString, vec::Vec};

use crate::limits::MARKER_BYTES;
use crate::msgpack::{self, List, Parsed, Reader, required};
use crate::stamp::{self, Stamp, TargetStamps};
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
    stamps: TargetStamps<'a>,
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
        let mut kernel_name = None;
        let mut search_paths = List::default();
        let mut stamps = List::default();
        reader.fields(1, |field, reader| {
            match field {
                "kernel_name" => kernel_name = Some(reader.str()?),
                "kpack_search_paths" => search_paths = reader.list(search_path)?,
                "build_stamps" => stamps = stamp::by_target(reader)?,
                _ => return Ok(false),
            }
            Ok(true)
        })?;
        let marker =
            Self { kernel_name: required(kernel_name, "kernel_name")?, search_paths, stamps };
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

    /// Each target that the binary was built for, with its stamp. An unstamped marker has none.
    pub fn stamps(&self) -> impl Iterator<Item = (&'a str, Stamp)> + use<'a> {
        self.stamps.clone()
    }

    /// The stamp for exactly this target. Of duplicates the last counts.
    pub fn stamp(&self, target: &str) -> Option<Stamp> {
        self.stamps().filter(|&(listed, _)| listed == target).last().map(|(_, stamp)| stamp)
    }
}

/// Encodes a marker as AMD's tools do: the paths first, and each length in its shortest form.
#[cfg(feature = "alloc")]
pub fn encode(kernel_name: &str, search_paths: &[impl AsRef<str>]) -> Vec<u8> {
    encode_stamped(kernel_name, search_paths, &[] as &[(&str, Stamp)])
}

/// Like [`encode`], and adds each target's stamp under a key that AMD's readers skip.
#[cfg(feature = "alloc")]
pub fn encode_stamped(
    kernel_name: &str,
    search_paths: &[impl AsRef<str>],
    stamps: &[(impl AsRef<str>, Stamp)],
) -> Vec<u8> {
    let mut marker = Vec::new();
    write_map_len(&mut marker, if stamps.is_empty() { 2 } else { 3 });
    write_str(&mut marker, "kpack_search_paths");
    write_array_len(&mut marker, search_paths.len());
    for path in search_paths {
        write_str(&mut marker, path.as_ref());
    }
    write_str(&mut marker, "kernel_name");
    write_str(&mut marker, kernel_name);
    if !stamps.is_empty() {
        write_str(&mut marker, "build_stamps");
        write_map_len(&mut marker, stamps.len());
        for (target, stamp) in stamps {
            write_str(&mut marker, target.as_ref());
            write_str(&mut marker, &stamp.to_string());
        }
    }
    marker
}

#[cfg(feature = "alloc")]
fn write_str(output: &mut Vec<u8>, text: &str) {
    match text.len() {
        len @ 0..32 => output.push(0xa0 | len as u8),
        len @ 32..256 => output.extend([0xd9, len as u8]),
        len => write_long_len(output, 0xda, len),
    }
    output.extend_from_slice(text.as_bytes());
}

#[cfg(feature = "alloc")]
fn write_array_len(output: &mut Vec<u8>, len: usize) {
    match len {
        0..16 => output.push(0x90 | len as u8),
        _ => write_long_len(output, 0xdc, len),
    }
}

#[cfg(feature = "alloc")]
fn write_map_len(output: &mut Vec<u8>, len: usize) {
    match len {
        0..16 => output.push(0x80 | len as u8),
        _ => write_long_len(output, 0xde, len),
    }
}

/// `tag` announces a length of 16 bits, and the tag after it one of 32 bits.
#[cfg(feature = "alloc")]
fn write_long_len(output: &mut Vec<u8>, tag: u8, len: usize) {
    if let Ok(len) = u16::try_from(len) {
        output.push(tag);
        output.extend(len.to_be_bytes());
    } else {
        output.push(tag + 1);
        output.extend((len as u32).to_be_bytes());
    }
}
