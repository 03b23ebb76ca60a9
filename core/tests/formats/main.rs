//! Every parser, on input that is assembled here and so owes nothing to our writer.

mod archive;
mod build;
mod bundle;
mod limits;
mod manifest;
mod marker;
mod objects;
mod reader;
mod stamps;
mod targets;
mod zstd;
