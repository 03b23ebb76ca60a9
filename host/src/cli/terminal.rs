//! Results on standard output; notes, errors and progress on standard error.

use std::fmt::Display;
use std::io::{self, Write};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use kpack_base::text::printable;
use kpack_base::{InFile, Progress, Result};
use kpack_pack::ops::Notes;
use serde::Serialize;

use super::interrupt;

/// Prints a line or several, as text that cannot steer the terminal.
/// A reader that has gone, such as `head`, is no error.
pub(super) fn print(text: impl Display) -> Result<()> {
    match io::stdout().write_all(printable(&format!("{text}\n")).as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.in_file("standard output"),
    }
}

pub(super) fn print_json(value: &impl Serialize) -> Result<()> {
    print(escape_controls(serde_json::to_string_pretty(value).map_err(io::Error::from)?))
}

/// Compact JSON, for output that has a line for each of very many things.
pub(super) fn json_line(value: &impl Serialize) -> Result<String> {
    Ok(escape_controls(serde_json::to_string(value).map_err(io::Error::from)?))
}

/// JSON may leave the control characters from DEL on as they are, and some terminals obey them.
fn escape_controls(json: String) -> String {
    let is_left_raw = |c: char| c.is_control() && c != '\n';
    if !json.contains(is_left_raw) {
        return json;
    }
    json.chars()
        .map(|c| if is_left_raw(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() })
        .collect()
}

pub(super) fn complain(level: &str, text: impl Display) {
    let _ = writeln!(io::stderr(), "kpack: {level}: {}", printable(&text.to_string()));
}

pub(super) fn note(text: impl Display) {
    complain("note", text);
}

pub(super) fn notes(notes: &Notes) {
    notes.iter().for_each(note);
}

/// A bar that shows on a terminal only, and vanishes when the work is done. Ctrl-C cancels it.
pub(super) fn progress() -> Progress {
    let style =
        ProgressStyle::with_template("{wide_bar} {decimal_bytes}/{decimal_total_bytes} {eta}");
    let bar = ProgressBar::no_length().with_finish(ProgressFinish::AndClear);
    bar.set_style(style.expect("the template is valid"));
    let progress = Progress::new(move |done, total| {
        bar.set_length(total);
        bar.set_position(done);
        if done == total {
            bar.finish_and_clear();
        }
    });
    progress.cancelled_by(interrupt::catch())
}

/// Such as `13.9 MB`.
pub(super) fn size(bytes: u64) -> String {
    // A unit starts where the one below it would round to 1000.0.
    let units = [(999_950_000, 1e9, 2, "GB"), (999_950, 1e6, 1, "MB"), (1000, 1e3, 1, "KB")];
    match units.into_iter().find(|&(least, ..)| bytes >= least) {
        Some((_, unit, digits, name)) => format!("{:.digits$} {name}", bytes as f64 / unit),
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
    // A line break in a name would pass for another row.
    let tame = |cell: String| cell.replace(char::is_control, "\u{fffd}");
    let rows: Vec<_> = std::iter::once(titles).chain(rows).map(|row| row.map(tame)).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(100)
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

#[cfg(test)]
mod tests {
    #[test]
    fn a_size_never_rounds_to_a_thousand() {
        let sizes = [999, 1000, 999_949, 999_990, 999_990_000].map(super::size);
        assert_eq!(sizes, ["999 B", "1.0 KB", "999.9 KB", "1.0 MB", "1.00 GB"]);
    }
}
