//! `kpack_core::search`

use kpack_core::search::TARGET_PLACEHOLDER;
use kpack_core::target::Target;

const _: &str = TARGET_PLACEHOLDER;

pub fn candidates<'a>(
    targets: impl IntoIterator<Item = Target<'a>>,
) -> impl Iterator<Item = Target<'a>> {
    kpack_core::search::candidates(targets)
}
