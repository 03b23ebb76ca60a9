//! Running an operation without the GIL, while Python still gets progress and sees Ctrl-C.

use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::Duration;
use std::{panic, thread};

use kpack_host::Progress;
use pyo3::prelude::*;

use crate::errors::OrRaise;

/// How often signals are checked and progress is passed on.
const INTERVAL: Duration = Duration::from_millis(50);
/// That of a main thread, on which the command runs the same work.
const STACK_BYTES: usize = 8 << 20;

/// Runs `work` on a thread of its own. Python handles signals only on its main thread, and
/// `listener` is called on the caller's.
///
/// An exception from a signal handler or the listener cancels the work, and is raised once that has
/// stopped and removed its temporary files.
pub(crate) fn run<T: Send>(
    py: Python<'_>,
    listener: Option<Bound<'_, PyAny>>,
    work: impl FnOnce(Progress) -> kpack_host::Result<T> + Send,
) -> PyResult<T> {
    let latest = Arc::new(Mutex::new(None));
    let exchange = move |news: Option<(u64, u64)>| {
        std::mem::replace(&mut *latest.lock().unwrap_or_else(PoisonError::into_inner), news)
    };
    let store = exchange.clone();
    let progress = match listener {
        Some(_) => Progress::new(move |done, total| _ = store(Some((done, total)))),
        None => Progress::default(),
    };
    let attend = || match listener.as_ref().zip(exchange(None)) {
        Some((listener, news)) => py.check_signals().and_then(|()| listener.call1(news)).map(drop),
        None => py.check_signals(),
    };
    thread::scope(|scope| {
        let (is_running, mut ended) = mpsc::channel::<()>();
        let for_worker = progress.clone();
        let worker =
            thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, move || {
                let _is_running = is_running;
                work(for_worker)
            })?;
        let interruption = loop {
            let ended = &mut ended;
            let has_ended = py.detach(move || ended.recv_timeout(INTERVAL))
                != Err(mpsc::RecvTimeoutError::Timeout);
            match attend() {
                Ok(()) if !has_ended => {}
                attended => break attended.inspect_err(|_| progress.cancel()),
            }
        };
        let result =
            py.detach(|| worker.join()).unwrap_or_else(|cause| panic::resume_unwind(cause));
        interruption.and_then(|()| result.or_raise())
    })
}
