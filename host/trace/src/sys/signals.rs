//! Standing between a command and whoever started us, so that neither notices.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::{io, mem, ptr};

const RELAYED: [libc::c_int; 8] = [
    libc::SIGHUP,
    libc::SIGINT,
    libc::SIGQUIT,
    libc::SIGTERM,
    libc::SIGUSR1,
    libc::SIGUSR2,
    libc::SIGALRM,
    libc::SIGWINCH,
];

fn set_of(signals: impl IntoIterator<Item = libc::c_int>) -> libc::sigset_t {
    // SAFETY: all zeros is the empty set, and each call gets a pointer to it.
    unsafe {
        let mut set = mem::zeroed();
        for signal in signals {
            libc::sigaddset(&mut set, signal);
        }
        set
    }
}

/// Returns the mask from before.
fn mask(how: libc::c_int, set: &libc::sigset_t) -> libc::sigset_t {
    let mut before = set_of([]);
    // SAFETY: both pointers are to live sets.
    unsafe { libc::pthread_sigmask(how, set, &mut before) };
    before
}

/// Holds signals back from this process, until it is dropped. Make it before any thread.
pub struct Relay {
    held: libc::sigset_t,
    before: libc::sigset_t,
}

impl Relay {
    pub fn new() -> Self {
        // SAFETY: sets no handler. An inherited "ignore" would hide the child's end.
        unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
        let held = set_of(RELAYED.into_iter().chain([libc::SIGCHLD]));
        Self { held, before: mask(libc::SIG_BLOCK, &held) }
    }

    /// Starts the command with the signal mask that we were given.
    ///
    /// # Safety
    /// `before_exec` runs between `fork` and `exec`, so it must be async-signal-safe.
    pub unsafe fn spawn(
        &self,
        command: &mut Command,
        mut before_exec: impl FnMut() + Send + Sync + 'static,
    ) -> io::Result<Child> {
        let before = self.before;
        let prepare = move || {
            before_exec();
            mask(libc::SIG_SETMASK, &before);
            Ok(())
        };
        // SAFETY: setting the mask is async-signal-safe, and the caller vouches for the rest.
        unsafe { command.pre_exec(prepare) }.spawn()
    }

    /// Passes signals on until the child ends.
    pub fn wait(&self, child: &mut Child) -> io::Result<ExitStatus> {
        loop {
            if let Some(status) = child.try_wait()? {
                return Ok(status);
            }
            // SAFETY: `siginfo_t` is plain data, the set is live, and the child is not reaped yet,
            // so its ID is still its own.
            unsafe {
                let mut info: libc::siginfo_t = mem::zeroed();
                let signal = libc::sigwaitinfo(&self.held, &mut info);
                // What the terminal sends has reached the whole process group.
                let is_from_terminal = info.si_code == libc::SI_KERNEL && signal != libc::SIGHUP;
                if RELAYED.contains(&signal) && !is_from_terminal {
                    libc::kill(child.id().cast_signed(), signal);
                }
            }
        }
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        let now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the pointers are live or null. What still waits was meant for the child.
        while unsafe { libc::sigtimedwait(&self.held, ptr::null_mut(), &now) } > 0 {}
        mask(libc::SIG_SETMASK, &self.before);
    }
}

/// Ends this process as the child ended: with its status, or by its signal.
pub fn exit_like(status: ExitStatus) -> ! {
    if let Some(signal) = status.signal() {
        mask(libc::SIG_UNBLOCK, &set_of([signal]));
        // SAFETY: no handler is set and no pointer kept. Our core dump would only mislead.
        unsafe {
            libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
    std::process::exit(status.code().unwrap_or(1))
}
