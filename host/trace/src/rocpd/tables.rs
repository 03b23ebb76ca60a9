//! Inserting into the tables of one trace, whose names end in its GUID.

use rusqlite::{Connection, Statement};

pub(super) struct Tables {
    pub connection: Connection,
    pub guid: String,
}

impl Tables {
    /// Prepares the insertion of `columns`, which are separated by spaces.
    pub fn inserter(&self, table: &str, columns: &str) -> rusqlite::Result<Statement<'_>> {
        let names: Vec<_> = columns.split(' ').map(|name| format!("\"{name}\"")).collect();
        let places = vec!["?"; names.len()].join(", ");
        let names = names.join(", ");
        self.connection.prepare(&format!(
            "INSERT INTO rocpd_{table}_{} ({names}) VALUES ({places})",
            self.guid
        ))
    }

    /// Inserts a row of a small table, and returns its ID.
    pub fn insert(
        &self,
        table: &str,
        columns: &str,
        values: impl rusqlite::Params,
    ) -> rusqlite::Result<i64> {
        self.inserter(table, columns)?.insert(values)
    }
}
