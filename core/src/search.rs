//! The order in which a loader looks for an object, and what it reports when it finds none.

use crate::target::Target;

/// In a search path, this stands for each candidate target in turn.
pub const TARGET_PLACEHOLDER: &str = "@GFXARCH@";

/// The candidates of each target in turn. For each, a loader tries every archive that declares it.
///
/// ```
/// use kpack_core::{search, target::Target};
///
/// let asked = [Target::parse("gfx906:xnack-")?, Target::parse("gfx9-generic")?];
/// let order: Vec<_> = search::candidates(asked).map(|target| target.to_string()).collect();
/// assert_eq!(order, ["gfx906:xnack-", "gfx906", "gfx9-generic"]);
/// # Ok::<(), kpack_core::Error>(())
/// ```
pub fn candidates<'a>(
    targets: impl IntoIterator<Item = Target<'a>>,
) -> impl Iterator<Item = Target<'a>> {
    targets.into_iter().flat_map(|target| target.candidates())
}

/// The items of a path variable. Empty items are dropped, and the colon of a feature in an
/// archive's name does not end an item.
///
/// ```
/// let items = kpack_core::search::path_list(b"/a::b_gfx90a:xnack+.kpack:", b':');
/// assert!(items.eq([&b"/a"[..], b"b_gfx90a:xnack+.kpack"]));
/// ```
pub fn path_list(mut value: &[u8], separator: u8) -> impl Iterator<Item = &[u8]> {
    const FEATURES: [&[u8]; 4] = [b":xnack+", b":xnack-", b":sramecc+", b":sramecc-"];
    let ends_item = move |rest: &[u8]| {
        rest.first() == Some(&separator) && !FEATURES.iter().any(|name| rest.starts_with(name))
    };
    core::iter::from_fn(move || {
        let whole = Some(value).filter(|value| !value.is_empty())?;
        let end = (0..whole.len()).find(|&at| whole.get(at..).is_some_and(ends_item));
        let (item, rest) = whole.split_at_checked(end.unwrap_or(whole.len()))?;
        value = rest.get(1..).unwrap_or_default();
        Some(item)
    })
    .filter(|item| !item.is_empty())
}

/// Why a search found nothing. HIP skips a GPU on the first two and fails on the others, so a
/// loader reports the most serious miss that it met, and of equals the first.
///
/// ```
/// use kpack_core::search::Miss;
///
/// let mut miss = Miss::NoArchive;
/// for met in [Miss::NoKey, Miss::Damaged("first"), Miss::NoTarget, Miss::Damaged("second")] {
///     miss.note(met);
/// }
/// assert_eq!(miss, Miss::Damaged("first"));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Miss<E> {
    /// No archive opened.
    NoArchive,
    /// An archive opened, but declares no candidate.
    NoTarget,
    /// An archive declares a candidate, but lacks the key.
    NoKey,
    /// An archive's code for a candidate is from another build of the binary.
    OtherBuild,
    /// Memory or descriptors ran out while opening an archive, which may hold the object.
    Exhausted(E),
    /// An archive has the entry, and fetching it failed.
    Damaged(E),
}

impl<E> Miss<E> {
    /// Replaces this miss if `met` is more serious.
    pub fn note(&mut self, met: Self) {
        if met.seriousness() > self.seriousness() {
            *self = met;
        }
    }

    fn seriousness(&self) -> u8 {
        match self {
            Self::NoArchive => 0,
            Self::NoTarget => 1,
            Self::NoKey => 2,
            Self::OtherBuild => 3,
            Self::Exhausted(_) => 4,
            Self::Damaged(_) => 5,
        }
    }
}
