//! Code-object loads, page faults and migrations on one timeline.
//!
//! A capture only copies the driver's lines to a log. [`convert`] does the rest, at any later time.
//!
//! ```
//! use kpack_host::trace::{Capture, convert};
//!
//! # let folder = tempfile::tempdir()?;
//! let capture = Capture::start(folder.path())?;
//! capture.warnings().iter().for_each(|warning| eprintln!("{warning}"));
//! // The work to trace goes here.
//! let recording = capture.stop()?;
//! let trace = convert(&recording.log, &recording.topology, folder.path(), &Default::default())?;
//! assert!(trace.perfetto.exists() && trace.database.exists());
//! println!("{}", trace.summary);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[cfg(target_os = "linux")]
mod capture;
#[cfg(target_os = "linux")]
mod command;
mod log;
mod nesting;
mod operators;
mod pairing;
mod perfetto;
mod perfetto_proto;
mod record;
mod rocpd;
mod summary;
#[cfg(target_os = "linux")]
mod sys;

use std::io::Write;
use std::path::{Path, PathBuf};

#[cfg(target_os = "linux")]
pub use capture::{Capture, Recording};
#[cfg(target_os = "linux")]
#[doc(hidden)]
pub use command::{Finished, run_command};
use kpack_base::output::Output;
use kpack_base::topology::Topology;
use kpack_base::{InFile, Progress, Result};
use log::{Log, LogLine};
use nesting::Nesting;
pub use operators::OperatorCost;
use operators::Operators;
use pairing::Pairing;
use perfetto::Perfetto;
use record::Record;
use rocpd::Rocpd;
use serde::{Serialize, Serializer};
use summary::Tally;
pub use summary::{Anomalies, HotRange, Summary};
#[cfg(target_os = "linux")]
#[doc(hidden)]
pub use sys::signals::exit_like;

/// What [`convert`] wrote.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Trace {
    /// `perfetto-trace-<pid>.proto`
    #[serde(serialize_with = "lossy_text")]
    pub perfetto: PathBuf,
    /// `rocpd-<pid>.db`
    #[serde(serialize_with = "lossy_text")]
    pub database: PathBuf,
    /// Also written as `unified_memory-<pid>.txt` and `.json`.
    pub summary: Summary,
}

/// Serde would refuse a path that is not UTF-8.
fn lossy_text<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

/// Turns a log of KFD lines into a Perfetto trace and a ROCpd database in `output`.
///
/// `topology` is a folder that holds `nodes/`. Memory does not grow with the log. Lines that make
/// no sense are counted in the summary, and are never an error. `progress` is told how much of
/// the log is done.
pub fn convert(log: &Path, topology: &Path, output: &Path, progress: &Progress) -> Result<Trace> {
    let topology = Topology::read(topology)?;
    let mut log = Log::open(log)?;
    let origin = log.origin()?;
    let named =
        |stem: &str, extension: &str| output.join(format!("{stem}-{}.{extension}", origin.pid));
    let perfetto_path = named("perfetto-trace", "proto");
    let database = named("rocpd", "db");
    let mut perfetto = Perfetto::create(&perfetto_path, &origin)?;
    let mut rocpd = Rocpd::create(&database, &origin, &topology)?;
    let mut pairing = Pairing::new(&topology);
    let mut tally = Tally::default();
    // A log without scopes is spared the work, and gives the same trace in every release.
    let mut scopes = log.has_scopes()?.then(|| (Nesting::default(), Operators::default()));
    rocpd.fill(|rows| {
        log.for_each(progress, |number, entry| {
            let anomalies = &mut tally.summary.anomalies;
            let record = match entry {
                LogLine::Kfd(Ok(kpack_core::kfd::Line::Timed { ns, pid, event })) => {
                    pairing.feed(ns, pid, event, anomalies)
                }
                LogLine::Range(range) => Some(Record::of_range(range)),
                other => {
                    tally.count_line(number, &other);
                    None
                }
            };
            let Some(record) = record else { return Ok(()) };
            tally.add(&record, &origin);
            let description = record.describe();
            let event = rows.add(&record, &description).map_err(rocpd::failure_in(&database))?;
            let mut inside = None;
            if let Some((nesting, operators)) = &mut scopes {
                inside = nesting.add(&record, event);
                operators.add(&record, inside.as_deref().unwrap_or_default(), &origin);
            }
            if let Some(inside) = &inside {
                let children = inside.iter().map(|range| range.event);
                rows.enclose(event, children).map_err(rocpd::failure_in(&database))?;
            }
            perfetto.add(&record, &description, inside.is_some()).in_file(&perfetto_path)
        })
    })?;
    tally.summary.anomalies.lone_starts += pairing.waiting();
    if let Some((_, operators)) = scopes {
        tally.summary.operators = operators.finish();
    }
    let summary = tally.finish();
    let mut outputs = vec![perfetto.finish(), rocpd.finish()?];
    let json = serde_json::to_string_pretty(&summary).map_err(std::io::Error::from)?;
    for (extension, text) in [("txt", format!("{summary}\n")), ("json", json)] {
        let mut output = Output::alone(&named("unified_memory", extension))?;
        output.file.write_all(text.as_bytes()).in_file(output.path())?;
        outputs.push(output);
    }
    Output::commit_new(outputs, progress)?;
    Ok(Trace { perfetto: perfetto_path, database, summary })
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_trace_serializes_paths_that_are_not_utf8() {
        let perfetto = kpack_base::sys::path_from_bytes(b"a\xff.proto");
        let trace = Trace { perfetto, database: "a.db".into(), summary: Summary::default() };
        let json = serde_json::to_value(trace).unwrap();
        assert_eq!(json["perfetto"], "a\u{fffd}.proto");
        assert_eq!(json["database"], "a.db");
        assert_eq!(json["summary"]["faults"], 0);
    }
}
