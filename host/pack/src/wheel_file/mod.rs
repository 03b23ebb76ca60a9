//! Writing wheels.

pub mod record;
pub mod sink;
