//! Results on standard output; notes, errors and progress on standard error.

use std::fmt::Display;
use std::io::{self, Write};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use kpack_base::{InFile, Progress, Result};

/// Prints a line or several. A reader that has gone, such as `head`, is no error.
pub(super) fn print(text: impl Display) -> Result<()> {
    match io::stdout().write_all(format!("{text}\n").as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.in_file("standard output"),
    }
}

pub(super) fn print_json(value: &serde_json::Value) -> Result<()> {
    print(format_args!("{value:#}"))
}

pub(super) fn complain(level: &str, text: impl Display) {
    let _ = writeln!(io::stderr(), "kpack: {level}: {text}");
}

pub(super) fn note(text: impl Display) {
    complain("note", text);
}

/// A bar that shows on a terminal only, and vanishes when the last clone is dropped.
pub(super) fn progress() -> Progress {
    let style =
        ProgressStyle::with_template("{wide_bar} {decimal_bytes}/{decimal_total_bytes} {eta}");
    let bar = ProgressBar::no_length().with_finish(ProgressFinish::AndClear);
    bar.set_style(style.expect("the template is valid"));
    Progress::new(move |done, total| {
        bar.set_length(total);
        bar.set_position(done);
    })
}

/// Such as `13.9 MB`.
pub(super) fn size(bytes: u64) -> String {
    let units = [(1e9, 2, "GB"), (1e6, 1, "MB"), (1e3, 1, "KB")];
    match units.into_iter().find(|&(unit, ..)| bytes as f64 >= unit) {
        Some((unit, digits, name)) => format!("{:.digits$} {name}", bytes as f64 / unit),
        None => format!("{bytes} B"),
    }
}

/// Such as `1 object` or `2 objects`.
pub(super) fn count(number: usize, one: &str, many: &str) -> String {
    format!("{number} {}", if number == 1 { one } else { many })
}

/// Lines up rows under a heading. A title that starts with `>` aligns its column to the right.
pub(super) fn table<const N: usize>(
    heading: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let titles = heading.map(|title| title.trim_start_matches('>').to_owned());
    // Names come from files, and must not steer the terminal.
    let tame = |cell: String| cell.replace(char::is_control, "\u{fffd}");
    let rows: Vec<_> = std::iter::once(titles).chain(rows).map(|row| row.map(tame)).collect();
    let widths: [usize; N] = std::array::from_fn(|at| {
        rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0).min(100)
    });
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).zip(heading).map(|((cell, width), title)| {
            if title.starts_with('>') {
                format!("{cell:>width$}")
            } else {
                format!("{cell:width$}")
            }
        });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}
