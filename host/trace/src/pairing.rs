//! Joining each start to its end, as rocprofiler-sdk does, but per process and in bounded memory.

use std::ops::Range;

use hashbrown::HashMap;
use kpack_base::topology::Topology;
use kpack_core::kfd::{Event, UNDEFINED_LOCATION};

use super::Anomalies;
use super::record::{Agent, Migration, Record, RecordKind};

/// A start is given up as lone once between one and two times this many later ones are waiting.
const GENERATION: usize = 100_000;

#[derive(PartialEq, Eq, Hash)]
struct SpanKey {
    pid: u32,
    subject: Subject,
}

/// What a start and its end have in common.
#[derive(PartialEq, Eq, Hash)]
enum Subject {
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
    recent: HashMap<SpanKey, Start>,
    older: HashMap<SpanKey, Start>,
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
        anomalies: &mut Anomalies,
    ) -> Option<Record<'t>> {
        let key = |subject| SpanKey { pid, subject };
        let start = Start { ns, ..Start::default() };
        match event {
            Event::FaultStart { address, gpu, is_write } => {
                self.open(
                    key(Subject::Fault { address, gpu }),
                    Start { is_write, ..start },
                    anomalies,
                );
                None
            }
            Event::MigrateStart { range, from, to, prefetch, preferred, trigger } => {
                let start = Start { trigger, prefetch, preferred, ..start };
                self.open(key(Subject::Migration { range, from, to }), start, anomalies);
                None
            }
            Event::QueueEviction { gpu, trigger } => {
                self.open(key(Subject::Eviction { gpu }), Start { trigger, ..start }, anomalies);
                None
            }
            Event::FaultEnd { address, gpu, migrated } => {
                let start = self.close(key(Subject::Fault { address, gpu }), ns, anomalies)?;
                let kind = RecordKind::Fault { address, is_write: start.is_write, migrated };
                Some(Record { pid, time: start.ns..ns, agent: self.agent(gpu, anomalies), kind })
            }
            Event::MigrateEnd { range, from, to, error, .. } => {
                let subject = Subject::Migration { range: range.clone(), from, to };
                let start = self.close(key(subject), ns, anomalies)?;
                let kind = RecordKind::Migration(Migration {
                    range,
                    to: self.agent(to, anomalies),
                    prefetch: self.agent(start.prefetch, anomalies),
                    preferred: self.agent(start.preferred, anomalies),
                    trigger: start.trigger,
                    error: error.unwrap_or(0),
                });
                Some(Record { pid, time: start.ns..ns, agent: self.agent(from, anomalies), kind })
            }
            Event::QueueRestore { gpu, rescheduled: false } => {
                let start = self.close(key(Subject::Eviction { gpu }), ns, anomalies)?;
                let kind = RecordKind::Eviction { trigger: start.trigger };
                Some(Record { pid, time: start.ns..ns, agent: self.agent(gpu, anomalies), kind })
            }
            Event::QueueRestore { gpu, .. } => {
                let kind = RecordKind::Rescheduled;
                Some(Record { pid, time: ns..ns, agent: self.agent(gpu, anomalies), kind })
            }
            Event::Unmap { range, gpu, trigger } => {
                let kind = RecordKind::Unmap { range, trigger };
                Some(Record { pid, time: ns..ns, agent: self.agent(gpu, anomalies), kind })
            }
            Event::Dropped { count } => {
                Some(Record { pid, time: ns..ns, agent: None, kind: RecordKind::Dropped { count } })
            }
            _ => {
                anomalies.unknown_events += 1;
                None
            }
        }
    }

    /// The first start of a key counts: a GPU repeats a fault until it is served.
    fn open(&mut self, key: SpanKey, start: Start, anomalies: &mut Anomalies) {
        if self.recent.contains_key(&key) || self.older.contains_key(&key) {
            anomalies.repeated_starts += 1;
            return;
        }
        if self.recent.len() == GENERATION {
            anomalies.lone_starts += self.older.len() as u64;
            self.older.clear();
            std::mem::swap(&mut self.recent, &mut self.older);
        }
        self.recent.insert(key, start);
    }

    fn close(&mut self, key: SpanKey, ns: u64, anomalies: &mut Anomalies) -> Option<Start> {
        match self.recent.remove(&key).or_else(|| self.older.remove(&key)) {
            Some(start) if start.ns <= ns => return Some(start),
            // An end before its start belongs to some other span.
            Some(_) => anomalies.lone_starts += 1,
            None => {}
        }
        anomalies.lone_ends += 1;
        None
    }

    /// System memory has the ID of every CPU, and stands for the first.
    fn agent(&self, id: u32, anomalies: &mut Anomalies) -> Agent<'t> {
        let node = self.topology.nodes.iter().find(|node| node.gpu_id == id);
        match node {
            Some(_) => {}
            None if id == UNDEFINED_LOCATION => anomalies.undefined_nodes += 1,
            None => anomalies.unknown_nodes += 1,
        }
        node
    }
}
