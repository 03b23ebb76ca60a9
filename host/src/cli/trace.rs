//! `kpack trace`

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use kpack_base::Result;
use kpack_trace::{Trace, convert_showing};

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
    },
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Run { output, command } => run(&output, command),
            Self::Convert { log, topology, output } => {
                let topology = topology.unwrap_or_else(|| log.with_file_name("topology"));
                terminal::print(convert(&log, &topology, &output)?)
            }
        }
    }
}

/// Returns the report.
fn convert(log: &Path, topology: &Path, output: &Path) -> Result<String> {
    let Trace { perfetto, database, summary, .. } =
        convert_showing(log, topology, output, &terminal::progress())?;
    Ok(format!("Wrote {} and {}\n{summary}", perfetto.display(), database.display()))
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
    use std::os::unix::net::UnixDatagram;

    use kpack_base::InFile;
    use kpack_trace::capture::Session;
    use kpack_trace::sys::{kfd, signals};

    let mut session = Session::new(output)?;
    session.warnings.drain(..).for_each(terminal::note);
    let mut command = std::process::Command::new(&words[0]);
    command.args(&words[1..]).env(kpack_base::ranges::LOG_VARIABLE, &session.recording.log);

    // The driver reports only the process that asked, and `exec` keeps its ID. So the child asks.
    let ((ours, childs), gpu_ids) = (UnixDatagram::pair()?, session.gpu_ids.clone());
    let ask = move || {
        for &gpu_id in &gpu_ids {
            let _ =
                kfd::send(&childs, kfd::Driver::open().and_then(|driver| driver.events(gpu_id)));
        }
    };
    let relay = signals::Relay::new();
    // SAFETY: `ask` makes system calls only, and allocates nothing.
    let started = unsafe { relay.spawn(&mut command, ask) };
    let mut child = started.in_file(&words[0]).inspect_err(|_| {
        // Nothing was recorded, so the folder stays free for the next try.
        let _ = std::fs::remove_file(&session.recording.log);
    })?;
    let copier = session.record(child.id(), words.into_iter(), |_| kfd::receive(&ours));
    session.warnings.iter().for_each(terminal::note);
    let status = relay.wait(&mut child)?;

    let recording = &session.recording;
    let copied = copier.and_then(|mut copier| copier.finish().in_file(&recording.log));
    drop(relay);
    match copied.and_then(|()| convert(&recording.log, &recording.topology, output)) {
        Ok(report) => terminal::note(report),
        Err(error) if status.success() => return Err(error),
        Err(error) => terminal::complain("error", error),
    }
    signals::exit_like(status)
}
