//! No command loses a file, leaks code or leaves a false record, whatever stops it.

mod disk;
mod power_cuts;
mod readers;
mod records;
mod replacing;
mod two_writers;
