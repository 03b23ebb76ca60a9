//! The system-call boundary of tracing.

pub mod kfd;
pub mod signals;
