//! `kpack_core::target`

use std::fmt::{Debug, Display};

use kpack_core::Result;
use kpack_core::target::{TRIPLE, Target};

use crate::AutoTraits;

const _: &str = TRIPLE;

implements!(Target<'static>: AutoTraits, Copy, Debug, Display);

pub fn target_parse<'a>(text: &'a str) -> Result<Target<'a>> {
    Target::parse(text)
}

pub fn target_processor<'a>(target: &Target<'a>) -> &'a str {
    Target::processor(target)
}

pub fn target_features<'a>(target: &Target<'a>) -> impl Iterator<Item = &'a str> + Clone + use<'a> {
    Target::features(target)
}

pub fn target_generic<'a>(target: &Target<'a>) -> Option<Target<'a>> {
    Target::generic(target)
}

pub fn target_candidates<'a>(
    target: &Target<'a>,
) -> impl Iterator<Item = Target<'a>> + Clone + use<'a> {
    Target::candidates(target)
}

pub fn target_preference<'a>(target: &Target<'a>, id: &str) -> Option<u16> {
    Target::preference(target, id)
}

pub fn target_is<'a>(target: &Target<'a>, id: &str) -> bool {
    Target::is(target, id)
}
