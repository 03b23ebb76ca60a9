//! Text from files and users, on its way to a terminal.

/// Text that cannot steer a terminal: every control character but the line feed is replaced.
pub fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', "\u{fffd}")
}
