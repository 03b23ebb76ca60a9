//! `kpack_host::cli`

use std::process::ExitCode;

use clap_complete::Shell;

pub fn completions(shell: Shell) -> String {
    kpack_host::cli::completions(shell)
}

pub fn definition() -> clap::Command {
    kpack_host::cli::definition()
}

pub fn main() -> ExitCode {
    kpack_host::cli::main()
}
