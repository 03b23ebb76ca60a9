//! Which file an address of this process belongs to.

use std::ffi::{CStr, c_int, c_void};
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

/// The path by which the dynamic linker opened the library that maps `address`. Unlike the
/// kernel's name for the file, it may be a symbolic link. The main program has no such path.
pub fn library_name(address: usize) -> Option<PathBuf> {
    struct Search {
        address: usize,
        name: Option<PathBuf>,
    }
    unsafe extern "C" fn visit(
        info: *mut libc::dl_phdr_info,
        _: usize,
        data: *mut c_void,
    ) -> c_int {
        // SAFETY: the linker describes one image, and `data` is the search below.
        let (info, search) = unsafe { (&*info, &mut *data.cast::<Search>()) };
        // SAFETY: the linker states the number of headers.
        let headers = unsafe { std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
        let relative = search.address.wrapping_sub(info.dlpi_addr as usize);
        let maps_it = headers.iter().any(|header| {
            header.p_type == libc::PT_LOAD
                && relative.wrapping_sub(header.p_vaddr as usize) < header.p_memsz as usize
        });
        if maps_it && !info.dlpi_name.is_null() {
            // SAFETY: the name is a C string while the linker shows the image.
            let name = unsafe { CStr::from_ptr(info.dlpi_name) };
            search.name = (!name.is_empty()).then(|| path_from_bytes(name.to_bytes()));
        }
        maps_it.into()
    }
    let mut search = Search { address, name: None };
    // Not `dladdr`: it waits for the lock that `dlopen` holds while constructors call HIP.
    // SAFETY: `visit` only reads what it is shown, and writes `search`.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
    search.name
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
