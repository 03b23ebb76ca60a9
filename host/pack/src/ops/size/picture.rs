//! The sizes as an SVG picture that zooms and searches.

use std::path::Path;

use inferno::flamegraph::{self, Direction, Options, TextTruncateDirection};
use kpack_base::output::{named_by_user, write_file};
use kpack_base::{InFile, Refusal, Result};

use super::report::SizeReport;
use crate::guard::{Content, Guard};
use crate::plan::Plan;

/// A name as one frame of a folded stack, where `;` parts frames `_[k]` is an annotation,
/// and a space comes before a count.
/// XML has no form for control characters.
fn frame(name: &str) -> String {
    name.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), "\u{fffd}")
        .replace(';', "\u{ff1b}")
        .replace("_[", "_\u{200b}[")
        .replace(' ', "\u{a0}")
}

/// Plans to draw a report to `file`: each file above its targets, sections and kernels.
pub fn plan_size_picture(report: &SizeReport, file: &Path) -> Result<Plan<()>> {
    if report.code_bytes == 0 {
        return Err(Refusal::NothingToDo.because("there is no GPU code to draw").in_file(file));
    }
    let line = |(stack, bytes): (&Vec<String>, &u64)| {
        format!("{} {bytes}", Vec::from_iter(stack.iter().map(|name| frame(name))).join(";"))
    };
    let lines: Vec<_> = report.stacks.iter().filter(|&(_, &bytes)| bytes > 0).map(line).collect();
    let mut options = Options::default();
    options.title = "GPU code by file, target, section and kernel".into();
    options.count_name = "bytes".into();
    options.name_type = "Part:".into();
    options.direction = Direction::Inverted;
    options.text_truncate_direction = TextTruncateDirection::Right;
    options.deterministic = true;
    let mut svg = Vec::new();
    flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), &mut svg)
        .in_file(file)?;

    let file = named_by_user(file)?;
    let mut guard = Guard::default();
    report
        .files
        .iter()
        .filter(|input| input.path.is_file())
        .for_each(|input| guard.reads(&input.path));
    guard.writes(file.clone(), Content::Named);
    guard.approve(move || write_file(&file, &svg))
}
