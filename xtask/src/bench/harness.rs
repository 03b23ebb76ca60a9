//! Taking samples in turn, and their medians.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Instant;
use std::{fs, io, mem};

use anyhow::{Context, Result, ensure};

use super::report::Figure;
use crate::shell::show;

/// What one run cost.
#[derive(Clone, Copy, Default)]
pub struct Sample {
    pub seconds: f64,
    /// Resident memory, unless the probe says otherwise.
    pub bytes: f64,
}

impl Sample {
    pub fn time(self) -> Figure {
        Figure::Seconds(self.seconds)
    }

    pub fn memory(self) -> Figure {
        Figure::Bytes(self.bytes)
    }
}

/// One way of doing the work.
pub type Contender<'a> = &'a dyn Fn() -> Result<Sample>;

/// Each contender's median over `rounds`, after one round that warms the caches.
///
/// A machine's speed drifts, so the contenders take turns, and a different one leads each round.
pub fn interleave<const N: usize>(
    rounds: usize,
    contenders: [Contender<'_>; N],
) -> Result<[Sample; N]> {
    let mut samples = [const { Vec::new() }; N];
    for round in 0..=rounds {
        for turn in (0..N).map(|turn| (turn + round) % N) {
            samples[turn].push(contenders[turn]()?);
        }
    }
    Ok(samples.map(|samples| Sample {
        seconds: median(samples[1..].iter().map(|sample| sample.seconds)),
        bytes: median(samples[1..].iter().map(|sample| sample.bytes)),
    }))
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}

/// The wall time and peak resident memory of a command that writes `output`, which is deleted
/// beforehand.
///
/// Linux starts a child's peak at its parent's, so this process first resets its own.
pub fn measure(command: &mut Command, output: &Path) -> Result<Sample> {
    if output.exists() {
        if output.is_dir() { fs::remove_dir_all(output) } else { fs::remove_file(output) }?;
    }
    // SAFETY: it only gives free memory back to the system.
    unsafe { libc::malloc_trim(0) };
    fs::write("/proc/self/clear_refs", "5")?;
    let start = Instant::now();
    let child = command.stdout(Stdio::null()).spawn().with_context(|| show(command))?;
    let (pid, mut status) = (libc::pid_t::try_from(child.id())?, 0);
    // SAFETY: `rusage` is plain integers, for which zero is valid.
    let mut usage: libc::rusage = unsafe { mem::zeroed() };
    // SAFETY: both pointers are to live locals, and nothing else waits for this child.
    let reaped = unsafe { libc::wait4(pid, &mut status, 0, &mut usage) };
    let seconds = start.elapsed().as_secs_f64();
    ensure!(reaped == pid, io::Error::last_os_error());
    let status = ExitStatus::from_raw(status);
    ensure!(status.success(), "`{}` ended with {status}", show(command));
    Ok(Sample { seconds, bytes: usage.ru_maxrss as f64 * 1024.0 })
}
