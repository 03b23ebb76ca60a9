//! The examples in the manual.

use std::path::Path;
use std::process::Command;

use crate::product::{build_dir, root};

/// The text of each fenced block of a page that is marked with this language.
pub fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = std::fs::read_to_string(root().join(page)).unwrap();
    let fenced = text.split("```").skip(1).step_by(2);
    fenced
        .filter_map(|block| Some(block.strip_prefix(language)?.strip_prefix('\n')?.to_owned()))
        .collect()
}

/// Runs a line of shell with the built `kpack` on the path. Both streams come as one text.
pub fn run(folder: &Path, line: &str) -> String {
    let path = format!("{}:/usr/bin:/bin", build_dir().display());
    let mut shell = Command::new("sh");
    shell
        .current_dir(folder)
        .env_clear()
        .env("PATH", path)
        .args(["-c", &format!("exec 2>&1; {line}")]);
    String::from_utf8_lossy(&shell.output().unwrap().stdout).into_owned()
}

/// Runs each `$` line of a page's `console` blocks, and compares what it prints with the page.
/// Returns how many there were.
pub fn assert_prints_what_it_shows(page: &str, folder: &Path) -> usize {
    let text = format!("\n{}", blocks(page, "console").concat());
    let examples = Vec::from_iter(text.split("\n$ ").skip(1));
    for example in &examples {
        let (line, shown) = example.split_once('\n').unwrap_or((example, ""));
        let printed = run(folder, line);
        let [shown_lines, printed_lines] =
            [shown, &printed].map(|text| Vec::from_iter(text.trim_end().lines()));
        assert!(
            agree(&shown_lines, &printed_lines),
            "{page}: $ {line}\n--- shown\n{shown}\n--- printed\n{printed}"
        );
    }
    examples.len()
}

/// A line of `…` stands for any lines. Sizes may differ by a twentieth, as they move with the compiler.
fn agree(shown: &[&str], printed: &[&str]) -> bool {
    let is_alike = |(a, b): (&str, &str)| match (a.parse::<f64>(), b.parse::<f64>()) {
        (Ok(x), Ok(y)) if a.contains('.') => (x - y).abs() <= x / 20.0,
        _ => a == b,
    };
    match (shown, printed) {
        (["…", rest @ ..], _) => {
            (0..=printed.len()).any(|skipped| agree(rest, &printed[skipped..]))
        }
        ([first, rest @ ..], [line, more @ ..]) => {
            let [a, b] = [first, line].map(|line| Vec::from_iter(line.split_whitespace()));
            a.len() == b.len() && a.into_iter().zip(b).all(is_alike) && agree(rest, more)
        }
        _ => shown.is_empty() && printed.is_empty(),
    }
}
