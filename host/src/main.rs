//! The `kpack` command.

fn main() -> std::process::ExitCode {
    kpack_host::cli::main()
}
