//! Charging each load, fault and migration to the innermost operator or scope around it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use hashbrown::HashMap;
use serde::Serialize;

use super::log::TracedProcess;
use super::nesting::Ended;
use super::record::{Record, RecordKind};

/// The driver's lines reach the log late, so a scope waits for this many later ones.
const WAITING_SCOPES: usize = 20_000;
/// With more than this many that no scope has claimed, the older half is given up.
const UNCLAIMED_EVENTS: usize = 50_000;
/// With more names than this, the cheaper half is forgotten.
const TRACKED_NAMES: usize = 20_000;
const RANKED: usize = 20;

/// What fell inside one operator or scope, and inside no other within it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct OperatorCost {
    /// The markers from the outermost scope down to it, as its range spells them.
    pub name: String,
    /// Code objects that its thread loaded.
    pub loads: u64,
    /// The time that they took.
    pub load_ns: u64,
    /// Page faults that started meanwhile.
    pub faults: u64,
    /// The time that they took.
    pub fault_ns: u64,
    /// Migrations that started meanwhile.
    pub migrations: u64,
    /// The time that they took.
    pub migration_ns: u64,
    /// The bytes that they moved.
    pub bytes: u64,
}

impl OperatorCost {
    /// A fault mostly waits for a migration, so only the longer of the two counts.
    fn stall_ns(&self) -> u64 {
        self.load_ns.saturating_add(self.fault_ns.max(self.migration_ns))
    }
}

/// A fault, or a migration of so many bytes.
struct Event {
    ns: u64,
    migrated: Option<u64>,
}

#[derive(Default)]
pub(super) struct Operators {
    costs: HashMap<String, OperatorCost>,
    /// In order of their ends, so inner ones come first.
    waiting: VecDeque<(String, Range<u64>)>,
    /// By their start, and then their order in the log.
    unclaimed: BTreeMap<(u64, u64), Event>,
    events_seen: u64,
}

pub(super) fn add_saturating(total: &mut u64, by: u64) {
    *total = total.saturating_add(by);
}

impl Operators {
    /// `inside` holds the ranges directly inside the record.
    pub fn add(&mut self, record: &Record<'_>, inside: &[Ended], traced: &TracedProcess) {
        let migrated = match &record.kind {
            RecordKind::Scope(scope) => {
                for load in inside.iter().filter(|range| range.is_load) {
                    let cost = self.cost_of(&scope.markers);
                    cost.loads += 1;
                    add_saturating(&mut cost.load_ns, load.ns());
                }
                // The driver's events are only the traced process's, and not its children's.
                if record.pid == traced.pid {
                    self.waiting.push_back((scope.markers.clone(), record.time.clone()));
                    self.settle_down_to(WAITING_SCOPES);
                }
                return;
            }
            _ if !traced.owns(record.pid) => return,
            RecordKind::Fault { .. } => None,
            RecordKind::Migration(migration) => Some(migration.moved_bytes()),
            _ => return,
        };
        self.events_seen += 1;
        let event = Event { ns: record.time.end - record.time.start, migrated };
        self.unclaimed.insert((record.time.start, self.events_seen), event);
        if self.unclaimed.len() > UNCLAIMED_EVENTS {
            self.settle_down_to(0);
            while self.unclaimed.len() > UNCLAIMED_EVENTS / 2 {
                self.unclaimed.pop_first();
            }
        }
    }

    /// Gives the oldest scopes their events, until only so many wait.
    fn settle_down_to(&mut self, waiting: usize) {
        while self.waiting.len() > waiting
            && let Some((name, time)) = self.waiting.pop_front()
        {
            while let Some((&key, _)) = self.unclaimed.range((time.start, 0)..(time.end, 0)).next()
                && let Some(Event { ns, migrated }) = self.unclaimed.remove(&key)
            {
                let cost = self.cost_of(&name);
                let (count, total_ns) = match migrated {
                    None => (&mut cost.faults, &mut cost.fault_ns),
                    Some(_) => (&mut cost.migrations, &mut cost.migration_ns),
                };
                *count += 1;
                add_saturating(total_ns, ns);
                add_saturating(&mut cost.bytes, migrated.unwrap_or(0));
            }
        }
    }

    fn cost_of(&mut self, name: &str) -> &mut OperatorCost {
        if self.costs.len() == TRACKED_NAMES {
            self.costs = self
                .costliest(TRACKED_NAMES / 2)
                .into_iter()
                .map(|cost| (cost.name.clone(), cost))
                .collect();
        }
        self.costs
            .entry_ref(name)
            .or_insert_with(|| OperatorCost { name: name.to_owned(), ..Default::default() })
    }

    /// Takes every cost out, and returns the highest.
    fn costliest(&mut self, count: usize) -> Vec<OperatorCost> {
        let mut costs: Vec<_> = self.costs.drain().map(|(_, cost)| cost).collect();
        costs.sort_by_cached_key(|cost| (Reverse(cost.stall_ns()), cost.name.clone()));
        costs.truncate(count);
        costs
    }

    pub fn finish(mut self) -> Vec<OperatorCost> {
        self.settle_down_to(0);
        self.costliest(RANKED)
    }
}
