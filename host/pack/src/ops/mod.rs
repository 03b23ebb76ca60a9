//! Every operation of the `kpack` command, as a function.
//!
//! Each takes options, and gives a report that serializes to what `--json` prints. One that writes
//! also has a `plan_` form, which makes every check and gives a [`Plan`] without writing anything.
//! The options hold a `Progress`, which hears how far the work has come and can cancel it.
//!
//! ```
//! use kpack_host::ops::{self, CheckOptions, PruneOptions, Reach, Selection};
//!
//! # let library = concat!(env!("CARGO_MANIFEST_DIR"), "/../../test_assets/hip/libfat.so");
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

mod artifacts;
mod check;
mod create;
mod diff;
mod extract;
mod join;
mod kernels;
mod list;
mod normalize;
#[doc(hidden)]
pub mod one_binary;
mod place;
mod prune;
mod relink;
mod scan;
mod size;
mod slim;
mod split;
mod unbundle;
mod update;
mod wheel;

pub use artifacts::*;
pub use check::*;
pub use create::*;
pub use diff::*;
pub use extract::*;
pub use join::*;
pub use kernels::*;
pub use list::*;
pub use normalize::*;
pub use place::*;
pub use prune::*;
pub use relink::*;
pub use scan::*;
pub use size::*;
pub use slim::*;
pub use split::*;
pub use unbundle::*;
pub use update::*;
pub use wheel::*;

pub use crate::note::{Note, NoteKind, Notes};
pub use crate::plan::{Action, Change, Plan};
pub use crate::pruning::Removal;
pub use crate::scan::contents::Filter;
pub use crate::splitting::{SplitOptions, SplitReport, WrittenArchive};
pub use crate::stripping::Stripped;
pub use crate::targets::{Reach, Selection, TargetId, TargetKind};
pub use crate::writer::{ArchiveReport, ManifestOptions, NewObject, write_manifest};
