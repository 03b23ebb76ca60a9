//! `kpack trace`

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use kpack_base::Result;
use kpack_trace::{Trace, convert};

use super::arguments::Format;
use super::terminal;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Run a command, and record its code-object loads, page faults and migrations
    Run {
        /// The folder for the log and what is made of it
        #[arg(short, long, value_name = "DIR")]
        output: PathBuf,
        /// The program and its arguments
        #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
        command: Vec<OsString>,
    },
    /// Turn a log of KFD lines into a Perfetto trace and a ROCpd database
    Convert {
        /// The log, such as the kfd.log of `trace run`
        log: PathBuf,
        /// The folder that holds nodes/ [default: topology, beside the log]
        #[arg(long, value_name = "DIR")]
        topology: Option<PathBuf>,
        /// The folder for the results
        #[arg(short, long, value_name = "DIR")]
        output: PathBuf,
        #[command(flatten)]
        format: Format,
    },
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Run { output, command } => run(&output, command),
            Self::Convert { log, topology, output, format } => {
                let topology = topology.unwrap_or_else(|| log.with_file_name("topology"));
                let trace = convert(&log, &topology, &output, &terminal::progress())?;
                format.print(&trace, |trace| terminal::print(describe(trace)))
            }
        }
    }
}

fn describe(Trace { perfetto, database, summary, .. }: &Trace) -> String {
    format!("Wrote {} and {}\n{summary}", perfetto.display(), database.display())
}

#[cfg(not(target_os = "linux"))]
fn run(_: &Path, _: Vec<OsString>) -> Result<()> {
    Err(kpack_base::Error::new(
        kpack_base::ErrorKind::NotImplemented,
        "only Linux has the amdkfd driver",
    ))
}

/// Standard output and the exit status are the command's.
#[cfg(target_os = "linux")]
fn run(output: &Path, words: Vec<OsString>) -> Result<()> {
    let kpack_trace::Finished { status, recording } =
        kpack_trace::run_command(output, words, &mut |text| terminal::note(text))?;
    match recording.and_then(|recording| {
        convert(&recording.log, &recording.topology, output, &terminal::progress())
    }) {
        Ok(trace) => terminal::note(describe(&trace)),
        Err(error) if status.success() => return Err(error),
        Err(error) => terminal::complain("error", error),
    }
    kpack_trace::exit_like(status)
}
