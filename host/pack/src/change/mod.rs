//! The only way in which an operation writes.
//!
//! It tells a [`Guard`] what it reads and writes, and gets a [`Plan`] if nothing can be lost:
//!
//! 1. No output lands on an input, outside the output folder, or where it may not: `guard`.
//! 2. Only what its content proves to be expendable is replaced: `replacing` and `ledger`.
//! 3. No archive is replaced that another binary needs: `needed`.
//! 4. No archive of another build stays where a new binary would find it. That takes the code
//!    itself, so `splitting::stale` and `recombine` decide it.
//!
//! Running the plan hands the operation a [`Change`], which holds the lock, flushes and names the
//! files in a safe order, and updates the packages' `records`.

pub mod access;
mod guard;
mod ledger;
mod mirror;
mod needed;
mod plan;
mod records;
mod replacing;
mod writing;

pub use guard::{Guard, check_apart};
pub use kpack_base::output::Stage;
pub use ledger::is_ledger;
pub use mirror::Mirror;
pub use plan::{Action, Plan, PlannedChange};
pub use records::Records;
pub use replacing::{Content, Entries, check_loses_no_entry};
pub use writing::Change;
