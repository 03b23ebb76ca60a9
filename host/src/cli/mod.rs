//! The `kpack` command. This is not part of the library's API.

mod arguments;
mod artifacts;
mod check;
mod create;
mod diff;
mod doctor;
mod extract;
mod help;
mod interrupt;
mod join;
mod kernels;
pub mod keywords;
mod list;
mod load;
mod pack_tree;
mod place;
mod prune;
mod relaunch;
mod relink;
mod scan;
mod size;
mod slim;
mod split;
mod terminal;
mod trace;
mod unbundle;
mod update;
mod wheel;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use clap_complete::Shell;
use kpack_base::{ErrorKind, Result};
pub use kpack_pack::flags;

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
    /// Make an install, library or wheel smaller, by keeping only some GPUs' code
    Slim(slim::Arguments),
    /// Make split binaries fat again
    Join(join::Arguments),
    /// Show where the bytes go: by file, target, section and kernel
    Size(size::Arguments),
    /// Show which kernels came, went or changed between two builds
    Diff(diff::Arguments),
    /// List the code objects of an archive, bundle, binary or directory
    List(list::Arguments),
    /// Write code objects out as files
    Extract(extract::Arguments),
    /// Build an archive from files
    Create(create::Arguments),
    /// Add, replace or remove an archive's entries, or recompress it
    Update(update::Arguments),
    /// Show what a tree holds and what each target costs
    Scan(scan::Arguments),
    /// Find out, with no GPU, whether an install will run on one
    Check(check::Arguments),
    /// Delete the archives and database files that some GPUs cannot use
    Prune(prune::Arguments),
    /// Change where split binaries look for their archives, or attach the shim
    Relink(relink::Arguments),
    /// Split, recombine and verify the artifacts of a sharded ROCm build
    #[command(subcommand)]
    Artifacts(artifacts::Command),
    /// Split a Python wheel into host and device wheels
    #[command(subcommand)]
    Wheel(wheel::Command),
    /// Split a tree into one archive for a whole GPU family
    #[command(alias = "pack_tree")]
    PackTree(pack_tree::Arguments),
    /// Write out every entry of a binary's offload bundles
    Unbundle(unbundle::Arguments),
    /// Show each kernel's size, registers, LDS and arguments
    Kernels(kernels::Arguments),
    /// Put code-object loads, page faults and migrations on one timeline
    #[command(subcommand)]
    Trace(trace::Command),
    /// Write the relocated image of one code object
    Place(place::Arguments),
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: Shell,
    },
    /// Load onto the GPUs present, through HSA, and time each step
    Load(load::Arguments),
    /// Report the GPUs, HIP, HSA, roctx and the variables, and explain each miss
    Doctor(doctor::Arguments),
}

impl Command {
    fn run(self) -> Result<()> {
        match self {
            Self::Split(arguments) => split::run(arguments),
            Self::Slim(arguments) => slim::run(arguments),
            Self::Join(arguments) => join::run(arguments),
            Self::Size(arguments) => size::run(arguments),
            Self::Diff(arguments) => diff::run(arguments),
            Self::List(arguments) => list::run(arguments),
            Self::Extract(arguments) => extract::run(arguments),
            Self::Create(arguments) => create::run(arguments),
            Self::Update(arguments) => update::run(arguments),
            Self::Scan(arguments) => scan::run(arguments),
            Self::Check(arguments) => check::run(arguments),
            Self::Relink(arguments) => relink::run(arguments),
            Self::Prune(arguments) => prune::run(arguments),
            Self::Artifacts(command) => command.run(),
            Self::Wheel(command) => command.run(),
            Self::PackTree(arguments) => pack_tree::run(arguments),
            Self::Unbundle(arguments) => unbundle::run(arguments),
            Self::Kernels(arguments) => kernels::run(arguments),
            Self::Trace(command) => command.run(),
            Self::Place(arguments) => place::run(arguments),
            Self::Completions { shell } => terminal::print(completions(shell)),
            Self::Load(arguments) => load::run(arguments),
            Self::Doctor(arguments) => doctor::run(arguments),
        }
    }
}

/// Every subcommand and flag, for the manual pages.
pub fn definition() -> clap::Command {
    help::group_commands(Kpack::command())
}

/// The script that completes `kpack` in a shell.
pub fn completions(shell: Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut definition(), "kpack", &mut script);
    String::from_utf8_lossy(&script).into_owned()
}

/// Runs the command. The status is 0 for success, 1 for failure and 2 for wrong usage.
pub fn main() -> ExitCode {
    ExitCode::from(run(std::env::args_os()))
}

/// The same inside another program, such as Python. `relaunch` is how to start the command again.
pub fn main_in_host(words: Vec<OsString>, relaunch: Vec<OsString>) -> u8 {
    relaunch::set(relaunch);
    run(words)
}

fn run(words: impl IntoIterator<Item = OsString>) -> u8 {
    let result = definition()
        .try_get_matches_from(words)
        .and_then(|matches| Kpack::from_arg_matches(&matches))
        .map_err(|error| flags::cause_of(&error).unwrap_or_else(|| error.exit()))
        .and_then(|kpack| kpack.command.run());
    interrupt::pass_on();
    let Err(error) = result else { return 0 };
    terminal::complain("error", &error);
    if error.kind() == ErrorKind::InvalidArgument { 2 } else { 1 }
}
