//! `kpack slim`

use std::path::PathBuf;

use kpack_base::Result;
use kpack_pack::ops::{self, Action, Reach, Selection, SlimOptions, SlimReport};

use super::arguments::{CompressFlag, Format, Jobs, Storage};
use super::stripping::StripFlags;
use super::terminal::{self, count, size};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// An install's folder, one file, or with -o a wheel
    path: PathBuf,
    /// The GPUs that must still work, or `native` for this machine's
    #[arg(long = "target", visible_aliases = ["keep", "targets"], value_name = "T,...", required = true)]
    keep: Vec<String>,
    /// Really change the files. Without it or -o, only print the plan
    #[arg(short, long)]
    yes: bool,
    /// Write a copy to this folder, and leave PATH as it is
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    #[command(flatten)]
    compress: CompressFlag,
    /// Split each ELF binary and attach the shim, which runs on any HIP and is smallest for large libraries
    #[arg(long, conflicts_with = "compress")]
    pack: bool,
    /// With --pack: attach this libkpack_hip.so in place of the built-in one
    #[arg(long, value_name = "FILE", requires = "pack")]
    shim: Option<PathBuf>,
    #[command(flatten)]
    storage: Storage,
    /// Change a signed Windows binary, and drop its signature
    #[arg(long)]
    drop_signature: bool,
    #[command(flatten)]
    stripping: StripFlags,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    jobs: Jobs,
}

/// `flag` is what would make a dry run a real one.
fn show(report: &SlimReport, flag: &str) -> Result<()> {
    terminal::notes(&report.notes);
    if report.files.is_empty() && report.removals.is_empty() {
        return terminal::print("There is nothing to slim.");
    }
    let mut rows: Vec<_> = report
        .files
        .iter()
        .map(|file| {
            let action = if file.packed { "pack" } else { "slim" };
            [
                action.to_owned(),
                size(file.bytes_before),
                size(file.bytes_after),
                file.path.display().to_string(),
            ]
        })
        .collect();
    // A database has thousands of files, so each folder gets one row.
    let deleted = Vec::from_iter(report.removals.iter().filter(|it| it.action == Action::Delete));
    for removals in deleted.chunk_by(|a, b| a.path.parent() == b.path.parent()) {
        let what = match removals {
            [only] => only.path.display().to_string(),
            _ => format!(
                "{} in {}",
                count(removals.len(), "file", "files"),
                removals[0].path.parent().unwrap_or(".".as_ref()).display()
            ),
        };
        rows.push([
            "prune".to_owned(),
            size(removals.iter().map(|removal| removal.bytes).sum()),
            size(0),
            what,
        ]);
    }
    terminal::print(terminal::table(["action", ">before", ">after", "file"], rows))?;
    let change = format!("{} to {}", size(report.bytes_before), size(report.bytes_after));
    if report.dry_run {
        return terminal::print(format_args!(
            "\nThis was a dry run. Add {flag} to go from {change}."
        ));
    }
    terminal::print(format_args!("\nWent from {change}."))?;
    report.wheel.iter().try_for_each(|wheel| {
        let bytes = wheel.metadata().map_or(0, |file| file.len());
        terminal::print(format_args!("Wrote {} ({})", wheel.display(), size(bytes)))
    })
}

pub(super) fn run(arguments: Arguments) -> Result<()> {
    let keep = Selection::parse(&arguments.keep, Reach::Loadable)?;
    let mut options = SlimOptions::default();
    options.dry_run = !arguments.yes && arguments.output.is_none();
    options.output = arguments.output;
    options.compress = arguments.compress.compress;
    options.pack = arguments.pack;
    options.write = arguments.storage.options();
    options.shim = arguments.shim;
    options.drop_signature = arguments.drop_signature;
    options.strip_debug = arguments.stripping.strip.strip_debug;
    options.debug_dir = arguments.stripping.debug_dir;
    options.threads = arguments.jobs.jobs;
    options.progress = terminal::progress();
    let is_wheel = arguments.path.extension().is_some_and(|extension| extension == "whl");
    let flag = if is_wheel { "-o FOLDER" } else { "--yes" };
    arguments
        .format
        .print(&ops::slim(&arguments.path, &keep, &options)?, |report| show(report, flag))
}
