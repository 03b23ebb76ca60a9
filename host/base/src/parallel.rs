//! Work on many threads whose results arrive in order, in bounded memory.

use std::collections::VecDeque;
use std::num::NonZero;
use std::sync::mpsc::{Receiver, SyncSender, channel, sync_channel};
use std::sync::{Mutex, PoisonError};
use std::thread;

/// The bytes of input that may be in flight. A single larger job still runs, alone.
const WINDOW_BYTES: u64 = 96 << 20;
/// Enough to keep threads busy behind one slow job.
const WINDOW_JOBS: usize = 512;

/// The threads to use when the user has named this many, or 0.
pub fn thread_count(asked: usize) -> usize {
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    if asked == 0 { cores } else { asked.min(WINDOW_JOBS / 2) }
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
    mut consume: impl FnMut(R) -> Result<(), E>,
) -> Result<(), E> {
    let threads = thread_count(threads);
    if threads == 1 {
        let mut state = S::default();
        return jobs.into_iter().try_for_each(|job| consume(work(&mut state, job?.0)));
    }
    let (queue, waiting) = channel::<(J, SyncSender<R>)>();
    let waiting = Mutex::new(waiting);
    let next_job = || waiting.lock().unwrap_or_else(PoisonError::into_inner).recv().ok();
    thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                let mut state = S::default();
                while let Some((job, reply)) = next_job() {
                    let _ = reply.send(work(&mut state, job));
                }
            });
        }
        // Moved here so that leaving the scope, in any way, lets the workers end.
        let queue = queue;
        let mut window = Window { replies: VecDeque::new(), bytes: 0 };
        for job in jobs {
            let (job, bytes) = match job {
                Ok(job) => job,
                Err(error) => return window.make_room(u64::MAX, &mut consume).and(Err(error)),
            };
            window.make_room(bytes, &mut consume)?;
            let (reply, result) = sync_channel(1);
            window.replies.push_back((result, bytes));
            window.bytes += bytes;
            let _ = queue.send((job, reply));
        }
        window.make_room(u64::MAX, &mut consume)
    })
}

struct Window<R> {
    replies: VecDeque<(Receiver<R>, u64)>,
    bytes: u64,
}

impl<R> Window<R> {
    fn make_room<E>(
        &mut self,
        bytes: u64,
        consume: &mut impl FnMut(R) -> Result<(), E>,
    ) -> Result<(), E> {
        while self.bytes.saturating_add(bytes) > WINDOW_BYTES || self.replies.len() >= WINDOW_JOBS {
            let Some((result, size)) = self.replies.pop_front() else { break };
            self.bytes -= size;
            consume(result.recv().expect("a worker panicked"))?;
        }
        Ok(())
    }
}
