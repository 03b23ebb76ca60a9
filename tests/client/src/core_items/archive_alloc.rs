//! What `alloc` adds to `kpack_core::archive`.

use std::borrow::Cow;
use std::fmt::Debug;
use std::panic::UnwindSafe;

use kpack_core::Result;
use kpack_core::archive::{Entry, Header, Index, Registry, Scheme};
use kpack_core::target::Target;

use crate::AutoTraits;

implements!(Index: AutoTraits, Debug);

pub fn index_parse(header: &Header, bytes: &[u8]) -> Result<Index> {
    Index::parse(header, bytes)
}

pub fn index_header(index: &Index) -> &Header {
    Index::header(index)
}

pub fn index_group(index: &Index) -> &str {
    Index::group(index)
}

pub fn index_family(index: &Index) -> &str {
    Index::family(index)
}

pub fn index_scheme(index: &Index) -> Scheme {
    Index::scheme(index)
}

pub fn index_targets(index: &Index) -> impl ExactSizeIterator<Item = &str> {
    Index::targets(index)
}

pub fn index_entries(index: &Index) -> impl ExactSizeIterator<Item = Entry<'_>> {
    Index::entries(index)
}

pub fn index_find<'s>(index: &'s Index, key: &str, target: &str) -> Option<Entry<'s>> {
    Index::find(index, key, target)
}

implements!(Registry<'static>: Send, Sync, Unpin, UnwindSafe, Debug, Default);

pub const fn registry_new<'a>() -> Registry<'a> {
    Registry::new()
}

pub fn registry_add<'a>(registry: &Registry<'a>, bytes: &'a [u8]) -> Result<()> {
    Registry::add(registry, bytes)
}

pub fn registry_remove<'a>(registry: &Registry<'a>, bytes: &[u8]) -> bool {
    Registry::remove(registry, bytes)
}

pub fn registry_load<'a>(
    registry: &Registry<'a>,
    key: &str,
    gpu: &Target<'_>,
) -> Result<Cow<'a, [u8]>> {
    Registry::load(registry, key, gpu)
}
