//! `kpack scan`

use std::collections::BTreeMap;
use std::path::PathBuf;

use kpack_base::Result;

use super::terminal::{self, size};
use crate::ops::{self, ScanOptions, ScannedFile};
use crate::scan::Kind;

const BAR_WIDTH: usize = 30;
const NOT_EXAMINED: &str = "not examined";

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A directory, a wheel, or one file
    tree: PathBuf,
    /// Print an array with one object per file and link
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: ScanOptions,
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
    /// Bytes in bundles, archives, databases and loose code objects.
    costs: BTreeMap<String, [u64; 4]>,
}

impl Totals {
    fn add(&mut self, file: ScannedFile) {
        let (name, column) = match file.kind {
            _ if file.database.is_some() || file.kind == Kind::PackedFile => ("database files", 2),
            Kind::Fat => ("fat binaries", 0),
            Kind::Bundle => ("bundles", 0),
            Kind::Object => ("object files", 0),
            Kind::StaticLibrary => ("static libraries", 0),
            Kind::Split => ("split binaries", 0),
            Kind::Archive => ("archives", 1),
            Kind::CodeObject => ("code objects", 3),
            Kind::Unexamined(_) => (NOT_EXAMINED, 0),
            Kind::Symlink(_) => ("links", 0),
            _ => ("other files", 0),
        };
        *self.files.entry(name).or_default() += 1;
        for (target, bytes) in file.bytes {
            let cost = &mut self.costs.entry(target).or_default()[column];
            *cost = cost.saturating_add(bytes);
        }
    }

    fn table(&self, with_bars: bool) -> String {
        let total = |costs: &[u64; 4]| costs.iter().fold(0, |sum, cost| cost.saturating_add(sum));
        let largest = self.costs.values().map(total).max().unwrap_or(0);
        let has_loose = self.costs.values().any(|&[.., loose]| loose > 0);
        let rows = self.costs.iter().map(|(target, costs)| {
            let [bundled, packed, databases, loose] =
                costs.map(|cost| if cost == 0 { "-".into() } else { size(cost) });
            let loose = if has_loose { loose } else { String::new() };
            let bar = terminal::bar(total(costs), largest, if with_bars { BAR_WIDTH } else { 0 });
            [target.clone(), bundled, packed, databases, loose, size(total(costs)), bar]
        });
        let loose = if has_loose { ">loose" } else { "" };
        terminal::table(
            ["target", ">in bundles", ">in archives", ">in databases", loose, ">total", ""],
            rows,
        )
    }
}

pub(super) fn run(Arguments { tree, json, mut options }: Arguments) -> Result<()> {
    options.progress = terminal::progress();
    let report = ops::scan(&tree, &options)?;
    terminal::notes(&report.notes);
    if json {
        return print_json(&report.files);
    }
    let mut totals = Totals::default();
    report.files.into_iter().for_each(|file| totals.add(file));
    for (name, count) in &totals.files {
        terminal::print(format_args!("{name}: {count}"))?;
    }
    if totals.costs.is_empty() && totals.files.contains_key(NOT_EXAMINED) {
        return terminal::print("There is no GPU code in the files that were examined.");
    }
    if totals.costs.is_empty() {
        return terminal::print("There is no GPU code.");
    }
    terminal::print(format_args!("\n{}", totals.table(terminal::width().is_some())))
}
