//! The `kpack` command.

fn main() {}
