//! `kpack relink`

use std::path::PathBuf;

use kpack_base::{Refusal, Result};
use kpack_pack::ops::{self, NormalizeOptions, RelinkOptions};

use super::arguments::{AnyHip, Format};
use super::terminal::{self, count, size};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A split binary; without --search-path, any number of binaries and directories
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Where its archives are, from its folder, such as ../.kpack/blas_@GFXARCH@.kpack
    #[arg(long, value_name = "P", num_args = 1.., required_unless_present_any = ["normalize", "any_hip", "shim"],
          value_parser = clap::builder::NonEmptyStringValueParser::new())]
    search_path: Vec<String>,
    #[command(flatten)]
    any_hip: AnyHip,
    /// Change a signed Windows binary, and drop its signature
    #[arg(long)]
    drop_signature: bool,
    /// Pin moved program header tables where old kernels look for them
    #[arg(long, conflicts_with_all = ["search_path", "drop_signature", "any_hip", "shim"])]
    normalize: bool,
    /// With --normalize: only report, and fail if any file needs it
    #[arg(long, conflicts_with_all = ["search_path", "any_hip", "shim"])]
    check: bool,
    /// With --normalize: also name the files that are left alone
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    format: Format,
}

pub(super) fn run(arguments: Arguments) -> Result<()> {
    if arguments.normalize {
        return normalize(&arguments);
    }
    let mut options = RelinkOptions::default();
    options.search_paths = arguments.search_path;
    options.any_hip = arguments.any_hip.any_hip;
    options.shim = arguments.any_hip.shim;
    options.drop_signature = arguments.drop_signature;
    options.progress = terminal::progress();
    arguments.format.print(&ops::relink(&arguments.paths, &options)?, |report| {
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
    let mut options = NormalizeOptions::default();
    options.dry_run = arguments.check;
    options.progress = terminal::progress();
    let report = ops::plan_normalize(&arguments.paths, &options)?.run()?;
    let needed = report.iter().filter(|binary| binary.needed).count();
    arguments.format.print(&report, |report| {
        for binary in report.iter().filter(|binary| binary.needed || arguments.verbose) {
            let state = match (binary.needed, arguments.check) {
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
            _ if arguments.check => Ok(()),
            _ => terminal::print(format_args!("Normalized {}", count(needed, "file", "files"))),
        }
    })?;
    if arguments.check && needed > 0 {
        let files = count(needed, "file needs", "files need");
        return Err(Refusal::Other.because(format!("{files} `kpack relink --normalize`")));
    }
    Ok(())
}
