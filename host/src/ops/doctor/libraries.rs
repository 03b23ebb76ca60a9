//! The libraries that kpack opens at run time.

use std::ffi::OsString;
use std::io;
use std::process::Command;

use kpack_hsa::Runtime;
use kpack_hsa::device::{self, KFD};
use kpack_hsa::library::{INSTALL_HINT, Library};
use kpack_roctx::{Level, Options, Roctx};
use serde_json::{Value, json};

use super::section::Section;

const START_HINT: &str =
    "it may be older than the GPU, or the kernel may be; HSAKMT_DEBUG_LEVEL=7 makes it say more";

pub(super) fn hsa(starter: &[OsString]) -> Section {
    let mut section = Section::default();
    let mut tried = Vec::new();
    let path = Library::find(&mut tried).map(|library| library.path.display().to_string());
    tried.iter().for_each(|line| section.note(format_args!("tried {line}"), None));
    section.fact("library", path.clone());
    section.fact("started", false);
    section.fact("gpus", json!([]));
    match path.map(|path| (path, start_hsa_with(starter))) {
        None => section.miss("no HSA runtime was found", INSTALL_HINT),
        Some((path, Err(error))) => section.miss(format_args!("{path}: {error}"), START_HINT),
        Some((_, Ok(started))) => {
            section.facts.extend(started.facts);
            section.trail.extend(started.trail);
        }
    }
    section
}

/// The runtime aborts its process on some GPUs that it does not know, and that needs reporting.
fn start_hsa_with(starter: &[OsString]) -> io::Result<Section> {
    let [program, arguments @ ..] = starter else { return Ok(start_hsa()) };
    let output = Command::new(program).args(arguments).output()?;
    let said = String::from_utf8_lossy(&output.stderr);
    // The runtime may print too, so the answer is on a line of its own.
    let printed = String::from_utf8_lossy(&output.stdout);
    let answer = printed.lines().rev().find_map(|line| serde_json::from_str::<Section>(line).ok());
    let Some(mut section) = answer else {
        let cause = format!("starting it ended a process with {}\n{said}", output.status);
        return Err(io::Error::other(cause.trim_end()));
    };
    if !said.trim().is_empty() {
        section.note(format_args!("the runtime said: {}", said.trim()), None);
    }
    Ok(section)
}

/// Starts the HSA runtime in this process, and tells what it finds.
pub fn start_hsa() -> Section {
    let mut section = Section::default();
    match Library::find(&mut Vec::new()).map(Runtime::start_with) {
        None => section.miss("the HSA runtime has just gone", INSTALL_HINT),
        Some(Err(error)) if device::probe(KFD).is_ok() => section.miss(error, START_HINT),
        Some(Err(error)) => section.miss(error, "it needs the driver; see above"),
        Some(Ok(runtime)) => {
            section.fact("started", true);
            section.ok(format_args!("{} starts", runtime.path().display()));
            list_gpus(&runtime, &mut section);
        }
    }
    section
}

fn list_gpus(runtime: &Runtime, section: &mut Section) {
    let hint = "check ROCR_VISIBLE_DEVICES, and that the runtime is new enough for the GPU";
    let gpus = match runtime.gpus() {
        Ok(gpus) if gpus.is_empty() => return section.miss("the runtime lists no GPU", hint),
        Ok(gpus) => gpus,
        Err(error) => return section.miss(error, hint),
    };
    let rows = gpus.iter().enumerate().map(|(index, gpu)| {
        section.ok(format_args!("GPU {index} ({}): {}", gpu.name(), gpu.isas().join(", ")));
        json!({"index": index, "name": gpu.name(), "target": gpu.target(), "isas": gpu.isas()})
    });
    let rows: Value = rows.collect();
    section.fact("gpus", rows);
}

pub(super) fn roctx() -> Section {
    let mut section = Section::default();
    let options = Options::from_env();
    let roctx = Roctx::find(&options);
    section.fact("tier", roctx.tier().to_string());
    section.fact("library", roctx.library().map(|path| path.display().to_string()));
    section.fact("tag", options.tag());
    // The last entry is the outcome.
    let Some((outcome, steps)) = roctx.trail().entries().split_last() else { return section };
    for step in steps {
        match (step.level, step.hint.as_deref()) {
            (Level::Warning, Some(hint)) => section.miss(&step.message, hint),
            (_, hint) => section.note(&step.message, hint),
        }
    }
    if roctx.tier().is_native() {
        section.ok(&outcome.message);
    } else {
        let hint = "follow any one hint above; loading and `kpack trace` work without roctx";
        section.miss(&outcome.message, hint);
    }
    section
}
