//! Finding which ranges of a thread lie inside which. A range is logged when it ends, so after them.

use std::collections::VecDeque;
use std::ops::Range;

use hashbrown::HashMap;

use super::record::{Record, RecordKind};

/// A range learns only of this many of the ranges directly inside it: the latest.
const REMEMBERED: usize = 20_000;

/// A range that no later one has enclosed yet.
pub(super) struct Ended {
    time: Range<u64>,
    /// Its row in the database.
    pub event: i64,
    pub is_load: bool,
}

impl Ended {
    pub fn ns(&self) -> u64 {
        self.time.end - self.time.start
    }
}

#[derive(Default)]
pub(super) struct Nesting {
    /// By process and thread, in order of time.
    threads: HashMap<(u32, u32), VecDeque<Ended>>,
    count: usize,
}

impl Nesting {
    /// Takes in a record, and returns the ranges directly inside it. `None` is a record that is no
    /// range, or one that overlaps another in part, as no true log has.
    pub fn add(&mut self, record: &Record<'_>, event: i64) -> Option<Vec<Ended>> {
        let is_load = match record.kind {
            RecordKind::Load { .. } => true,
            RecordKind::Scope(_) => false,
            _ => return None,
        };
        if self.count > 10 * REMEMBERED {
            self.forget_idle_threads();
        }
        let time = record.time.clone();
        let ended = self.threads.entry((record.pid, record.thread())).or_default();
        let before = ended.partition_point(|earlier| earlier.time.end <= time.start);
        let starts_inside = ended.get(before).is_none_or(|first| first.time.start >= time.start);
        if !starts_inside || ended.back().is_some_and(|last| last.time.end > time.end) {
            return None;
        }
        self.count -= ended.len();
        let inside = ended.drain(before..).collect();
        if ended.len() == REMEMBERED {
            ended.pop_front();
        }
        ended.push_back(Ended { time, event, is_load });
        self.count += ended.len();
        Some(inside)
    }

    /// Keeps the half of the threads that logged last, so that memory does not grow with the log.
    fn forget_idle_threads(&mut self) {
        let last_end = |ended: &VecDeque<Ended>| ended.back().map_or(0, |last| last.time.end);
        let mut ends: Vec<_> = self.threads.values().map(last_end).collect();
        let (_, &mut median, _) = ends.select_nth_unstable(self.threads.len() / 2);
        self.threads.retain(|_, ended| last_end(ended) > median);
        self.count = self.threads.values().map(VecDeque::len).sum();
    }
}
