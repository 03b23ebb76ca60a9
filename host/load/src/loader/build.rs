//! Telling a binary's own archives from those of another build.

use kpack_core::archive::Index;
use kpack_core::marker::Marker;
use kpack_core::stamp::Stamp;

/// What a binary's marker says about the targets that it was built for.
#[derive(Debug)]
pub(super) struct Build<'a> {
    stamps: Vec<(&'a str, Stamp)>,
    /// The candidates of the request that the binary was built for.
    served: Vec<&'a str>,
}

/// Which code for one target is the binary's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expected {
    /// Any: the marker does not say, or the user chose the archive.
    Anything,
    /// Code with this stamp, or with none.
    Stamp(Stamp),
    /// None: the binary was built for another variant of the processor, which suits the GPU too.
    OtherVariant,
}

fn processor(target: &str) -> &str {
    target.split_once(':').map_or(target, |(processor, _)| processor)
}

impl<'a> Build<'a> {
    pub fn new(marker: &Marker<'a>, candidates: &'a [String]) -> Self {
        let stamps = Vec::from_iter(marker.stamps());
        let served = candidates
            .iter()
            .map(String::as_str)
            .filter(|id| stamps.iter().any(|(own, _)| own == id));
        Self { served: served.collect(), stamps }
    }

    pub fn expected(&self, target: &str) -> Expected {
        match self.stamps.iter().rfind(|&&(own, _)| own == target) {
            Some(&(_, stamp)) => Expected::Stamp(stamp),
            None if self.served.iter().any(|own| processor(own) == processor(target)) => {
                Expected::OtherVariant
            }
            // Another shard of the same build may have added this target.
            None => Expected::Anything,
        }
    }

    /// The targets that the binary was built for, if it is stamped and none of them is asked for.
    pub fn only_for(&self) -> Option<String> {
        if self.stamps.is_empty() || !self.served.is_empty() {
            return None;
        }
        // Sorted by insertion, since the standard sort would add kilobytes to the C library.
        let mut targets = Vec::new();
        for &(target, _) in &self.stamps {
            if let Err(position) = targets.binary_search(&target) {
                targets.insert(position, target);
            }
        }
        Some(targets.join(", "))
    }
}

impl Expected {
    /// Whether the binary may load an archive's code for `target`.
    pub fn admits(self, index: &Index, kernel_name: &str, target: &str) -> bool {
        match self {
            Self::Anything => true,
            Self::Stamp(own) => index.stamp(kernel_name, target).is_none_or(|found| found == own),
            Self::OtherVariant => false,
        }
    }

    /// Why an archive's code for `target` is another build's, if it is. An archive that has
    /// neither a stamp for the binary nor `key` is only for other binaries.
    pub fn objection(
        self,
        index: &Index,
        kernel_name: &str,
        key: &str,
        target: &str,
    ) -> Option<String> {
        match (self, index.stamp(kernel_name, target)) {
            (Self::Stamp(own), Some(found)) if found != own => {
                Some(format!("its stamp is {found}, and the binary's is {own}"))
            }
            (Self::OtherVariant, found) if found.is_some() || index.find(key, target).is_some() => {
                Some(format!("the binary was built for another variant of {}", processor(target)))
            }
            _ => None,
        }
    }
}
