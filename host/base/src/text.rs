//! Text from files and users, on its way to a terminal.

/// Text that cannot steer a terminal: every control character but the line feed is replaced.
pub fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', "\u{fffd}")
}

/// Such as `13.9 MB`.
pub fn size(bytes: u64) -> String {
    // A unit starts where the one below it would round to 1000.0.
    let units = [(999_950_000, 1e9, 2, "GB"), (999_950, 1e6, 1, "MB"), (1000, 1e3, 1, "KB")];
    match units.into_iter().find(|&(least, ..)| bytes >= least) {
        Some((_, unit, digits, name)) => format!("{:.digits$} {name}", bytes as f64 / unit),
        None => format!("{bytes} B"),
    }
}

/// Lines up rows under a heading. A title that starts with `>` aligns its column to the right.
/// A column is padded to at most 100 characters, so one long name does not widen every line.
pub fn table<'a>(
    heading: impl AsRef<[&'a str]>,
    rows: impl IntoIterator<Item: IntoIterator<Item = String>>,
) -> String {
    let heading = heading.as_ref();
    let titles =
        Vec::from_iter(heading.iter().map(|title| title.trim_start_matches('>').to_owned()));
    // A line break in a name would pass for another row.
    let tame = |cell: String| cell.replace(char::is_control, "\u{fffd}");
    let rows = rows.into_iter().map(|row| Vec::from_iter(row.into_iter().map(tame)));
    let rows = Vec::from_iter([titles].into_iter().chain(rows));
    let widths = Vec::from_iter((0..heading.len()).map(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(100)
    }));
    let line = |row: &Vec<String>| {
        let cells = row
            .iter()
            .zip(widths.iter().copied())
            .zip(heading)
            .filter(|&((_, width), _)| width > 0)
            .map(|((cell, width), title)| {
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
