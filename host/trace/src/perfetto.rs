//! Writing records as a Perfetto trace, one packet at a time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::{self, Write};
use std::path::Path;

use hashbrown::HashMap;
use kpack_base::output::Output;
use kpack_base::{InFile, Result};

use super::log::TracedProcess;
use super::perfetto_proto::*;
use super::record::{Agent, Description, Record, RecordKind, TrackKey};

/// Past this many overlapping spans, a further one gets a lane that is never used again.
const REUSED_LANES: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Counter {
    Faults,
    Throughput,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct CounterKey {
    pid: u32,
    device: u32,
    counter: Counter,
}

#[derive(Clone, Copy)]
struct CounterTrack {
    uuid: u64,
    value: f64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Lane {
    free_at: u64,
    uuid: u64,
}

/// The lane that is free earliest comes first.
type Lanes = BinaryHeap<Reverse<Lane>>;

pub(super) struct Perfetto {
    output: Output,
    encoded: Vec<u8>,
    last_uuid: u64,
    processes: HashMap<u32, u64>,
    /// Perfetto swaps the ends of spans that overlap on one track, so each of ours is as many
    /// tracks of one name as that takes.
    lanes: HashMap<TrackKey, Lanes>,
    threads: HashMap<TrackKey, u64>,
    counters: HashMap<CounterKey, CounterTrack>,
}

impl Perfetto {
    pub fn create(path: &Path, origin: &TracedProcess) -> Result<Self> {
        let mut trace = Self {
            output: Output::alone(path)?,
            encoded: Vec::new(),
            last_uuid: 0,
            processes: HashMap::new(),
            lanes: HashMap::new(),
            threads: HashMap::new(),
            counters: HashMap::new(),
        };
        trace.process(origin.pid, &origin.command).in_file(path)?;
        Ok(trace)
    }

    pub fn finish(self) -> Output {
        self.output
    }

    /// Ranges that nest share their thread's track.
    pub fn add(
        &mut self,
        record: &Record<'_>,
        description: &Description<'_>,
        nests: bool,
    ) -> io::Result<()> {
        let track_uuid = if nests { self.thread_track(record) } else { self.lane(record) }?;
        let time = &record.time;
        let times = [("begin_ns", time.start), ("end_ns", time.end)].map(|(name, ns)| {
            DebugAnnotation { name: name.into(), uint_value: Some(ns), string_value: None }
        });
        let arguments = description.arguments.iter().map(|argument| DebugAnnotation {
            name: argument.name.into(),
            uint_value: None,
            string_value: Some(argument.value.clone()),
        });
        let begin = TrackEvent {
            debug_annotations: times.into_iter().chain(arguments).collect(),
            kind: if time.is_empty() { INSTANT } else { SLICE_BEGIN },
            track_uuid,
            category: record.category().name().into(),
            name: description.name.to_string(),
            double_counter_value: None,
        };
        self.event(time.start, begin)?;
        if !time.is_empty() {
            self.event(time.end, TrackEvent { kind: SLICE_END, track_uuid, ..Default::default() })?;
        }
        self.sample(record)
    }

    /// Samples the record's counter, if it has one, at its end.
    fn sample(&mut self, record: &Record<'_>) -> io::Result<()> {
        let time = &record.time;
        match &record.kind {
            RecordKind::Fault { .. } => {
                self.update_counter(record, Counter::Faults, record.agent, |total| total + 1.0)
            }
            RecordKind::Migration(migration) if !time.is_empty() && migration.error == 0 => {
                let gpu =
                    [record.agent, migration.to].into_iter().flatten().find(|node| node.is_gpu());
                let throughput = migration.bytes() as f64 / (time.end - time.start) as f64;
                self.update_counter(record, Counter::Throughput, gpu, |_| throughput)
            }
            _ => Ok(()),
        }
    }

    /// `update` turns the counter's last value into its next.
    fn update_counter(
        &mut self,
        record: &Record<'_>,
        counter: Counter,
        gpu: Agent<'_>,
        update: impl FnOnce(f64) -> f64,
    ) -> io::Result<()> {
        let Some(gpu) = gpu else { return Ok(()) };
        let key = CounterKey { pid: record.pid, device: gpu.index, counter };
        let mut track = match self.counters.get(&key) {
            Some(&known) => known,
            None => self.counter_track(key)?,
        };
        track.value = update(track.value);
        self.counters.insert(key, track);
        let sample = TrackEvent {
            kind: COUNTER,
            track_uuid: track.uuid,
            double_counter_value: Some(track.value),
            ..Default::default()
        };
        self.event(record.time.end, sample)
    }

    fn counter_track(&mut self, key: CounterKey) -> io::Result<CounterTrack> {
        let (name, unit) = match key.counter {
            Counter::Faults => ("Page Faults", "faults"),
            Counter::Throughput => ("Migration Throughput", "GB/s"),
        };
        let name = format!("Unified Memory {name} [Device {}]", key.device);
        let uuid = self.track(key.pid, name, Some(CounterDescriptor { unit_name: unit.into() }))?;
        Ok(CounterTrack { uuid, value: 0.0 })
    }

    fn thread_track(&mut self, record: &Record<'_>) -> io::Result<u64> {
        if let Some(&uuid) = self.threads.get(&record.track_key()) {
            return Ok(uuid);
        }
        let uuid = self.track(record.pid, record.track_name(), None)?;
        self.threads.insert(record.track_key(), uuid);
        Ok(uuid)
    }

    fn lane(&mut self, record: &Record<'_>) -> io::Result<u64> {
        let lanes = self.lanes.entry(record.track_key()).or_default();
        if let Some(mut earliest) = lanes.peek_mut()
            && earliest.0.free_at <= record.time.start
        {
            let Reverse(lane) = &mut *earliest;
            lane.free_at = record.time.end;
            return Ok(lane.uuid);
        }
        let uuid = self.track(record.pid, record.track_name(), None)?;
        let lanes = self.lanes.entry(record.track_key()).or_default();
        if lanes.len() < REUSED_LANES {
            lanes.push(Reverse(Lane { free_at: record.time.end, uuid }));
        }
        Ok(uuid)
    }

    fn process(&mut self, pid: u32, name: &str) -> io::Result<u64> {
        if let Some(&uuid) = self.processes.get(&pid) {
            return Ok(uuid);
        }
        let process = ProcessDescriptor { pid: Some(pid.cast_signed()), process_name: name.into() };
        let uuid =
            self.describe(TrackDescriptor { process: Some(process), ..Default::default() })?;
        self.processes.insert(pid, uuid);
        Ok(uuid)
    }

    fn track(
        &mut self,
        pid: u32,
        name: String,
        counter: Option<CounterDescriptor>,
    ) -> io::Result<u64> {
        let parent_uuid = self.process(pid, "")?;
        self.describe(TrackDescriptor { name, parent_uuid, counter, ..Default::default() })
    }

    fn describe(&mut self, track: TrackDescriptor) -> io::Result<u64> {
        self.last_uuid += 1;
        let track_descriptor = Some(TrackDescriptor { uuid: self.last_uuid, ..track });
        self.write(TracePacket { track_descriptor, ..Default::default() })?;
        Ok(self.last_uuid)
    }

    fn event(&mut self, ns: u64, event: TrackEvent) -> io::Result<()> {
        self.write(TracePacket {
            timestamp: Some(ns),
            track_event: Some(event),
            ..Default::default()
        })
    }

    fn write(&mut self, mut packet: TracePacket) -> io::Result<()> {
        packet.trusted_packet_sequence_id = 1;
        self.encoded.clear();
        prost::encoding::message::encode(PACKET_FIELD, &packet, &mut self.encoded);
        self.output.file.write_all(&self.encoded)
    }
}
