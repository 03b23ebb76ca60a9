//! Joining each start to its end, as rocprofiler-sdk does, but per process and in bounded memory.

use std::ops::Range;

use hashbrown::HashMap;
use kpack_base::topology::Topology;
use kpack_core::kfd::{Event, UNDEFINED_LOCATION};

use super::Anomalies;
use super::record::{Agent, Migration, Record, What};

/// A start is given up as lone once between one and two times this many later ones are waiting.
const GENERATION: usize = 100_000;

#[derive(PartialEq, Eq, Hash)]
enum Key {
    Fault { address: u64, gpu: u32 },
    Migration { range: Range<u64>, from: u32, to: u32 },
    Eviction { gpu: u32 },
}

/// What only the start of a span says.
#[derive(Clone, Copy, Default)]
struct Start {
    ns: u64,
    is_write: bool,
    trigger: u32,
    prefetch: u32,
    preferred: u32,
}

pub(super) struct Pairing<'t> {
    topology: &'t Topology,
    recent: HashMap<(u32, Key), Start>,
    older: HashMap<(u32, Key), Start>,
}

impl<'t> Pairing<'t> {
    pub fn new(topology: &'t Topology) -> Self {
        Self { topology, recent: HashMap::new(), older: HashMap::new() }
    }

    /// The starts that have no end yet.
    pub fn waiting(&self) -> u64 {
        (self.recent.len() + self.older.len()) as u64
    }

    /// The record that this event completes, if any.
    pub fn feed(
        &mut self,
        ns: u64,
        pid: u32,
        event: Event,
        odd: &mut Anomalies,
    ) -> Option<Record<'t>> {
        let start = Start { ns, ..Start::default() };
        let (since, id, what) = match event {
            Event::FaultStart { address, gpu, is_write } => {
                return self.open(
                    (pid, Key::Fault { address, gpu }),
                    Start { is_write, ..start },
                    odd,
                );
            }
            Event::MigrateStart { range, from, to, prefetch, preferred, trigger } => {
                let start = Start { trigger, prefetch, preferred, ..start };
                return self.open((pid, Key::Migration { range, from, to }), start, odd);
            }
            Event::QueueEviction { gpu, trigger } => {
                return self.open((pid, Key::Eviction { gpu }), Start { trigger, ..start }, odd);
            }
            Event::FaultEnd { address, gpu, migrated } => {
                let start = self.close((pid, Key::Fault { address, gpu }), ns, odd)?;
                (start.ns, Some(gpu), What::Fault { address, is_write: start.is_write, migrated })
            }
            Event::MigrateEnd { range, from, to, error, .. } => {
                let start =
                    self.close((pid, Key::Migration { range: range.clone(), from, to }), ns, odd)?;
                let [to, prefetch, preferred] =
                    [to, start.prefetch, start.preferred].map(|id| self.agent(id, odd));
                let (trigger, error) = (start.trigger, error.unwrap_or(0));
                (
                    start.ns,
                    Some(from),
                    What::Migration(Migration { range, to, prefetch, preferred, trigger, error }),
                )
            }
            Event::QueueRestore { gpu, rescheduled: false } => {
                let start = self.close((pid, Key::Eviction { gpu }), ns, odd)?;
                (start.ns, Some(gpu), What::Eviction { trigger: start.trigger })
            }
            Event::QueueRestore { gpu, .. } => (ns, Some(gpu), What::Rescheduled),
            Event::Unmap { range, gpu, trigger } => (ns, Some(gpu), What::Unmap { range, trigger }),
            Event::Dropped { count } => (ns, None, What::Dropped { count }),
            _ => {
                odd.unknown_events += 1;
                return None;
            }
        };
        Some(Record { pid, time: since..ns, agent: id.and_then(|id| self.agent(id, odd)), what })
    }

    /// The first start of a key counts: a GPU repeats a fault until it is served.
    fn open(&mut self, key: (u32, Key), start: Start, odd: &mut Anomalies) -> Option<Record<'t>> {
        if self.recent.contains_key(&key) || self.older.contains_key(&key) {
            odd.repeated_starts += 1;
            return None;
        }
        if self.recent.len() == GENERATION {
            odd.lone_starts += self.older.len() as u64;
            self.older.clear();
            std::mem::swap(&mut self.recent, &mut self.older);
        }
        self.recent.insert(key, start);
        None
    }

    fn close(&mut self, key: (u32, Key), ns: u64, odd: &mut Anomalies) -> Option<Start> {
        let start = self.recent.remove(&key).or_else(|| self.older.remove(&key));
        // An end before its start belongs to some other span.
        let paired = start.filter(|start| start.ns <= ns);
        odd.lone_starts += u64::from(start.is_some() && paired.is_none());
        odd.lone_ends += u64::from(paired.is_none());
        paired
    }

    /// System memory has the ID of every CPU, and stands for the first.
    fn agent(&self, id: u32, odd: &mut Anomalies) -> Agent<'t> {
        let node = self.topology.nodes.iter().find(|node| node.gpu_id == id);
        match node {
            Some(_) => {}
            None if id == UNDEFINED_LOCATION => odd.undefined_nodes += 1,
            None => odd.unknown_nodes += 1,
        }
        node
    }
}
