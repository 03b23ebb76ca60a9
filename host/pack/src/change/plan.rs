//! Work that has been checked, and has not started.

use std::fmt;
use std::path::PathBuf;

use kpack_base::Result;
use kpack_install::json;
use serde::Serialize;

/// What happens to a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Action {
    /// It is new.
    Create,
    /// Something of that name is there, and gives way to it.
    Replace,
    /// It goes.
    Delete,
}

/// One file or link that a [`Plan`] changes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct PlannedChange {
    /// Where it is.
    #[serde(serialize_with = "json::path")]
    pub path: PathBuf,
    /// What happens to it.
    pub action: Action,
}

/// An operation that has passed every check that can be made before it writes. `R` is its report.
///
/// ```
/// # let library = concat!(env!("CARGO_MANIFEST_DIR"), "/../../test_assets/hip/libfat.so");
/// # let folder = tempfile::tempdir()?;
/// # let output = folder.path().join("out");
/// let plan = kpack_host::ops::plan_split(library.as_ref(), &output, &Default::default())?;
/// assert_eq!(plan.changes().len(), 6);
/// assert!(!output.exists());
/// assert_eq!(plan.run()?.archives.len(), 5);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "a plan does nothing until it is run"]
pub struct Plan<R> {
    changes: Vec<PlannedChange>,
    work: Box<dyn FnOnce() -> Result<R> + Send>,
}

impl<R> Plan<R> {
    /// Only the guard makes plans, so nothing is written that it has not seen.
    pub(super) fn approved(
        changes: Vec<PlannedChange>,
        work: impl FnOnce() -> Result<R> + Send + 'static,
    ) -> Self {
        Self { changes, work: Box::new(work) }
    }

    /// The files that it will write or delete, in order of their paths.
    pub fn changes(&self) -> &[PlannedChange] {
        &self.changes
    }

    /// Does the work. It first waits for any other run that works on the same files.
    pub fn run(self) -> Result<R> {
        (self.work)()
    }

    /// The same plan, with another form of its report.
    pub(crate) fn map<T>(self, convert: impl FnOnce(R) -> T + Send + 'static) -> Plan<T>
    where
        R: 'static,
    {
        Plan::approved(self.changes, move || (self.work)().map(convert))
    }

    /// One plan that runs several in turn, and makes its report from theirs.
    pub fn of_all<T: 'static>(
        plans: Vec<Plan<T>>,
        report: impl FnOnce(Vec<T>) -> R + Send + 'static,
    ) -> Self {
        let changes = plans.iter().flat_map(Plan::changes).cloned().collect();
        Self::approved(changes, move || {
            plans.into_iter().map(Plan::run).collect::<Result<_>>().map(report)
        })
    }
}

impl<R> fmt::Debug for Plan<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plan").field("changes", &self.changes).finish_non_exhaustive()
    }
}
