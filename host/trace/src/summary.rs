//! Totals, the hottest ranges, and what in the log made no sense.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use hashbrown::HashMap;
use kpack_core::kfd::{self, Line, Notice};
use serde::Serialize;

use super::log::{LogLine, TracedProcess};
use super::operators::{OperatorCost, add_saturating};
use super::record::{Migration, Record, RecordKind};

/// The driver's usual unit of migration, to which ranges are rounded.
const BLOCK: u64 = 2 << 20;
/// With more ranges than this, the colder half is forgotten.
const TRACKED_RANGES: usize = 100_000;
const HOTTEST: usize = 10;

/// What a trace adds up to. It displays as a short report.
///
/// The driver's events count only if they are the traced process's.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// Page faults that were served.
    pub faults: u64,
    /// The time that they took, added up.
    pub fault_ns: u64,
    /// Migrations, failed ones too.
    pub migrations: u64,
    /// Those that ended with an error. Their bytes are not counted.
    pub failed_migrations: u64,
    /// Bytes moved to a GPU.
    pub bytes_to_gpu: u64,
    /// Bytes moved to system memory.
    pub bytes_to_cpu: u64,
    /// Bytes moved to a node that the topology lacks.
    pub bytes_to_unknown: u64,
    /// Times that a GPU's queues stopped and ran again.
    pub evictions: u64,
    /// The time that they stood still, added up over GPUs.
    pub eviction_ns: u64,
    /// Restores that were put off.
    pub rescheduled_restores: u64,
    /// Times that a GPU lost a mapping.
    pub unmaps: u64,
    /// Events that the driver says it dropped. Most drivers drop silently.
    pub dropped_events: u64,
    /// Steps of code-object loads.
    pub load_ranges: u64,
    /// A program's own scopes, and PyTorch's operators.
    #[serde(skip_serializing_if = "is_zero")]
    pub scopes: u64,
    /// Those that lost most time to loads, faults and migrations, worst first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub operators: Vec<OperatorCost>,
    /// Events with no time, such as `vm_fault`, by kind.
    pub notices: BTreeMap<&'static str, u64>,
    /// The ranges with most faults and migrations, hottest first.
    pub hottest: Vec<HotRange>,
    /// How many of the driver's records each other process has, by its ID. They are on the
    /// timeline under their own process, and in no total. A privileged capture may get them.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub other_processes: BTreeMap<u32, u64>,
    /// What was left off the timeline, or is incomplete there.
    pub anomalies: Anomalies,
}

/// Addresses of one process, rounded out to 2 MiB.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct HotRange {
    /// The process.
    pub pid: u32,
    /// The first address.
    pub start: u64,
    /// One past the last.
    pub end: u64,
    /// Faults in it.
    pub faults: u64,
    /// Migrations of it.
    pub migrations: u64,
    /// The bytes that they moved.
    pub bytes: u64,
}

/// Counts of what did not fit.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Anomalies {
    /// Starts with no end.
    pub lone_starts: u64,
    /// Ends with no start.
    pub lone_ends: u64,
    /// Starts of a span that had started already.
    pub repeated_starts: u64,
    /// Locations that are not set, which is normal for a prefetch or preferred one.
    pub undefined_nodes: u64,
    /// IDs that the topology lacks.
    pub unknown_nodes: u64,
    /// Events that are newer than this release.
    pub unknown_events: u64,
    /// Lines that are no event.
    pub malformed_lines: u64,
    /// The number of the first of those.
    pub first_malformed_line: Option<u64>,
}

#[derive(PartialEq, Eq, Hash)]
struct RangeKey {
    pid: u32,
    start: u64,
    end: u64,
}

#[derive(Default)]
pub(super) struct Tally {
    pub summary: Summary,
    ranges: HashMap<RangeKey, HotRange>,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Tally {
    /// Counts a line that leads to no record.
    pub fn count_line(&mut self, number: u64, entry: &LogLine<'_>) {
        let Summary { anomalies, notices, .. } = &mut self.summary;
        match entry {
            LogLine::Kfd(Ok(Line::Notice(notice))) => {
                *notices.entry(kind_of(notice)).or_default() += 1
            }
            LogLine::Kfd(Err(kfd::Error::Malformed)) => {
                anomalies.malformed_lines += 1;
                anomalies.first_malformed_line.get_or_insert(number);
            }
            LogLine::Kfd(_) => anomalies.unknown_events += 1,
            _ => {}
        }
    }

    pub fn add(&mut self, record: &Record<'_>, traced: &TracedProcess) {
        let summary = &mut self.summary;
        // Only the traced command and its children log loads, and what was dropped may be anyone's.
        let is_the_logs = matches!(
            record.kind,
            RecordKind::Load { .. } | RecordKind::Scope(_) | RecordKind::Dropped { .. }
        );
        if !is_the_logs && !traced.owns(record.pid) {
            *summary.other_processes.entry(record.pid).or_default() += 1;
            return;
        }
        let ns = record.time.end - record.time.start;
        match &record.kind {
            &RecordKind::Fault { address, .. } => {
                summary.faults += 1;
                add_saturating(&mut summary.fault_ns, ns);
                self.range(record.pid, address..address + 1).faults += 1;
            }
            RecordKind::Migration(migration) => self.add_migration(record.pid, migration),
            RecordKind::Eviction { .. } => {
                summary.evictions += 1;
                add_saturating(&mut summary.eviction_ns, ns);
            }
            RecordKind::Rescheduled => summary.rescheduled_restores += 1,
            RecordKind::Unmap { .. } => summary.unmaps += 1,
            &RecordKind::Dropped { count } => add_saturating(&mut summary.dropped_events, count),
            RecordKind::Load { .. } => summary.load_ranges += 1,
            RecordKind::Scope(_) => summary.scopes += 1,
        }
    }

    fn add_migration(&mut self, pid: u32, migration: &Migration<'_>) {
        let summary = &mut self.summary;
        let bytes = migration.moved_bytes();
        summary.migrations += 1;
        if migration.error != 0 {
            summary.failed_migrations += 1;
        }
        let total = match migration.to {
            Some(node) if node.is_gpu() => &mut summary.bytes_to_gpu,
            Some(_) => &mut summary.bytes_to_cpu,
            None => &mut summary.bytes_to_unknown,
        };
        add_saturating(total, bytes);
        let range = self.range(pid, migration.range.clone());
        range.migrations += 1;
        add_saturating(&mut range.bytes, bytes);
    }

    fn range(&mut self, pid: u32, range: Range<u64>) -> &mut HotRange {
        if self.ranges.len() == TRACKED_RANGES {
            for kept in self.hottest(TRACKED_RANGES / 2) {
                self.ranges
                    .insert(RangeKey { pid: kept.pid, start: kept.start, end: kept.end }, kept);
            }
        }
        let start = range.start / BLOCK * BLOCK;
        let end = range.end.div_ceil(BLOCK).saturating_mul(BLOCK);
        self.ranges.entry(RangeKey { pid, start, end }).or_insert(HotRange {
            pid,
            start,
            end,
            ..HotRange::default()
        })
    }

    /// Takes every range out, and returns the hottest.
    fn hottest(&mut self, count: usize) -> Vec<HotRange> {
        let mut ranges: Vec<_> = self.ranges.drain().map(|(_, range)| range).collect();
        ranges.sort_unstable_by_key(|range| {
            (
                Reverse((range.faults + range.migrations, range.bytes)),
                range.pid,
                range.start,
                range.end,
            )
        });
        ranges.truncate(count);
        ranges
    }

    pub fn finish(mut self) -> Summary {
        Summary { hottest: self.hottest(HOTTEST), ..self.summary }
    }
}

fn kind_of(notice: &Notice<'_>) -> &'static str {
    match notice {
        Notice::VmFault { .. } => "vm_fault",
        Notice::ThermalThrottle { .. } => "thermal_throttle",
        Notice::BeforeReset { .. } => "before_reset",
        Notice::AfterReset { .. } => "after_reset",
        Notice::ProcessStart { .. } => "process_start",
        Notice::ProcessEnd { .. } => "process_end",
        _ => "other",
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ms = |ns: u64| ns as f64 / 1e6;
        let mib = |bytes: u64| bytes as f64 / f64::from(1 << 20);
        writeln!(f, "Page faults:      {} ({:.3} ms)", self.faults, ms(self.fault_ns))?;
        writeln!(f, "Migrations:       {} ({} failed)", self.migrations, self.failed_migrations)?;
        writeln!(
            f,
            "  to a GPU:       {} bytes ({:.1} MiB)",
            self.bytes_to_gpu,
            mib(self.bytes_to_gpu)
        )?;
        writeln!(
            f,
            "  to the CPU:     {} bytes ({:.1} MiB)",
            self.bytes_to_cpu,
            mib(self.bytes_to_cpu)
        )?;
        writeln!(f, "Queue evictions:  {} ({:.3} ms)", self.evictions, ms(self.eviction_ns))?;
        writeln!(f, "Unmaps:           {}", self.unmaps)?;
        write!(f, "Load ranges:      {}", self.load_ranges)?;
        let anomalies = &self.anomalies;
        let rarer = [
            ("scopes and operators", self.scopes),
            ("bytes to an unknown node", self.bytes_to_unknown),
            ("rescheduled restores", self.rescheduled_restores),
            ("dropped events", self.dropped_events),
            ("lone starts", anomalies.lone_starts),
            ("lone ends", anomalies.lone_ends),
            ("repeated starts", anomalies.repeated_starts),
            ("undefined nodes", anomalies.undefined_nodes),
            ("unknown nodes", anomalies.unknown_nodes),
            ("unknown events", anomalies.unknown_events),
            ("malformed lines", anomalies.malformed_lines),
            ("first malformed line", anomalies.first_malformed_line.unwrap_or(0)),
        ];
        let counted = self.notices.iter().map(|(&name, &count)| (name, count)).chain(rarer);
        for (name, count) in counted.filter(|&(_, count)| count > 0) {
            write!(f, "\n{name}: {count}")?;
        }
        for (pid, count) in &self.other_processes {
            write!(f, "\nrecords of process {pid}, not counted above: {count}")?;
        }
        if !self.operators.is_empty() {
            let heading =
                [">loads", ">ms", ">faults", ">ms", ">migrations", ">ms", ">MiB", "operator"];
            let rows = self.operators.iter().map(|cost| {
                let [load, fault, migration] = [cost.load_ns, cost.fault_ns, cost.migration_ns]
                    .map(|ns| format!("{:.3}", ms(ns)));
                let [loads, faults, migrations] =
                    [cost.loads, cost.faults, cost.migrations].map(|count| count.to_string());
                [
                    loads,
                    load,
                    faults,
                    fault,
                    migrations,
                    migration,
                    format!("{:.1}", mib(cost.bytes)),
                    cost.name.to_string(),
                ]
            });
            let table = kpack_base::text::table(heading, rows);
            write!(f, "\nCostliest operators:\n  {}", table.replace('\n', "\n  "))?;
        }
        if !self.hottest.is_empty() {
            f.write_str("\nHottest ranges:")?;
        }
        self.hottest.iter().try_for_each(|HotRange { pid, start, end, faults, migrations, bytes }| {
            write!(f, "\n  {start:#x}-{end:#x} of {pid}: {faults} faults, {migrations} migrations, {bytes} bytes")
        })
    }
}
