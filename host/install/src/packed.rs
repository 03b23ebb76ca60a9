//! A split binary, and the code that is installed for it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use kpack_base::input::Input;
use kpack_base::paths::real_path;
use kpack_base::{Error, ErrorKind, Result};
use kpack_binary::shim::is_from_shim;
use kpack_binary::{Linkage, SplitBinary, read_split_binary};
use kpack_core::archive::Index;
use kpack_core::stamp::Stamp;
use kpack_load::LoaderOptions;
use kpack_load::loader::Expected;
use kpack_load::loader::paths::SearchPaths;

use crate::archives::{ArchiveContents, Listings};
use crate::key::Key;

/// A binary's stamp for each target that it was built for.
pub type Stamps = BTreeMap<String, Stamp>;

/// A split binary, and what is installed where its marker leads.
#[derive(Debug)]
pub struct Packed {
    /// Its marker and wrappers.
    pub binary: SplitBinary,
    /// The path that the loader is given for it.
    pub loaded_as: PathBuf,
    /// What its keys start with.
    pub kernel_name: String,
    /// Those of its marker.
    pub stamps: Stamps,
    /// Where the loader looks.
    pub search_paths: SearchPaths,
    /// The real path of each archive that is there, in the loader's order.
    pub archives: Vec<PathBuf>,
    /// Whether it is a link, and some of those are beside the link where AMD's loader does not look.
    pub has_more_beside_link: bool,
    /// Why a manifest or folder on the way could not be read.
    pub unreadable: Option<Error>,
    /// Whether `ROCM_KPACK_PATH` names its archives, which then count whichever build they are from.
    takes_any_build: bool,
    has_shim: bool,
}

/// One archive's code of one binary for one target.
#[derive(Debug)]
pub struct Holding<'a> {
    /// The target.
    pub target: &'a str,
    /// The indices of the bundles that it has.
    pub bundles: &'a BTreeSet<u32>,
    /// Whether the loader skips it, because it is from another build.
    pub is_other_build: bool,
}

impl Packed {
    pub(crate) fn read(
        path: &Path,
        options: &LoaderOptions,
        listings: &mut Listings,
    ) -> Result<Self> {
        let input = Input::open(path)?;
        let binary = read_split_binary(&input)?;
        // HIP passes a library's real path, and the shim the one that it was opened by.
        let has_shim =
            Linkage::read(&input)?.is_some_and(|linkage| linkage.imports().any(is_from_shim));
        let is_resolved = path.is_symlink() && !has_shim;
        let loaded_as = if is_resolved { real_path(path) } else { path.to_owned() };
        let marker = binary.marker()?;
        let search_paths = SearchPaths::new(options, &marker, &loaded_as);
        let mut unreadable = None;
        let mut existing = |search_paths: &SearchPaths| {
            let mut archives = Vec::new();
            let list = &mut |folder: &Path, prefix: &str| listings.starting_with(folder, prefix);
            for found in search_paths.installed_archives(list) {
                match found.map(|archive| real_path(&archive)) {
                    Ok(archive) if archive.exists() && !archives.contains(&archive) => {
                        archives.push(archive)
                    }
                    Err(error) if error.is_exhaustion() => return Err(error),
                    Err(error) if error.kind() != ErrorKind::FileNotFound => {
                        unreadable = Some(error)
                    }
                    _ => {}
                }
            }
            Ok(archives)
        };
        // kpack's own loader also looks beside a link.
        let archives = existing(&SearchPaths::new(options, &marker, path))?;
        let has_more_beside_link = is_resolved && existing(&search_paths)?.len() < archives.len();
        Ok(Self {
            kernel_name: marker.kernel_name().to_owned(),
            stamps: marker.stamps().map(|(target, stamp)| (target.to_owned(), stamp)).collect(),
            takes_any_build: !options.path.is_empty(),
            has_shim,
            binary,
            loaded_as,
            search_paths,
            archives,
            has_more_beside_link,
            unreadable,
        })
    }

    /// The path that it was found by.
    pub fn path(&self) -> &Path {
        &self.binary.path
    }

    /// Whether it has the shim and archives of its own beside it, as `slim --pack` leaves it.
    pub fn is_packed_in_place(&self) -> bool {
        let name = self.kernel_name.rsplit('/').next().unwrap_or_default();
        let beside = format!("{}/{name}", crate::names::ARCHIVE_FOLDER);
        let first = self.binary.marker().ok().and_then(|marker| marker.search_paths().next());
        self.has_shim && first.is_some_and(|path| path.starts_with(&beside))
    }

    /// The key of one of its bundles.
    pub fn key(&self, index: u32) -> String {
        Key { name: &self.kernel_name, index }.to_string()
    }

    /// What an archive has under its keys.
    pub fn holdings<'a>(
        &'a self,
        archive: &'a ArchiveContents,
    ) -> impl Iterator<Item = Holding<'a>> {
        let held = archive.by_binary.get(&self.kernel_name).into_iter().flatten();
        held.map(|(target, bundles)| {
            let is_other_build = !self.takes_any_build
                && is_other_build(&self.stamps, &archive.catalog.index, &self.kernel_name, target);
            Holding { target, bundles, is_other_build }
        })
    }

    /// Whether an archive has every object that this build ever had for a target.
    pub(crate) fn is_all_in(&self, archive: &Index, target: &str) -> bool {
        let (name, own) = (&self.kernel_name, self.stamps.get(target).copied());
        let indices = BTreeSet::from_iter(self.binary.indices.iter().copied()).into_iter();
        let held = Vec::from_iter(
            indices.filter_map(|index| Some((index, archive.find(&self.key(index), target)?))),
        );
        let objects =
            held.iter().filter_map(|(index, entry)| Some((*index, entry.size?, entry.checksum?)));
        let bundles = bundle_stamp(held.iter().map(|&(index, _)| index));
        own == Some(Stamp::of(objects))
            || (archive.stamp(name, target) == own
                && archive.stamp(&bundle_stamp_name(name), target) == Some(bundles))
    }
}

/// Whether the loader skips an archive's code for a target, for a binary with these stamps.
pub fn is_other_build(stamps: &Stamps, archive: &Index, kernel_name: &str, target: &str) -> bool {
    stamps
        .get(target)
        .is_some_and(|&own| !Expected::Stamp(own).admits(archive, kernel_name, target))
}

/// A second stamp for stripped code, which says only which bundles had code for a target.
///
/// Computing the build stamp again tells a binary that was built without some code from an archive
/// that has lost it. Stripped objects no longer give that stamp. The indices are in ascending order.
pub fn bundle_stamp(indices: impl IntoIterator<Item = u32>) -> Stamp {
    Stamp::of(indices.into_iter().map(|index| (index, 0, 0)))
}

/// The name that a [`bundle_stamp`] has among an archive's build stamps.
pub fn bundle_stamp_name(kernel_name: &str) -> String {
    format!("{kernel_name}#bundles")
}
