//! Writing records as a ROCpd database.

mod rows;
mod schema;
mod tables;

use std::path::Path;

use kpack_base::output::Output;
use kpack_base::topology::Topology;
use kpack_base::{Error, ErrorKind, InFile, Result};
pub(super) use rows::Rows;
use rusqlite::Connection;
use tables::Tables;

use super::log::TracedProcess;

/// The file is not the database until it is renamed, so nothing needs to survive a crash.
const SETTINGS: &str = "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; \
    PRAGMA locking_mode = EXCLUSIVE; PRAGMA foreign_keys = OFF; BEGIN;";

/// Turns what SQLite said about the database at `path` into our error.
pub(super) fn failure_in(path: &Path) -> impl Fn(rusqlite::Error) -> Error {
    move |error| Error::caused_by(ErrorKind::Io, error).in_file(path)
}

pub(super) struct Rocpd<'a> {
    tables: Tables,
    output: Output,
    origin: &'a TracedProcess,
    topology: &'a Topology,
}

impl<'a> Rocpd<'a> {
    pub fn create(path: &Path, origin: &'a TracedProcess, topology: &'a Topology) -> Result<Self> {
        let output = Output::alone(path)?;
        let guid = format!("{:016x}{:016x}", origin.hash, origin.pid);
        // An absolute path cannot be taken for a URI.
        let connection =
            Connection::open(std::path::absolute(output.temporary_path()).in_file(path)?)
                .map_err(failure_in(path))?;
        connection
            .execute_batch(&format!("{SETTINGS}{}", schema::statements(&guid)))
            .map_err(failure_in(path))?;
        Ok(Self { tables: Tables { connection, guid }, output, origin, topology })
    }

    /// Writes what describes the machine, and lets `add` write the records.
    pub fn fill(&mut self, add: impl FnOnce(&mut Rows<'_>) -> Result<()>) -> Result<()> {
        add(&mut Rows::new(&self.tables, self.origin, self.topology)
            .map_err(failure_in(self.output.path()))?)
    }

    pub fn finish(self) -> Result<Output> {
        let connection = self.tables.connection;
        let closed =
            connection.execute_batch("COMMIT").and(connection.close().map_err(|(_, error)| error));
        closed.map_err(failure_in(self.output.path()))?;
        Ok(self.output)
    }
}
