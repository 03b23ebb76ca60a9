//! Copying the driver's events to a log, for this process or for a command.

use std::fs::{self, File, OpenOptions};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::path::{self, Path, PathBuf};
use std::thread::{self, JoinHandle};

use kpack_base::topology::{self, Topology};
use kpack_base::{InFile, Refusal, Result, ranges};

use super::log::{ONLY_OWN_EVENTS, process_line};
use crate::sys::kfd::{self, Driver};

/// The first driver that reports memory events.
const MEMORY_EVENTS_SINCE: [u32; 2] = [1, 10];
/// The driver's queue holds no more than this.
const READ_SIZE: usize = 8192;

/// What a capture leaves, which is all that [`convert`](super::convert) needs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Recording {
    /// `kfd.log`: the driver's lines and the load ranges.
    pub log: PathBuf,
    /// `topology`: a copy of the driver's list of CPUs and GPUs.
    pub topology: PathBuf,
}

/// A log that is open, and the GPUs whose events belong in it.
#[derive(Debug)]
pub(crate) struct Session {
    pub recording: Recording,
    pub gpu_ids: Vec<u32>,
    pub warnings: Vec<String>,
    log: File,
}

impl Session {
    /// Saves the topology and starts the log. A machine with no driver only gives a warning.
    pub fn new(folder: &Path) -> Result<Self> {
        let folder = &path::absolute(folder).in_file(folder)?;
        let recording =
            Recording { log: folder.join("kfd.log"), topology: folder.join("topology") };
        fs::create_dir_all(folder).in_file(folder)?;
        let log = OpenOptions::new().append(true).create_new(true).open(&recording.log);
        let log = log.map_err(|error| match error.kind() {
            io::ErrorKind::AlreadyExists => {
                Refusal::Other.because("an earlier trace is there; choose another folder")
            }
            _ => error.into(),
        });
        let log = log.in_file(&recording.log)?;
        let mut warnings = Vec::new();
        let topology = probe(&mut warnings).unwrap_or_else(|cause| {
            warnings.push(format!("{cause}; only code-object loads are recorded"));
            Topology::default()
        });
        topology.save(&recording.topology)?;
        Ok(Self {
            recording,
            gpu_ids: topology.gpus().map(|gpu| gpu.gpu_id).collect(),
            warnings,
            log,
        })
    }

    /// Names the process, and starts the thread that copies each GPU's events.
    pub fn record(
        &mut self,
        pid: u32,
        command: impl Iterator<Item = std::ffi::OsString>,
        mut events: impl FnMut(u32) -> io::Result<File>,
    ) -> Result<Copier> {
        let mut sources = Vec::new();
        for &id in &self.gpu_ids {
            match events(id).and_then(|file| kfd::never_block(&file).map(|()| file)) {
                Ok(file) => sources.push(EventStream { file, tail: Vec::new() }),
                Err(error) => {
                    self.warnings.push(format!("the GPU with ID {id} gives no events: {error}"))
                }
            }
        }
        let words: Vec<_> = command.map(|word| word.to_string_lossy().into_owned()).collect();
        let host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        let start = |mut log: File| {
            if !may_see_other_processes() {
                log.write_all(format!("{ONLY_OWN_EVENTS}\n").as_bytes())?;
            }
            log.write_all(process_line(pid, host.trim(), &words.join(" ")).as_bytes())?;
            let (stopped, stop) = io::pipe()?;
            let thread = thread::Builder::new().name("kpack-kfd".into());
            let thread = Some(thread.spawn(move || copy(sources, &stopped, log))?);
            Ok(Copier { thread, stop, owner: std::process::id() })
        };
        self.log.try_clone().and_then(start).in_file(&self.recording.log)
    }
}

/// The driver shows other processes only to one with `CAP_SYS_ADMIN`.
fn may_see_other_processes() -> bool {
    const CAP_SYS_ADMIN: u64 = 1 << 21;
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let effective = status.lines().find_map(|line| line.strip_prefix("CapEff:"));
    let effective = effective.and_then(|digits| u64::from_str_radix(digits.trim(), 16).ok());
    effective.is_none_or(|capabilities| capabilities & CAP_SYS_ADMIN != 0)
}

fn probe(warnings: &mut Vec<String>) -> Result<Topology, String> {
    let driver = Driver::open().map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => "there is no /dev/kfd, so no AMD GPU driver".to_owned(),
        _ => format!("/dev/kfd: {error}. Its group is normally render or video"),
    })?;
    if let Ok(version @ [major, minor]) = driver.version()
        && version < MEMORY_EVENTS_SINCE
    {
        warnings
            .push(format!("the driver's interface is {major}.{minor}; memory events need 1.10"));
    }
    let topology = Topology::read(topology::SYSTEM.as_ref()).map_err(|error| error.to_string())?;
    warnings.extend(
        topology.hidden.iter().map(|node| format!("node {node} is hidden from this process")),
    );
    Ok(topology)
}

struct EventStream {
    file: File,
    /// The start of a line whose end has not come. Only whole lines go to the shared log.
    tail: Vec<u8>,
}

impl EventStream {
    /// Copies what one read gives: `Some` of its size, or `None` if the descriptor is dead.
    fn copy_once(&mut self, log: &mut File) -> io::Result<Option<usize>> {
        let mut bytes = [0; READ_SIZE];
        let len = match self.file.read(&mut bytes) {
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted
                ) =>
            {
                return Ok(Some(0));
            }
            Ok(0) | Err(_) => return Ok(None),
            Ok(len) => len,
        };
        self.tail.extend_from_slice(&bytes[..len]);
        let whole = self.tail.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1);
        log.write_all(self.tail.drain(..whole).as_slice())?;
        Ok(Some(len))
    }
}

/// The driver silently drops what does not fit its small queue, so this does nothing but copy.
fn copy(mut sources: Vec<EventStream>, stopped: &PipeReader, mut log: File) -> io::Result<()> {
    loop {
        let ready =
            kfd::wait(sources.iter().map(|source| source.file.as_fd()).chain([stopped.as_fd()]))?;
        if ready[sources.len()] {
            break;
        }
        for at in (0..sources.len()).rev().filter(|&at| ready[at]) {
            if sources[at].copy_once(&mut log)?.is_none() {
                sources.remove(at);
            }
        }
    }
    // What waits is bounded. Events that keep coming must not keep us.
    const LAST_READS: usize = 256;
    for source in &mut sources {
        for _ in 0..LAST_READS {
            if source.copy_once(&mut log)?.unwrap_or(0) == 0 {
                break;
            }
        }
    }
    Ok(())
}

/// The thread that copies. Dropping it stops it.
#[derive(Debug)]
pub(crate) struct Copier {
    thread: Option<JoinHandle<io::Result<()>>>,
    stop: PipeWriter,
    owner: u32,
}

impl Copier {
    pub fn finish(&mut self) -> io::Result<()> {
        let Some(thread) = self.thread.take() else { return Ok(()) };
        // The child of a `fork` has no such thread, and must not stop its parent's.
        if self.owner != std::process::id() {
            std::mem::forget(thread);
            return Ok(());
        }
        if !thread.is_finished() {
            let _ = self.stop.write_all(&[0]);
        }
        thread.join().unwrap_or_else(|_| Err(io::Error::other("the copying thread panicked")))
    }
}

impl Drop for Copier {
    fn drop(&mut self) {
        let _ = self.finish();
    }
}

/// Records this process's GPU events and code-object loads. It needs no privilege.
///
/// The driver reports nothing of child processes: after `fork`, a child starts its own capture.
#[derive(Debug)]
pub struct Capture {
    session: Session,
    copier: Copier,
}

impl Capture {
    /// Starts recording into `folder`, which must not hold an earlier trace.
    pub fn start(folder: &Path) -> Result<Self> {
        let mut session = Session::new(folder)?;
        let events = |gpu_id| Driver::open()?.events(gpu_id);
        let copier = session.record(std::process::id(), std::env::args_os(), events)?;
        ranges::log_to(Some(&session.recording.log));
        Ok(Self { session, copier })
    }

    /// Why some events will be missing, such as that there is no driver.
    pub fn warnings(&self) -> &[String] {
        &self.session.warnings
    }

    /// Copies the last events, and stops.
    pub fn stop(mut self) -> Result<Recording> {
        self.copier.finish().in_file(&self.session.recording.log)?;
        Ok(self.session.recording.clone())
    }
}

impl Drop for Capture {
    fn drop(&mut self) {
        ranges::log_to(None);
    }
}
