//! The sizes as an SVG picture that zooms and searches.

use std::path::Path;

use inferno::flamegraph::{self, Direction, Options, TextTruncateDirection};
use kpack_base::output::named_by_user;
use kpack_base::{InFile, Refusal, Result};

use super::measure::SizeOptions;
use super::report::SizeReport;
use crate::change::{Content, Guard, Plan, Stage, access};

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
pub fn plan_size_picture(
    report: &SizeReport,
    file: &Path,
    options: &SizeOptions,
) -> Result<Plan<()>> {
    if report.code_bytes == 0 {
        return Err(Refusal::NothingToDo.because("there is no GPU code to draw").in_file(file));
    }
    let line = |(stack, bytes): (&Vec<String>, &u64)| {
        format!("{} {bytes}", Vec::from_iter(stack.iter().map(|name| frame(name))).join(";"))
    };
    let lines: Vec<_> = report.stacks.iter().filter(|&(_, &bytes)| bytes > 0).map(line).collect();
    let mut style = Options::default();
    style.title = "GPU code by file, target, section and kernel".into();
    style.count_name = "bytes".into();
    style.name_type = "Part:".into();
    style.direction = Direction::Inverted;
    style.text_truncate_direction = TextTruncateDirection::Right;
    style.deterministic = true;
    let mut svg = Vec::new();
    flamegraph::from_lines(&mut style, lines.iter().map(String::as_str), &mut svg).in_file(file)?;

    let file = named_by_user(file)?;
    let mut guard = Guard::new(options.force, &options.progress);
    report
        .files
        .iter()
        .filter(|input| input.path.is_file())
        .for_each(|input| guard.reads(&input.path));
    guard.writes(file.clone(), Content::Named);
    let readers = access::common_readers(report.files.iter().map(|input| &input.path));
    guard.approve(move |change| change.write(&file, readers, &svg, Stage::Main))
}
