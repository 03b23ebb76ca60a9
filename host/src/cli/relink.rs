//! `kpack relink`

use std::path::PathBuf;

use kpack_base::{Refusal, Result};

use super::arguments::Format;
use super::terminal::{self, count, size};
use crate::ops::{self, NormalizeOptions, RelinkOptions};

#[derive(clap::Args)]
#[command(mut_arg("search_paths", |flag| flag.required_unless_present_any(["normalize", "any_hip", "shim"])))]
#[command(mut_arg("check", |flag| flag.conflicts_with_all(["search_paths", "any_hip", "shim"])))]
#[command(mut_arg("check", |flag| flag.help("With --normalize: only report, and fail if any file needs it")))]
pub(super) struct Arguments {
    /// A split binary; without --search-path, any number of binaries and directories
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    options: RelinkOptions,
    /// Pin moved program header tables where old kernels look for them
    #[arg(long, conflicts_with_all = ["search_paths", "drop_signature", "any_hip", "shim"])]
    normalize: bool,
    #[command(flatten)]
    normalizing: NormalizeOptions,
    /// With --normalize: also name the files that are left alone
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    format: Format,
}

pub(super) fn run(mut arguments: Arguments) -> Result<()> {
    if arguments.normalize {
        return normalize(&arguments);
    }
    arguments.options.progress = terminal::progress();
    arguments.format.print(&ops::relink(&arguments.paths, &arguments.options)?, |report| {
        terminal::notes(&report.notes);
        for binary in &report.binaries {
            let shim = binary
                .shim
                .as_ref()
                .map_or(String::new(), |shim| format!(", and uses the shim {}", shim.display()));
            terminal::print(format_args!(
                "{} now searches {}{shim}",
                binary.path.display(),
                binary.search_paths.join(", ")
            ))?;
        }
        Ok(())
    })
}

fn normalize(arguments: &Arguments) -> Result<()> {
    let mut options = arguments.normalizing.clone();
    options.progress = terminal::progress();
    let report = ops::plan_normalize(&arguments.paths, &options)?.run()?;
    let needed = report.iter().filter(|binary| binary.needed).count();
    arguments.format.print(&report, |report| {
        for binary in report.iter().filter(|binary| binary.needed || arguments.verbose) {
            let state = match (binary.needed, options.dry_run) {
                (false, _) => "nothing to do".into(),
                (true, true) => "needs normalizing".into(),
                (true, false) => format!(
                    "normalized, {} to {}",
                    size(binary.bytes_before),
                    size(binary.bytes_after)
                ),
            };
            terminal::print(format_args!("{}: {state}", binary.path.display()))?;
        }
        match needed {
            0 => terminal::print("No file needs normalizing"),
            _ if options.dry_run => Ok(()),
            _ => terminal::print(format_args!("Normalized {}", count(needed, "file", "files"))),
        }
    })?;
    if options.dry_run && needed > 0 {
        let files = count(needed, "file needs", "files need");
        return Err(Refusal::Other.because(format!("{files} `kpack relink --normalize`")));
    }
    Ok(())
}
