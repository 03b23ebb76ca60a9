//! How one part of a component fares on a GPU.

use std::collections::BTreeSet;
use std::path::PathBuf;

use kpack_base::Error;

use crate::component::{Collection, Files, Part};
use crate::note::{comma_separated, some_of};
use crate::targets::TargetId;

const NAMED_KEYS: usize = 5;

/// One entry of an archive.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct EntryId {
    /// The archive's real path.
    pub archive: PathBuf,
    /// The key.
    pub key: String,
    /// The target.
    pub target: String,
}

/// A file of a database that its library could not use.
#[derive(Clone, Debug)]
pub struct Fault {
    /// Its path.
    pub file: PathBuf,
    /// What is wrong with it.
    pub what: String,
    /// Whether it is not there at all.
    pub is_missing: bool,
    /// If not, it is only that this release cannot read it.
    pub is_certain: bool,
}

/// How one part fares on a GPU.
#[derive(Clone, Debug)]
pub enum Outcome {
    /// It has all its code.
    Loads {
        /// The setting of the GPU's features that it needs, if it does not load with each.
        only_on: Option<TargetId>,
        /// The entries of archives that it gets, each with whether a build stamp vouches for it.
        entries: Vec<(EntryId, bool)>,
    },
    /// MIOpen or rocFFT has no database for the GPU, and so compiles its kernels when it runs.
    Compiles,
    /// Its database works, but for the calls that need these files.
    Degraded(Vec<Fault>),
    /// It is hipSPARSELt, and this is not one of the few GPUs that that is made for.
    Optional,
    /// Its database has files for the GPU, but its library would fail on this one.
    Broken(Fault),
    /// This many of its bundles have only SPIR-V for the GPU.
    NeedsSpirv(usize),
    /// It cannot be read.
    Unreadable(Error),
    /// None of its code is for the GPU, but only for these labels.
    NotBuilt(BTreeSet<String>),
    /// It had code for the GPU before it was slimmed to these labels.
    Slimmed(BTreeSet<String>),
    /// Some of its bundles were not built for the GPU.
    PartlyBuilt {
        /// How many.
        lacking: usize,
        /// How many it has.
        bundles: usize,
    },
    /// Some of its bundles have no code for another GPU of the machine, so HIP rejects them.
    StoppedBy {
        /// That GPU's processor.
        neighbour: String,
        /// How many bundles fail.
        lacking: usize,
    },
    /// No archive is for the GPU. It has a line for each path that the loader tries.
    NoArchive(Vec<String>),
    /// An archive is for the GPU, but has lost some keys.
    MissingKeys {
        /// The keys.
        keys: Vec<String>,
        /// A line for each path that the loader tries.
        tried: Vec<String>,
    },
    /// The archive for the GPU is from another build.
    OtherBuild {
        /// Its path.
        archive: PathBuf,
        /// A line for each path that the loader tries.
        tried: Vec<String>,
    },
}

impl Outcome {
    pub(crate) const LOADS: Self = Self::Loads { only_on: None, entries: Vec::new() };

    /// How much is missing. Of two outcomes for one part, the greater is the worse.
    pub(crate) fn shortfall(&self) -> usize {
        match self {
            Self::Loads { only_on, .. } => usize::from(only_on.is_some()),
            Self::Compiles | Self::Degraded(_) => 1,
            Self::Broken(_) => usize::MAX - 1,
            Self::NeedsSpirv(lacking)
            | Self::PartlyBuilt { lacking, .. }
            | Self::StoppedBy { lacking, .. } => lacking + 1,
            Self::MissingKeys { keys, .. } => keys.len() + 1,
            _ => usize::MAX,
        }
    }

    /// Whether the part works.
    pub fn works(&self) -> bool {
        matches!(self, Self::Loads { .. } | Self::Compiles | Self::Degraded(_) | Self::Optional)
    }

    /// Whether it is known not to work.
    pub fn fails(&self) -> bool {
        let is_open = matches!(
            self,
            Self::NeedsSpirv(_)
                | Self::Unreadable(_)
                | Self::Broken(Fault { is_certain: false, .. })
        );
        !self.works() && !is_open
    }

    /// A sentence about the part, without its path.
    pub fn describe(&self, part: &Part<'_>, gpu: &TargetId) -> String {
        let only_for = |labels: &BTreeSet<String>| match comma_separated(labels) {
            list if list.is_empty() => list,
            list => format!(", only for {list}"),
        };
        match (self, part) {
            (Self::Loads { only_on: None, .. }, _) => format!("loads on {gpu}"),
            (Self::Loads { only_on: Some(only), .. }, _) => {
                format!("loads on {only}, but not on every {gpu}")
            }
            (Self::Compiles, Part::Files(files)) if files.collection.name() == "rocfft" => {
                format!(
                    "there is no cache for {gpu}, so rocFFT compiles its kernels when it runs; only time is lost"
                )
            }
            (Self::Compiles, _) => format!(
                "there are no files for {gpu}, so MIOpen compiles and tunes its kernels when it runs; only time is lost"
            ),
            (Self::Degraded(faults), _) => {
                Vec::from_iter(faults.iter().map(|fault| &*fault.what)).join("; ")
            }
            (Self::Optional, _) => format!(
                "hipSPARSELt serves few GPUs by design, and {gpu} is not among them; only its products of sparse matrices are lost"
            ),
            (Self::Broken(Fault { what, is_certain: false, .. }), _) => {
                format!("not examined, because {what}")
            }
            (Self::Broken(fault), _) => {
                format!("its library needs it on {gpu}, and {}", fault.what)
            }
            (Self::NeedsSpirv(_), _) => {
                format!("on {gpu} it depends on HIP compiling its SPIR-V, which was not examined")
            }
            (Self::Unreadable(error), _) => error.cause().to_owned(),
            (Self::NotBuilt(_), Part::Files(Files { collection: Collection::Archives, .. })) => {
                format!("no archive has code for {gpu}")
            }
            (Self::NotBuilt(labels), Part::Files(files)) => {
                format!(
                    "there are no {} files for {gpu}{}",
                    files.collection.name(),
                    only_for(labels)
                )
            }
            (Self::NotBuilt(labels), _) => {
                format!("it was not built for {gpu}{}", only_for(labels))
            }
            (Self::Slimmed(labels), _) => {
                format!("it was slimmed, and no longer has code for {gpu}{}", only_for(labels))
            }
            (Self::PartlyBuilt { lacking, bundles }, _) => {
                format!(
                    "{lacking} of its {bundles} bundles were not built for {gpu}, so their kernels fail there"
                )
            }
            (Self::StoppedBy { neighbour, .. }, _) => {
                format!(
                    "HIP fails on {gpu} too while it sees this machine's {neighbour}, for which there is no code"
                )
            }
            (Self::NoArchive(_), _) => {
                format!("it does not load on {gpu}: no archive has code for that GPU")
            }
            (Self::MissingKeys { keys, .. }, _) => {
                format!("it does not load on {gpu}: no archive has {}", some_of(keys, NAMED_KEYS))
            }
            (Self::OtherBuild { archive, .. }, _) => {
                format!("it does not run on {gpu}: {} is from another build", archive.display())
            }
        }
    }
}
