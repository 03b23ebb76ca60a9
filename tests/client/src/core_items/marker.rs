//! `kpack_core::marker`

use std::fmt::Debug;

use kpack_core::Result;
use kpack_core::marker::Marker;

use crate::AutoTraits;

implements!(Marker<'static>: AutoTraits, Clone, Debug);

pub fn marker_parse<'a>(bytes: &'a [u8]) -> Result<Marker<'a>> {
    Marker::parse(bytes)
}

pub fn marker_measure<'a>(view: impl Fn(usize) -> &'a [u8]) -> Result<usize> {
    Marker::measure(view)
}

pub fn marker_kernel_name<'a>(marker: &Marker<'a>) -> &'a str {
    Marker::kernel_name(marker)
}

pub fn marker_search_paths<'a>(marker: &Marker<'a>) -> impl Iterator<Item = &'a str> + use<'a> {
    Marker::search_paths(marker)
}
