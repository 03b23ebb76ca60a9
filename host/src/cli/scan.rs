//! `kpack scan`

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::path::PathBuf;

use kpack_base::Result;
use kpack_pack::ops::{self, FileKind, ScanOptions, ScannedFile};

use super::arguments::Jobs;
use super::terminal::{self, size};

const BAR_WIDTH: f64 = 30.0;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A directory, or one file
    tree: PathBuf,
    /// Print an array with one object per file and link
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    jobs: Jobs,
}

/// One file on each line, since a tree may have a million.
fn print_json(files: &[ScannedFile]) -> Result<()> {
    let mut text = String::new();
    for (position, file) in files.iter().enumerate() {
        text.push(if position == 0 { '[' } else { ',' });
        text += &terminal::json_line(file)?;
        text.push('\n');
    }
    terminal::print(text + if files.is_empty() { "[]" } else { "]" })
}

#[derive(Default)]
struct Totals {
    files: BTreeMap<&'static str, usize>,
    /// Bytes in bundles, archives and databases.
    costs: BTreeMap<String, [u64; 3]>,
}

impl Totals {
    fn add(&mut self, file: ScannedFile) {
        let (name, column) = match file.kind {
            FileKind::Fat => ("fat binaries", 0),
            FileKind::Bundle => ("bundles", 0),
            FileKind::Split => ("split binaries", 0),
            FileKind::Archive => ("archives", 1),
            FileKind::Database(_) => ("database files", 2),
            FileKind::Symlink => ("links", 0),
            _ => ("other files", 0),
        };
        *self.files.entry(name).or_default() += 1;
        for (target, bytes) in file.bytes {
            let cost = &mut self.costs.entry(target).or_default()[column];
            *cost = cost.saturating_add(bytes);
        }
    }

    fn table(&self, with_bars: bool) -> String {
        let total = |costs: &[u64; 3]| costs.iter().fold(0, |sum, cost| cost.saturating_add(sum));
        let largest = self.costs.values().map(total).max().unwrap_or(0).max(1);
        let rows = self.costs.iter().map(|(target, costs)| {
            let [bundled, packed, databases] =
                costs.map(|cost| if cost == 0 { "-".into() } else { size(cost) });
            let width = (BAR_WIDTH * total(costs) as f64 / largest as f64).ceil() as usize;
            let bar = "█".repeat(if with_bars { width } else { 0 });
            [target.clone(), bundled, packed, databases, size(total(costs)), bar]
        });
        terminal::table(
            ["target", ">in bundles", ">in archives", ">in databases", ">total", ""],
            rows,
        )
    }
}

pub(super) fn run(arguments: Arguments) -> Result<()> {
    let mut options = ScanOptions::default();
    options.threads = arguments.jobs.jobs;
    let report = ops::scan(&arguments.tree, &options)?;
    if arguments.json {
        return print_json(&report.files);
    }
    let mut totals = Totals::default();
    report.files.into_iter().for_each(|file| totals.add(file));
    for (name, count) in &totals.files {
        terminal::print(format_args!("{name}: {count}"))?;
    }
    if totals.costs.is_empty() {
        return terminal::print("There is no GPU code.");
    }
    terminal::print(format_args!("\n{}", totals.table(io::stdout().is_terminal())))
}
