//! The sizes as an SVG picture that zooms and searches.

use std::path::Path;

use inferno::flamegraph::color::{Color, PaletteMap};
use inferno::flamegraph::{self, Direction, Options, TextTruncateDirection};
use kpack_base::output::named_by_user;
use kpack_base::{InFile, Refusal, Result};

use super::measure::SizeOptions;
use super::report::{SizeReport, Use};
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

/// A kind's title and colour. Colours go by a frame's name, so each kind has its own annotation,
/// which is not shown.
fn look_of(kind: Use) -> (&'static str, &'static str, [u8; 3]) {
    match kind {
        Use::GpuCode => ("GPU code", "", [240, 140, 100]),
        Use::Database => ("databases", "_[k]", [240, 200, 90]),
        Use::HostCode => ("host code", "_[w]", [120, 175, 230]),
        Use::Other => ("other files", "_[i]", [190, 190, 190]),
        Use::Equal => ("equal files", "_[j]", [140, 205, 140]),
    }
}

/// Plans to draw a report to `file`: each kind of bytes above its files, targets, sections and
/// kernels.
pub fn plan_size_picture(
    report: &SizeReport,
    file: &Path,
    options: &SizeOptions,
) -> Result<Plan<()>> {
    if report.code_bytes == 0 {
        return Err(Refusal::NothingToDo.because("there is no GPU code to draw").in_file(file));
    }
    let mut palette = PaletteMap::default();
    let mut lines = Vec::new();
    for ((kind, stack), bytes) in report.stacks.iter().filter(|&(_, &bytes)| bytes > 0) {
        let (title, annotation, [r, g, b]) = look_of(*kind);
        let names = [title].into_iter().chain(stack.iter().map(String::as_str));
        let frames = Vec::from_iter(names.map(|name| frame(name) + annotation));
        for name in &frames {
            palette.insert(name, Color { r, g, b });
        }
        lines.push(format!("{} {bytes}", frames.join(";")));
    }
    let mut style = Options::default();
    style.palette_map = Some(&mut palette);
    style.title = "Bytes on disk by kind, file, target, section and kernel".into();
    style.count_name = "bytes".into();
    style.name_type = "Part:".into();
    style.direction = Direction::Inverted;
    style.text_truncate_direction = TextTruncateDirection::Right;
    style.deterministic = true;
    let mut svg = Vec::new();
    flamegraph::from_lines(&mut style, lines.iter().map(String::as_str), &mut svg).in_file(file)?;

    let file = named_by_user(file)?;
    let mut guard = Guard::new(options.force, &options.progress);
    let inputs = report.files.iter().map(|input| &input.path).chain([&report.input]);
    inputs.clone().filter(|input| input.is_file()).for_each(|input| guard.reads(input));
    guard.writes(file.clone(), Content::Named);
    let readers = access::common_readers(inputs);
    guard.approve(move |change| change.write(&file, readers, &svg, Stage::Main))
}
