//! Results on standard output; notes, errors and progress on standard error.

#![expect(clippy::disallowed_methods, reason = "the command prints here")]

pub(super) use kpack_base::text::table;
use std::fmt::Display;
use std::io::{self, Write};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use kpack_base::text::printable;

use crate::ops::{NeededOverride, Notes, Outlook};
pub(super) use kpack_base::text::size;
use kpack_base::{InFile, Progress, Result};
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

/// What a result needs on the GPUs that it was made for, and what will not run on them.
pub(super) fn outlook(outlook: &Outlook) -> Result<()> {
    for NeededOverride { target, variable, components, .. } in &outlook.overrides {
        let others = match components.len() - 1 {
            0 => " has".to_owned(),
            more => format!(" and {more} more have"),
        };
        print(format_args!(
            "\nOn {target}, set {variable} for your programs, because {}{others} no code for that GPU itself. AMD does not support this.",
            components[0].display()
        ))?;
    }
    for unserved in outlook.will_not_run.chunk_by(|a, b| a.target == b.target) {
        let lines = unserved
            .iter()
            .map(|component| format!("\n  {}: {}", component.path.display(), component.reason));
        print(format_args!(
            "\nWill not run on {}:{}",
            unserved[0].target,
            String::from_iter(lines)
        ))?;
    }
    Ok(())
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

/// The width of the terminal, if standard output is one.
pub(super) fn width() -> Option<usize> {
    let terminal = console::Term::stdout();
    terminal.is_term().then(|| terminal.size().1.into())
}

/// Text of at most `width` characters. Names differ at both ends, so its middle is what goes.
pub(super) fn shortened(text: &str, width: usize) -> String {
    let count = text.chars().count();
    if count <= width {
        return text.to_owned();
    }
    let tail = width / 4;
    let head = width.saturating_sub(tail + 1);
    text.chars().take(head).chain(['…']).chain(text.chars().skip(count - tail)).collect()
}

/// A bar whose length shows `part` beside `largest`.
pub(super) fn bar(part: u64, largest: u64, width: usize) -> String {
    "█".repeat((width as f64 * part as f64 / largest.max(1) as f64).ceil() as usize)
}

/// Like [`table`], and on a terminal the columns of text are shortened until the lines fit.
pub(super) fn fitted_table<const N: usize>(heading: [&str; N], rows: Vec<[String; N]>) -> String {
    table(
        heading,
        match width() {
            Some(width) => fit(heading, rows, width),
            None => rows,
        },
    )
}

fn fit<const N: usize>(
    heading: [&str; N],
    mut rows: Vec<[String; N]>,
    width: usize,
) -> Vec<[String; N]> {
    const NARROWEST: usize = 10;
    let mut widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .fold(heading[column].trim_start_matches('>').len(), usize::max)
            .min(width)
    });
    while widths.iter().map(|width| width + 2).sum::<usize>() > width + 2 {
        let of_text = (0..N).filter(|&column| {
            !heading[column].starts_with('>')
                && !heading[column].is_empty()
                && widths[column] > NARROWEST
        });
        let Some(widest) = of_text.max_by_key(|&column| widths[column]) else { break };
        widths[widest] -= 1;
    }
    for row in &mut rows {
        row.iter_mut().zip(widths).for_each(|(cell, width)| *cell = shortened(cell, width));
    }
    rows
}

/// Such as `1 object` or `2 objects`.
pub(super) fn count(number: usize, one: &str, many: &str) -> String {
    format!("{number} {}", if number == 1 { one } else { many })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_table_is_shortened_to_the_width() {
        let heading = ["kernel", ">size", "arguments"];
        let rows = vec![
            ["k".repeat(500), "1234".into(), "a".repeat(90)],
            ["short".into(), "1".into(), "b".into()],
        ];
        let text = super::table(heading, super::fit(heading, rows, 80));
        assert_eq!(text.lines().map(|line| line.chars().count()).max(), Some(80));
        assert!(text.contains("1234") && text.contains("short"));
    }

    #[test]
    fn a_size_never_rounds_to_a_thousand() {
        let sizes = [999, 1000, 999_949, 999_990, 999_990_000].map(super::size);
        assert_eq!(sizes, ["999 B", "1.0 KB", "999.9 KB", "1.0 MB", "1.00 GB"]);
    }
}
