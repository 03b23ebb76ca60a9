//! Every operation of the `kpack` command, as a function.
//!
//! Each takes options, and gives a report that serializes to what `--json` prints. One that writes
//! also has a `plan_` form, which makes every check and gives a [`Plan`] without writing anything.
//! The options hold a `Progress`, which reports how far the work has come and can cancel it.
//!
//! ```
//! use kpack_host::ops::{self, CheckOptions, PruneOptions, Reach, Selection};
//!
//! # let library = concat!(env!("CARGO_MANIFEST_DIR"), "/../test_assets/hip/libfat.so");
//! # let folder = tempfile::tempdir()?;
//! # let out = folder.path();
//! ops::split(library.as_ref(), out, &Default::default())?;
//!
//! let keep = Selection::parse(&["gfx1100"], Reach::Loadable)?;
//! assert_eq!(ops::prune(out, &keep, &PruneOptions::default())?.removals.len(), 4);
//!
//! let mut options = CheckOptions::default();
//! options.targets = keep;
//! assert_eq!(serde_json::to_value(ops::check(out, &options)?)?["ok"], true);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[cfg(all(feature = "hsa", feature = "roctx"))]
mod doctor;
#[cfg(feature = "hsa")]
mod load;

#[cfg(all(feature = "hsa", feature = "roctx"))]
pub use doctor::{DoctorOptions, DoctorReport, Finding, Section, doctor, start_hsa};
pub use kpack_dist::*;
pub use kpack_pack::ops::*;
#[cfg(feature = "hsa")]
pub use load::{LoadOptions, LoadReport, LoadedGpu, LoadedKernel, LoadedObject, load};
