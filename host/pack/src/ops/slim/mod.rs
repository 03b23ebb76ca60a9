//! Making an installed tree smaller for some GPUs, in place or as a copy.

mod caveats;
mod options;
mod plan;
mod work;

pub use options::{SlimOptions, SlimReport, SlimmedFile};
pub use plan::{plan_slim, slim};
