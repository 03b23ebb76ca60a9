//! The operations on installs, archives and binaries. `kpack_host::ops` describes them.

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
mod relink;
mod scan;
mod size;
mod slim;
mod split;
mod unbundle;
mod update;

pub use check::*;
pub use create::*;
pub use diff::*;
pub use extract::*;
pub use join::*;
pub use kernels::*;
pub use list::*;
pub use normalize::*;
pub use place::*;
pub use relink::*;
pub use scan::*;
pub use size::*;
pub use slim::*;
pub use split::*;
pub use unbundle::*;
pub use update::*;

pub use crate::change::{Action, Plan, PlannedChange};
pub use crate::filter::Filter;
pub use crate::outlook::{NeededOverride, Outlook, Unserved};
pub use crate::splitting::{SplitOptions, SplitReport, WrittenArchive};
pub use crate::stripping::Stripped;
pub use crate::writer::{ArchiveReport, ManifestOptions, NewObject, write_manifest};
pub use kpack_install::note::{Note, NoteKind, Notes};
pub use kpack_install::targets::{Reach, Selection, TargetId, TargetKind};
