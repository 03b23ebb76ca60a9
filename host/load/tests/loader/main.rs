//! The loader, on archives that are assembled here and so owe nothing to our writer.

mod install;
mod stamps;
