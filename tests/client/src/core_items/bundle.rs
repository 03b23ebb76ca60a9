//! `kpack_core::bundle`

use std::fmt::Debug;
use std::ops::Range;

use kpack_core::Result;
use kpack_core::bundle::{Bundle, Compressed, Entry, Method, Plain};

use crate::AutoTraits;

implements!(Bundle<'static>: AutoTraits, Clone, Debug);

pub fn bundle_variants<'a>(bundle: Bundle<'a>) {
    match bundle {
        Bundle::Plain(value) => {
            let _: Plain<'a> = value;
        }
        Bundle::Compressed(value) => {
            let _: Compressed = value;
        }
        _ => {}
    }
}

pub fn bundle_has_magic(bytes: &[u8]) -> bool {
    Bundle::has_magic(bytes)
}

pub fn bundle_parse<'a>(bytes: &'a [u8]) -> Result<Bundle<'a>> {
    Bundle::parse(bytes)
}

implements!(Compressed: AutoTraits, Copy, Debug, Eq);

pub fn compressed_fields(compressed: Compressed) {
    let Compressed { method, header_size, size, plain_size, .. } = compressed;
    let _: Method = method;
    let _: u64 = header_size;
    let _: Option<u64> = size;
    let _: u64 = plain_size;
}

implements!(Entry<'static>: AutoTraits, Clone, Debug, Eq);

pub fn entry_fields<'a>(entry: Entry<'a>) {
    let Entry { id, range, .. } = entry;
    let _: &'a str = id;
    let _: Range<u64> = range;
}

pub fn entry_is_host<'a>(entry: &Entry<'a>) -> bool {
    Entry::is_host(entry)
}

pub fn entry_target<'a>(entry: &Entry<'a>) -> Option<&'a str> {
    Entry::target(entry)
}

implements!(Method: AutoTraits, Copy, Debug, Eq);

pub fn method_variants(method: Method) {
    match method {
        Method::Zlib => {}
        Method::Zstd => {}
        _ => {}
    }
}

implements!(Plain<'static>: AutoTraits, Clone, Debug);

pub fn plain_size<'a>(plain: &Plain<'a>) -> u64 {
    Plain::size(plain)
}

pub fn plain_entries<'a>(plain: &Plain<'a>) -> impl Iterator<Item = Entry<'a>> + use<'a> {
    Plain::entries(plain)
}
