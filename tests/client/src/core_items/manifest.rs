//! `kpack_core::manifest`

use std::fmt::Debug;

use kpack_core::Result;
use kpack_core::manifest::{Listed, Manifest};

use crate::AutoTraits;

implements!(Listed<'static>: AutoTraits, Copy, Debug, Eq);

pub fn listed_fields<'a>(listed: Listed<'a>) {
    let Listed { target, file, size, kernel_count, .. } = listed;
    let _: &'a str = target;
    let _: &'a str = file;
    let _: Option<u64> = size;
    let _: Option<u64> = kernel_count;
}

implements!(Manifest<'static>: AutoTraits, Clone, Debug);

pub fn manifest_parse<'a>(bytes: &'a [u8]) -> Result<Manifest<'a>> {
    Manifest::parse(bytes)
}

pub fn manifest_component<'a>(manifest: &Manifest<'a>) -> &'a str {
    Manifest::component(manifest)
}

pub fn manifest_prefix<'a>(manifest: &Manifest<'a>) -> &'a str {
    Manifest::prefix(manifest)
}

pub fn manifest_archives<'a>(
    manifest: &Manifest<'a>,
) -> impl ExactSizeIterator<Item = Listed<'a>> + use<'a> {
    Manifest::archives(manifest)
}
