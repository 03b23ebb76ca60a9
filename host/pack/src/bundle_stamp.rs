//! A second stamp for stripped code, which says only which bundles had code for a target.
//!
//! `check` tells a binary that was built without some code from an archive that has lost it, by
//! computing the build stamp again. Stripped objects no longer give that stamp.

use kpack_core::archive::Index;
use kpack_core::stamp::Stamp;

use crate::key::Key;

/// The name that it has among an archive's build stamps.
pub(crate) fn name(kernel_name: &str) -> String {
    format!("{kernel_name}#bundles")
}

/// The stamp for these bundles, in ascending order.
pub(crate) fn of(indices: impl IntoIterator<Item = u32>) -> Stamp {
    Stamp::of(indices.into_iter().map(|index| (index, 0, 0)))
}

/// The names, targets and stamps for a new version of an archive: those that it has, and if it is
/// being stripped, one for all code that is still as it was built.
pub(crate) fn after_revision(archive: &Index, is_stripped: bool) -> Vec<(String, &str, Stamp)> {
    let mut code = std::collections::BTreeMap::<_, Vec<_>>::new();
    for entry in archive.entries() {
        if let (Some(key), Some(size), Some(sum)) =
            (Key::parse(entry.key), entry.size, entry.checksum)
        {
            code.entry((key.name, entry.target)).or_default().push((key.index, size, sum));
        }
    }
    let stamps = code.into_iter().filter_map(|((binary, target), mut objects)| {
        objects.sort_unstable();
        let bundles = of(objects.iter().map(|object| object.0));
        let is_new = is_stripped && archive.stamp(binary, target) == Some(Stamp::of(objects));
        let stamp = archive.stamp(&name(binary), target).or(is_new.then_some(bundles))?;
        Some((name(binary), target, stamp))
    });
    stamps.collect()
}
