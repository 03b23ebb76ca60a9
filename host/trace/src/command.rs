//! Recording a command that knows nothing of kpack.

use std::ffi::OsString;
use std::fs;
use std::os::unix::net::UnixDatagram;
use std::path::Path;
use std::process::{Command, ExitStatus};

use kpack_base::{Error, ErrorKind, InFile, Result, ranges};

use crate::capture::{Recording, Session};
use crate::sys::kfd::{self, Driver};
use crate::sys::signals::Relay;

/// A command that has run.
#[derive(Debug)]
pub struct Finished {
    /// How it ended.
    pub status: ExitStatus,
    /// What was recorded. A failure here does not change what the command did.
    pub recording: Result<Recording>,
}

/// Runs a program with its arguments, and records it into the folder `output`.
///
/// `note` is told why some events will be missing. Signals are passed on to the command until it
/// ends, so call this before the process starts any thread.
pub fn run_command(
    output: &Path,
    words: Vec<OsString>,
    note: &mut dyn FnMut(&str),
) -> Result<Finished> {
    let Some((program, arguments)) = words.split_first() else {
        return Err(Error::new(ErrorKind::InvalidArgument, "there is no command to run"));
    };
    let mut session = Session::new(output)?;
    for warning in session.warnings.drain(..) {
        note(&warning);
    }
    let mut command = Command::new(program);
    command.args(arguments).env(ranges::LOG_VARIABLE, &session.recording.log);

    // The driver reports only the process that asked, and `exec` keeps its ID. So the child asks.
    let (parent_socket, child_socket) = UnixDatagram::pair()?;
    let gpu_ids = session.gpu_ids.clone();
    let send_events = move || {
        for &gpu_id in &gpu_ids {
            let _ =
                kfd::send(&child_socket, Driver::open().and_then(|driver| driver.events(gpu_id)));
        }
    };
    let relay = Relay::new();
    // SAFETY: `send_events` makes system calls only, and allocates nothing.
    let started = unsafe { relay.spawn(&mut command, send_events) };
    let mut child = started.in_file(program).inspect_err(|_| {
        // Nothing was recorded, so the folder stays free for the next try.
        let _ = fs::remove_file(&session.recording.log);
    })?;
    let copier = session.record(child.id(), words.into_iter(), |_| kfd::receive(&parent_socket));
    for warning in &session.warnings {
        note(warning);
    }
    let status = relay.wait(&mut child)?;
    let copied = copier.and_then(|mut copier| copier.finish().in_file(&session.recording.log));
    Ok(Finished { status, recording: copied.map(|()| session.recording) })
}
