//! Which file an address of this process belongs to.

use std::ops::Range;
use std::path::PathBuf;

use super::path_from_bytes;
use crate::{Error, ErrorKind, Result};

const MAPS: &str = "/proc/self/maps";

/// The file that maps `address`, and the offset in it. Data addresses work as well as code.
///
/// ```
/// static IN_THIS_PROGRAM: u8 = 1;
/// let (path, offset) = kpack_host::binary_containing((&raw const IN_THIS_PROGRAM).addr())?;
/// assert_eq!(std::fs::read(path)?[offset as usize], 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn binary_containing(address: usize) -> Result<(PathBuf, u64)> {
    let failed = |cause: String| Error::new(ErrorKind::PathDiscoveryFailed, cause);
    let maps = std::fs::read(MAPS).map_err(|error| failed(error.to_string()).in_file(MAPS))?;
    let address = address as u64;
    let Mapping { addresses, offset, name } = maps
        .split(|&byte| byte == b'\n')
        .filter_map(parse_mapping)
        .find(|mapping| mapping.addresses.contains(&address) && mapping.name.starts_with(b"/"))
        .ok_or_else(|| failed(format!("no file maps the address {address:#x}")))?;
    let mut path = path_from_bytes(name);
    if !path.exists() {
        // An upgrade unlinks a loaded library. Its name still says where the archives are.
        path = path_from_bytes(&with_newlines(name.strip_suffix(b" (deleted)").unwrap_or(name)));
    }
    Ok((path, offset + (address - addresses.start)))
}

/// Undoes the one escape that the kernel makes in a name.
fn with_newlines(mut name: &[u8]) -> Vec<u8> {
    let mut plain = Vec::new();
    while let Some((&byte, rest)) = name.split_first() {
        if let Some(after_escape) = name.strip_prefix(br"\012") {
            plain.push(b'\n');
            name = after_escape;
        } else {
            plain.push(byte);
            name = rest;
        }
    }
    plain
}

/// One line of [`MAPS`].
struct Mapping<'a> {
    addresses: Range<u64>,
    offset: u64,
    name: &'a [u8],
}

/// Parses `start-end permissions offset device inode name`. The name may hold spaces.
fn parse_mapping(line: &[u8]) -> Option<Mapping<'_>> {
    let hex = |text| u64::from_str_radix(text, 16).ok();
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let (start, end) = str::from_utf8(fields.next()?).ok()?.split_once('-')?;
    let offset = hex(str::from_utf8(fields.nth(1)?).ok()?)?;
    let name = fields.nth(2)?.trim_ascii_start();
    Some(Mapping { addresses: hex(start)?..hex(end)?, offset, name })
}
