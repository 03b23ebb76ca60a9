//! Making an installed tree smaller for some GPUs, in place or as a copy.

mod caveats;
mod entry;
mod groups;
mod images;
mod keeping;
mod options;
mod pack;
mod plan;
mod prune;
mod rebundle;
mod removals;
mod smallest;
mod tasks;
mod twins;
mod unreached;
mod work;

pub use entry::{plan_slim, slim};
pub use options::{SlimOptions, SlimReport, SlimmedFile};
pub use prune::{PruneOptions, PruneReport, plan_prune, prune};
pub use removals::Removal;
