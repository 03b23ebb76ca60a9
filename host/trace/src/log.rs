//! The raw log: the driver's lines as they came, and ours, which start with `#`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek};
use std::ops::{ControlFlow, Range};
use std::path::{Path, PathBuf};

use kpack_base::input::Input;
use kpack_base::ranges::{LOG_TAG, SCOPE_TAG, one_line};
use kpack_base::{InFile, Progress, Result};
use kpack_core::kfd::{self, Line};

/// `#process PID HOST COMMAND` names the process that was traced.
const PROCESS_TAG: &str = "#process ";
/// Says that the driver reported no process but the traced one. In a container, its lines may
/// still carry another ID: the one that the process has on the host.
pub(super) const ONLY_OWN_EVENTS: &str = "#only-own-events";
/// Anything longer is malformed. The driver's lines are under 96 bytes.
const LINE_LIMIT: usize = 8192;
/// A quick child may log before its parent has named it, but not this much.
const ORIGIN_WITHIN_LINES: u64 = 10_000;

/// The process that a log is about.
#[derive(Debug, Default)]
pub(super) struct TracedProcess {
    pub pid: u32,
    pub host: String,
    pub command: String,
    /// Tells this trace from others.
    pub hash: u64,
    /// See [`ONLY_OWN_EVENTS`].
    pub is_alone: bool,
}

impl TracedProcess {
    /// Whether a line of the driver with this ID is about the process.
    pub fn owns(&self, pid: u32) -> bool {
        self.is_alone || pid == self.pid
    }
}

#[cfg(target_os = "linux")]
pub(super) fn process_line(pid: u32, host: &str, command: &str) -> String {
    format!("{PROCESS_TAG}{pid} {} {}\n", one_line(host).replace(' ', "_"), one_line(command))
}

/// One step of a load, or a scope.
pub(super) struct TimedRange {
    pub time: Range<u64>,
    pub pid: u32,
    pub thread: u32,
    /// For a scope, its markers.
    pub text: String,
    /// Only a scope has these.
    pub contexts: Option<String>,
}

pub(super) enum LogLine<'a> {
    Kfd(Result<Line<'a>, kfd::Error>),
    Range(TimedRange),
    Process(TracedProcess),
    OnlyOwnEvents,
    /// Blank, a note, or a tag of a later release.
    Comment,
}

impl<'a> LogLine<'a> {
    fn parse(line: &'a [u8]) -> Self {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
        if !line.is_empty() && !line.starts_with(b"#") {
            return Self::Kfd(Line::parse(line));
        }
        let text = String::from_utf8_lossy(line);
        let ours = if let Some(fields) = text.strip_prefix(LOG_TAG) {
            Self::range(fields, None)
        } else if let Some(fields) = text.strip_prefix(SCOPE_TAG) {
            fields
                .split_once('\t')
                .and_then(|(fields, contexts)| Self::range(fields, Some(one_line(contexts))))
        } else if let Some(fields) = text.strip_prefix(PROCESS_TAG) {
            Self::process(fields)
        } else if text == ONLY_OWN_EVENTS {
            Some(Self::OnlyOwnEvents)
        } else {
            Some(Self::Comment)
        };
        ours.unwrap_or(Self::Kfd(Err(kfd::Error::Malformed)))
    }

    fn range(fields: &str, contexts: Option<String>) -> Option<Self> {
        let [start, end, pid, thread, text] = fields.splitn(5, ' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        let start: u64 = start.parse().ok()?;
        let end: u64 = end.parse().ok()?;
        let pid = pid.parse().ok()?;
        let thread = thread.parse().ok()?;
        let text = one_line(text);
        if start > end || end >= i64::MAX.cast_unsigned() {
            return None;
        }
        Some(Self::Range(TimedRange { time: start..end, pid, thread, text, contexts }))
    }

    fn process(fields: &str) -> Option<Self> {
        let mut fields = fields.splitn(3, ' ');
        let pid = fields.next()?.parse().ok()?;
        let host = one_line(fields.next().unwrap_or_default());
        let command = one_line(fields.next().unwrap_or_default());
        Some(Self::Process(TracedProcess { pid, host, command, ..TracedProcess::default() }))
    }
}

pub(super) struct Log {
    reader: BufReader<File>,
    path: PathBuf,
    len: u64,
}

impl Log {
    pub fn open(path: &Path) -> Result<Self> {
        let len = Input::open(path)?.len();
        let reader = BufReader::with_capacity(256 << 10, File::open(path).in_file(path)?);
        Ok(Self { reader, path: path.to_owned(), len })
    }

    /// The process that the log names, or else that of its first event.
    pub fn origin(&mut self) -> Result<TracedProcess> {
        let start = self.reader.fill_buf().in_file(&self.path)?;
        let hash = u64::from(kpack_core::archive::checksum(start)) << 32 ^ self.len;
        let mut named = None;
        let mut first_pid = None;
        let mut is_alone = false;
        self.walk(|number, _, entry| {
            match entry {
                LogLine::Process(origin) => named = Some(origin),
                LogLine::OnlyOwnEvents => is_alone = true,
                LogLine::Kfd(Ok(Line::Timed { pid, .. }))
                | LogLine::Range(TimedRange { pid, .. }) => {
                    first_pid.get_or_insert(pid);
                }
                _ => {}
            }
            let is_done = named.is_some() || (first_pid.is_some() && number > ORIGIN_WITHIN_LINES);
            Ok(if is_done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        let unnamed = || TracedProcess { pid: first_pid.unwrap_or(0), ..TracedProcess::default() };
        Ok(TracedProcess { hash, is_alone, ..named.unwrap_or_else(unnamed) })
    }

    /// Whether any line is a scope's.
    pub fn has_scopes(&mut self) -> Result<bool> {
        self.reader.rewind().in_file(&self.path)?;
        let mut line = Vec::new();
        while read_line(&mut self.reader, &mut line).in_file(&self.path)? > 0 {
            if line.trim_ascii_start().starts_with(SCOPE_TAG.as_bytes()) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Visits each line, with its number.
    pub fn for_each(
        &mut self,
        progress: &Progress,
        mut visit: impl FnMut(u64, LogLine<'_>) -> Result<()>,
    ) -> Result<()> {
        let len = self.len;
        self.walk(|number, position, entry| {
            if number.is_multiple_of(1 << 14) {
                progress.report(position, len)?;
            }
            visit(number, entry).map(ControlFlow::Continue)
        })
    }

    fn walk(
        &mut self,
        mut visit: impl FnMut(u64, u64, LogLine<'_>) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        self.reader.rewind().in_file(&self.path)?;
        let mut line = Vec::new();
        let mut position = 0;
        for number in 1.. {
            let read = read_line(&mut self.reader, &mut line).in_file(&self.path)?;
            position += read;
            let entry = if line.len() == LINE_LIMIT {
                LogLine::Kfd(Err(kfd::Error::Malformed))
            } else {
                LogLine::parse(&line)
            };
            if read == 0 || visit(number, position, entry)?.is_break() {
                break;
            }
        }
        Ok(())
    }
}

/// Reads a line that ends in LF, CR or both, and returns how many bytes it took in the file.
/// `line` gets its text, cut at [`LINE_LIMIT`].
fn read_line(reader: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<u64> {
    line.clear();
    let mut taken = 0;
    loop {
        let buffer = reader.fill_buf()?;
        let end = memchr::memchr2(b'\n', b'\r', buffer);
        let len = end.unwrap_or(buffer.len());
        line.extend_from_slice(&buffer[..len.min(LINE_LIMIT - line.len())]);
        let ending = buffer.get(len).copied();
        let consumed = len + usize::from(ending.is_some());
        reader.consume(consumed);
        taken += consumed as u64;
        if ending == Some(b'\r') && reader.fill_buf()?.first() == Some(&b'\n') {
            reader.consume(1);
            taken += 1;
        }
        if ending.is_some() || consumed == 0 {
            return Ok(taken);
        }
    }
}
