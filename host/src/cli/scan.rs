//! `kpack scan`

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::path::PathBuf;

use kpack_base::Result;
use kpack_pack::scan::Kind;
use serde::Serialize;

use super::arguments::Jobs;
use super::inventory::{self, Item};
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

#[derive(Serialize)]
struct Row<'a> {
    path: String,
    kind: &'static str,
    targets: Vec<&'a String>,
    bytes: &'a BTreeMap<String, u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    format: Option<&'a str>,
}

/// The broad kind, and what more is known.
fn describe(kind: &Kind) -> (&'static str, Option<&str>) {
    match kind {
        Kind::Bundled => ("bundled", None),
        Kind::Database(database) => ("database", Some(&database.name)),
        Kind::Symlink(_) => ("symlink", None),
        Kind::Split => ("opaque", Some("split")),
        Kind::Archive => ("opaque", Some("archive")),
        Kind::Bundle => ("opaque", Some("bundle")),
        Kind::Special => ("opaque", Some("special")),
        _ => ("opaque", None),
    }
}

fn print_json(arguments: &Arguments) -> Result<()> {
    let (mut text, mut lead) = (String::new(), '[');
    inventory::visit(&arguments.tree, arguments.jobs.jobs, |item| {
        let ((kind, format), bytes) = (describe(item.kind), &item.targets);
        let path = kpack_pack::split::binary::kernel_name(item.relative);
        let row = Row { path, kind, targets: bytes.keys().collect(), bytes, format };
        text.push(std::mem::replace(&mut lead, ','));
        text += &serde_json::to_string(&row).map_err(io::Error::from)?;
        if text.len() > 64 << 10 {
            return terminal::print(std::mem::take(&mut text));
        }
        text.push('\n');
        Ok(())
    })?;
    terminal::print(text + if lead == '[' { "[]" } else { "]" })
}

#[derive(Default)]
struct Totals {
    files: BTreeMap<&'static str, usize>,
    /// Bytes in bundles, archives and databases.
    costs: BTreeMap<String, [u64; 3]>,
}

impl Totals {
    fn add(&mut self, item: Item<'_>) {
        let (name, column) = match item.kind {
            Kind::Bundled => ("fat binaries", 0),
            Kind::Bundle => ("bundles", 0),
            Kind::Split => ("split binaries", 0),
            Kind::Archive => ("archives", 1),
            Kind::Database(_) => ("database files", 2),
            Kind::Symlink(_) => ("links", 0),
            _ => ("other files", 0),
        };
        *self.files.entry(name).or_default() += 1;
        for (target, bytes) in item.targets {
            let cost = &mut self.costs.entry(target).or_default()[column];
            *cost = cost.saturating_add(bytes);
        }
    }

    fn table(&self, with_bars: bool) -> String {
        let total = |costs: &[u64; 3]| costs.iter().fold(0, |sum, cost| cost.saturating_add(sum));
        let largest = self.costs.values().map(total).max().unwrap_or(0).max(1);
        let rows = self.costs.iter().map(|(target, costs)| {
            let [bundled, packed, databases] =
                costs.map(|it| if it == 0 { "-".into() } else { size(it) });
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
    if arguments.json {
        return print_json(&arguments);
    }
    let mut totals = Totals::default();
    inventory::visit(&arguments.tree, arguments.jobs.jobs, |item| {
        totals.add(item);
        Ok(())
    })?;
    totals
        .files
        .iter()
        .try_for_each(|(name, count)| terminal::print(format_args!("{name}: {count}")))?;
    if totals.costs.is_empty() {
        return terminal::print("There is no GPU code.");
    }
    terminal::print(format_args!("\n{}", totals.table(io::stdout().is_terminal())))
}
