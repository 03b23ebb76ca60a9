//! Which bundle stamps a new version of an archive gets.

use kpack_core::archive::Index;
use kpack_core::stamp::Stamp;
use kpack_install::key::Key;
use kpack_install::packed::{bundle_stamp, bundle_stamp_name};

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
        let bundles = bundle_stamp(objects.iter().map(|object| object.0));
        let is_new = is_stripped && archive.stamp(binary, target) == Some(Stamp::of(objects));
        let stamp =
            archive.stamp(&bundle_stamp_name(binary), target).or(is_new.then_some(bundles))?;
        Some((bundle_stamp_name(binary), target, stamp))
    });
    stamps.collect()
}
