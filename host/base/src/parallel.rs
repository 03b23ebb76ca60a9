//! Work on many threads whose results arrive in order, in bounded memory.
//!
//! It is our own because rayon has no ordered stream of results with a bound on the bytes in flight.

use std::collections::VecDeque;
use std::num::NonZero;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender, SyncSender, channel, sync_channel};
use std::sync::{Mutex, PoisonError};
use std::thread;

use crate::sys;

/// The bytes of input that may be in flight. A single larger job still runs, alone.
const WINDOW_BYTES: u64 = 96 << 20;
/// Enough to keep threads busy behind one slow job.
const WINDOW_JOBS: usize = 512;
/// The address space that a worker may take: its stack, its allocator's arena and its state.
const THREAD_BYTES: u64 = 128 << 20;

/// The threads to use when the user has named this many, or 0.
///
/// A limit on memory lowers the count beforehand. A thread that starts in the last free pages
/// aborts the process, as does the next small allocation.
pub fn thread_count(asked: usize) -> usize {
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let wanted = if asked == 0 { cores } else { asked.min(WINDOW_JOBS / 2) };
    let Some(left) = sys::address_space_left() else { return wanted };
    // The window holds both jobs and their results.
    let fitting = left.saturating_sub(2 * WINDOW_BYTES) / THREAD_BYTES;
    fitting.min(wanted as u64).max(1) as usize
}

/// Runs `work` on each job, and hands the results to `consume` in the jobs' order.
///
/// Each job comes with its size in bytes. `jobs` and `consume` run on the calling thread, and each
/// worker has its own state `S`. The first error in that order ends the run, so neither results
/// nor errors depend on the number of threads.
pub fn map_in_order<S: Default, J: Send, R: Send, E>(
    threads: usize,
    jobs: impl IntoIterator<Item = Result<(J, u64), E>>,
    work: impl Fn(&mut S, J) -> R + Sync,
    consume: impl FnMut(R) -> Result<(), E>,
) -> Result<(), E> {
    let threads = thread_count(threads);
    if threads == 1 {
        return map_on_this_thread(jobs, &work, consume);
    }
    let (queue, waiting) = channel::<(J, SyncSender<R>)>();
    let waiting = Mutex::new(waiting);
    let is_over = AtomicBool::new(false);
    let next_job = || {
        let job = waiting.lock().unwrap_or_else(PoisonError::into_inner).recv().ok();
        job.filter(|_| !is_over.load(Ordering::Relaxed))
    };
    thread::scope(|scope| {
        let serve = || {
            let mut state = S::default();
            while let Some((job, reply)) = next_job() {
                let _ = reply.send(work(&mut state, job));
            }
        };
        // The system may refuse a thread, and those that did start then do all the work.
        let started =
            (0..threads).map_while(|_| thread::Builder::new().spawn_scoped(scope, serve).ok());
        if started.count() == 0 {
            return map_on_this_thread(jobs, &work, consume);
        }
        // Moved here so that leaving the scope, in any way, lets the workers end.
        let queue = queue;
        let result = feed(&queue, jobs, consume);
        // After an error, the jobs that still wait could take minutes.
        is_over.store(true, Ordering::Relaxed);
        result
    })
}

fn feed<J, R, E>(
    queue: &Sender<(J, SyncSender<R>)>,
    jobs: impl IntoIterator<Item = Result<(J, u64), E>>,
    mut consume: impl FnMut(R) -> Result<(), E>,
) -> Result<(), E> {
    let mut window = Window { replies: VecDeque::new(), bytes: 0 };
    for job in jobs {
        let (job, bytes) = match job {
            Ok(job) => job,
            Err(error) => {
                window.drain(&mut consume)?;
                return Err(error);
            }
        };
        window.make_room(bytes, &mut consume)?;
        let (reply, result) = sync_channel(1);
        window.replies.push_back(PendingResult { result, bytes });
        window.bytes += bytes;
        let _ = queue.send((job, reply));
    }
    window.drain(&mut consume)
}

fn map_on_this_thread<S: Default, J, R, E>(
    jobs: impl IntoIterator<Item = Result<(J, u64), E>>,
    work: impl Fn(&mut S, J) -> R,
    mut consume: impl FnMut(R) -> Result<(), E>,
) -> Result<(), E> {
    let mut state = S::default();
    for job in jobs {
        let (job, _bytes) = job?;
        consume(work(&mut state, job))?;
    }
    Ok(())
}

struct PendingResult<R> {
    result: Receiver<R>,
    /// The size of its job.
    bytes: u64,
}

/// The jobs in flight, oldest first.
struct Window<R> {
    replies: VecDeque<PendingResult<R>>,
    bytes: u64,
}

impl<R> Window<R> {
    fn drain<E>(&mut self, consume: &mut impl FnMut(R) -> Result<(), E>) -> Result<(), E> {
        self.make_room(u64::MAX, consume)
    }

    /// Consumes results until a job of this size fits, or none is left.
    fn make_room<E>(
        &mut self,
        bytes: u64,
        consume: &mut impl FnMut(R) -> Result<(), E>,
    ) -> Result<(), E> {
        while self.bytes.saturating_add(bytes) > WINDOW_BYTES || self.replies.len() >= WINDOW_JOBS {
            let Some(oldest) = self.replies.pop_front() else { break };
            self.bytes -= oldest.bytes;
            consume(oldest.result.recv().expect("a worker panicked"))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn results_and_the_first_error_come_in_order_on_any_number_of_threads() {
        for threads in [1, 2, 7] {
            let jobs = (0..2000).map(|job| if job < 1500 { Ok((job, 1)) } else { Err(job) });
            let mut seen = Vec::new();
            let consume = |result| {
                seen.push(result);
                Ok(())
            };
            assert_eq!(map_in_order(threads, jobs, |(), job| job, consume), Err(1500));
            assert!(seen.into_iter().eq(0..1500));
        }
    }

    #[test]
    fn jobs_that_wait_are_dropped_after_an_error() {
        let started = std::sync::atomic::AtomicUsize::new(0);
        let work = |_: &mut (), job: u32| {
            started.fetch_add(1, Ordering::Relaxed);
            thread::sleep(std::time::Duration::from_millis(if job == 0 { 0 } else { 100 }));
        };
        assert_eq!(map_in_order(2, (0..400).map(|job| Ok((job, 1))), work, Err), Err(()));
        assert!(started.into_inner() < 400);
    }

    #[test]
    fn the_bytes_in_flight_are_bounded_and_a_larger_job_runs_alone() {
        for (size, most_in_flight) in [(WINDOW_BYTES / 3, 3), (WINDOW_BYTES * 2, 1)] {
            let consumed = Cell::new(0);
            let jobs = (0..20).map(|job| {
                assert!(job - consumed.get() <= most_in_flight);
                Ok::<_, ()>((job, size))
            });
            let consume = |_| {
                consumed.set(consumed.get() + 1);
                Ok(())
            };
            map_in_order(4, jobs, |(), job| job, consume).unwrap();
            assert_eq!(consumed.get(), 20);
        }
    }
}
