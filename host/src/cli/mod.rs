//! The `kpack` command. This is not part of the library's API.

mod arguments;
mod contents;
mod create;
mod extract;
mod kernels;
mod list;
mod place;
mod split;
mod terminal;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::{ErrorKind, Result};

/// Move AMD GPU code out of HIP libraries into one archive per GPU, and load it back
#[derive(Parser)]
#[command(name = "kpack", version)]
struct Kpack {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Move the GPU code of a binary or a tree into one archive per target
    Split(split::Arguments),
    /// List the code objects of an archive, bundle, binary or directory
    List(list::Arguments),
    /// Write code objects out as files
    Extract(extract::Arguments),
    /// Build an archive from files
    Create(create::Arguments),
    /// Show each kernel's registers, LDS and arguments
    Kernels(kernels::Arguments),
    /// Write the relocated image of one code object
    Place(place::Arguments),
}

impl Command {
    fn run(self) -> Result<()> {
        match self {
            Self::Split(arguments) => split::run(arguments),
            Self::List(arguments) => list::run(arguments),
            Self::Extract(arguments) => extract::run(arguments),
            Self::Create(arguments) => create::run(arguments),
            Self::Kernels(arguments) => kernels::run(arguments),
            Self::Place(arguments) => place::run(arguments),
        }
    }
}

/// Runs the command. The status is 0 for success, 1 for failure and 2 for wrong usage.
pub fn main() -> ExitCode {
    let Err(error) = Kpack::parse().command.run() else { return ExitCode::SUCCESS };
    terminal::complain("error", &error);
    ExitCode::from(if error.kind() == ErrorKind::InvalidArgument { 2 } else { 1 })
}
