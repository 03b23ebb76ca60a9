//! `kpack size`

use std::path::PathBuf;

use kpack_base::Result;

use super::arguments::Format;
use super::terminal::{self, bar, size};
use crate::ops::{self, Share, SizeOptions, SizeReport, TreeSize};

const BAR_WIDTH: usize = 20;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Any file with GPU code, a wheel, an image, or a directory
    path: PathBuf,
    #[command(flatten)]
    options: SizeOptions,
    /// How many rows each table has at most
    #[arg(long, value_name = "N", default_value_t = 15)]
    top: usize,
    /// Also draw a picture that zooms and searches in a browser
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    #[command(flatten)]
    format: Format,
}

fn rest(rows: usize, top: usize) -> String {
    if rows > top { format!("\nand {} more", rows - top) } else { String::new() }
}

fn shares_table(title: &str, counted: &str, shares: &[Share], top: usize) -> String {
    let largest = shares.first().map_or(0, |share| share.bytes);
    let rows = shares.iter().take(top).map(|share| {
        [
            size(share.bytes),
            bar(share.bytes, largest, BAR_WIDTH),
            share.count.to_string(),
            share.name.clone(),
        ]
    });
    terminal::fitted_table([">size", "", counted, title], rows.collect()) + &rest(shares.len(), top)
}

fn on_disk_table(tree: &TreeSize) -> String {
    let kinds = [
        ("GPU code", tree.gpu_code_bytes),
        ("databases", tree.database_bytes),
        ("host code", tree.host_code_bytes),
        ("other files", tree.other_bytes),
        ("equal files", tree.equal_bytes),
        ("total", tree.total_bytes),
    ];
    let row = |(kind, bytes): (&str, u64)| {
        [size(bytes), bar(bytes, tree.total_bytes, BAR_WIDTH), kind.to_owned()]
    };
    terminal::fitted_table(
        [">on disk", "", "kind"],
        kinds.into_iter().filter(|kind| kind.1 > 0).map(row).collect(),
    )
}

fn show(report: &SizeReport, top: usize) -> Result<()> {
    terminal::notes(&report.notes);
    let on_disk = on_disk_table(&report.on_disk);
    let Some(largest) = report.files.first() else {
        return terminal::print(format_args!("{on_disk}\n\nNo GPU code was found."));
    };
    let rows = report.files.iter().take(top).map(|file| {
        [
            size(file.bytes),
            bar(file.bytes, largest.bytes, BAR_WIDTH),
            size(file.code_bytes),
            file.path.display().to_string(),
        ]
    });
    let left =
        report.on_disk.after_slim.iter().map(|gpu| format!("{} for {}", size(gpu.bytes), gpu.name));
    let left = Vec::from_iter(left).join(", ");
    let left = if left.is_empty() {
        left
    } else {
        format!("\nOf the whole, `kpack slim` would leave about {left}.")
    };
    let tables = [
        on_disk,
        terminal::fitted_table([">on disk", "", ">GPU code", "file"], rows.collect())
            + &rest(report.files.len(), top),
        shares_table("target", ">objects", &report.targets, top),
        shares_table("section", ">objects", &report.sections, top),
        shares_table("kernel", ">instances", &report.kernels, top),
    ];
    terminal::print(format_args!(
        "{}\n\nThe GPU code is {} once decoded.{left}",
        tables.join("\n\n"),
        size(report.code_bytes)
    ))
}

pub(super) fn run(Arguments { path, mut options, top, svg, format }: Arguments) -> Result<()> {
    options.progress = terminal::progress();
    let report = ops::size(&path, &options)?;
    if let Some(file) = &svg {
        ops::plan_size_picture(&report, file, &options)?.run()?;
    }
    format.print(&report, |report| show(report, top))
}
