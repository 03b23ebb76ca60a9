//! `kpack load`

use std::path::PathBuf;

use kpack_base::{Refusal, Result};

use super::terminal::{self, count};
use crate::ops::{self, LoadOptions, LoadReport, LoadedObject};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A split or fat binary, an archive, a bundle, a code object, or a directory of them
    path: PathBuf,
    #[command(flatten)]
    options: LoadOptions,
    /// Print one object with the times, and every kernel's address and sizes
    #[arg(long)]
    json: bool,
}

fn table(objects: &[LoadedObject]) -> String {
    let row = |key: &str, target: &str, objects: &[LoadedObject]| {
        let time = |step: fn(&LoadedObject) -> f64| {
            format!("{:.2}", objects.iter().map(step).sum::<f64>())
        };
        [
            key.to_owned(),
            target.to_owned(),
            terminal::size(objects.iter().map(|object| object.size).sum()),
            objects.iter().map(|object| object.kernels.len()).sum::<usize>().to_string(),
            time(|object| object.read_ms),
            time(|object| object.load_ms),
            time(|object| object.freeze_ms),
            time(|object| object.find_ms),
            time(|object| object.unload_ms),
        ]
    };
    let each =
        objects.iter().map(|object| row(&object.key, &object.target, std::slice::from_ref(object)));
    let total = (objects.len() > 1).then(|| row("total", "", objects));
    let heading =
        ["key", "target", ">size", ">kernels", ">read", ">load", ">freeze", ">find", ">unload"];
    terminal::table(heading, each.chain(total))
}

fn show(report: &LoadReport) -> Result<()> {
    terminal::print(format_args!("{} started in {:.2} ms", report.runtime, report.start_ms))?;
    for gpu in &report.gpus {
        terminal::print(format_args!("\nGPU {}: {} {}", gpu.index, gpu.target, gpu.name))?;
        let is_empty = gpu.objects.is_empty();
        terminal::print(if is_empty { "nothing was loaded".into() } else { table(&gpu.objects) })?;
    }
    let objects = || report.gpus.iter().flat_map(|gpu| &gpu.objects);
    terminal::print(format_args!(
        "\nFroze {} with {}; shut down in {:.2} ms. Times are in milliseconds",
        count(objects().count(), "object", "objects"),
        count(objects().map(|object| object.kernels.len()).sum(), "kernel", "kernels"),
        report.shut_down_ms
    ))
}

/// A library's hundred bundles tend to fail alike, so only the first few are spelled out.
fn complain(level: &str, gpu: usize, messages: &[String], shown: usize) {
    for message in messages.iter().take(shown) {
        terminal::complain(level, format_args!("GPU {gpu}: {message}"));
    }
    if messages.len() > shown {
        let more = messages.len() - shown;
        terminal::note(format_args!("GPU {gpu}: and {more} more; --json lists them"));
    }
}

pub(super) fn run(Arguments { path, options, json }: Arguments) -> Result<()> {
    let report = ops::load(&path, &options)?;
    if json {
        terminal::print_json(&report)?;
    } else {
        show(&report)?;
        for gpu in &report.gpus {
            complain("note", gpu.index, &gpu.skipped, 1);
            complain("error", gpu.index, &gpu.errors, 5);
        }
    }
    let cause = match report.gpus.iter().map(|gpu| gpu.errors.len()).sum() {
        _ if report.ok => return Ok(()),
        0 => "it has no code for any GPU here".to_owned(),
        errors => format!("{} did not load", count(errors, "object", "objects")),
    };
    Err(Refusal::Other.because(cause).in_file(path))
}
