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
