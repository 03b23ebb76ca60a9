//! The system-call boundary: what differs between operating systems.

mod unix;

pub(crate) use unix::*;
