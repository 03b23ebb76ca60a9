//! Offload bundles: finding them in a file, reading their payloads, and making new ones.

mod encode;
mod read;
mod stream;

pub use encode::{NewBundle, Strip};
pub use read::{Bundle, Payload, PayloadReader, read_all};
