//! `kpack_host::trace`

use std::collections::BTreeMap;
use std::fmt::{Debug, Display};
use std::path::{Path, PathBuf};

use kpack_host::Result;
use kpack_host::trace::{Anomalies, HotRange, Summary, Trace};
use serde::Serialize;

use crate::AutoTraits;

implements!(Anomalies: AutoTraits, Clone, Debug, Default, Eq, Serialize);

pub fn anomalies_fields(anomalies: Anomalies) {
    let Anomalies {
        lone_starts,
        lone_ends,
        repeated_starts,
        undefined_nodes,
        unknown_nodes,
        unknown_events,
        malformed_lines,
        first_malformed_line,
        ..
    } = anomalies;
    let _: u64 = lone_starts;
    let _: u64 = lone_ends;
    let _: u64 = repeated_starts;
    let _: u64 = undefined_nodes;
    let _: u64 = unknown_nodes;
    let _: u64 = unknown_events;
    let _: u64 = malformed_lines;
    let _: Option<u64> = first_malformed_line;
}

implements!(HotRange: AutoTraits, Clone, Debug, Default, Serialize);

pub fn hot_range_fields(range: HotRange) {
    let HotRange { pid, start, end, faults, migrations, bytes, .. } = range;
    let _: u32 = pid;
    let _: u64 = start;
    let _: u64 = end;
    let _: u64 = faults;
    let _: u64 = migrations;
    let _: u64 = bytes;
}

implements!(Summary: AutoTraits, Clone, Debug, Default, Display, Serialize);

pub fn summary_fields(summary: Summary) {
    let Summary {
        faults,
        fault_ns,
        migrations,
        failed_migrations,
        bytes_to_gpu,
        bytes_to_cpu,
        bytes_to_unknown,
        evictions,
        eviction_ns,
        rescheduled_restores,
        unmaps,
        dropped_events,
        load_ranges,
        notices,
        hottest,
        anomalies,
        ..
    } = summary;
    let _: u64 = faults;
    let _: u64 = fault_ns;
    let _: u64 = migrations;
    let _: u64 = failed_migrations;
    let _: u64 = bytes_to_gpu;
    let _: u64 = bytes_to_cpu;
    let _: u64 = bytes_to_unknown;
    let _: u64 = evictions;
    let _: u64 = eviction_ns;
    let _: u64 = rescheduled_restores;
    let _: u64 = unmaps;
    let _: u64 = dropped_events;
    let _: u64 = load_ranges;
    let _: BTreeMap<&'static str, u64> = notices;
    let _: Vec<HotRange> = hottest;
    let _: Anomalies = anomalies;
}

implements!(Trace: AutoTraits, Clone, Debug);

pub fn trace_fields(trace: Trace) {
    let Trace { perfetto, database, summary, .. } = trace;
    let _: PathBuf = perfetto;
    let _: PathBuf = database;
    let _: Summary = summary;
}

pub fn convert(log: &Path, topology: &Path, output: &Path) -> Result<Trace> {
    kpack_host::trace::convert(log, topology, output)
}
