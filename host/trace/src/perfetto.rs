//! Writing records as a Perfetto trace, one packet at a time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::{self, Write};
use std::path::Path;

use hashbrown::HashMap;
use kpack_base::output::Output;
use kpack_base::{InFile, Result};

use super::log::Origin;
use super::perfetto_proto::*;
use super::record::{Description, Record, TrackKey, What};

/// Past this many overlapping spans, a further one gets a lane that is never used again.
const REUSED_LANES: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Counter {
    Faults,
    Throughput,
}

/// When a lane is free again, and its UUID. The earliest comes first.
type Lanes = BinaryHeap<Reverse<(u64, u64)>>;

pub(super) struct Perfetto {
    output: Output,
    encoded: Vec<u8>,
    last_uuid: u64,
    processes: HashMap<u32, u64>,
    /// Perfetto swaps the ends of spans that overlap on one track, so each of ours is as many
    /// tracks of one name as that takes.
    lanes: HashMap<TrackKey, Lanes>,
    /// By process and device: the track, and its running total.
    counters: HashMap<(u32, u32, Counter), (u64, f64)>,
}

impl Perfetto {
    pub fn create(path: &Path, origin: &Origin) -> Result<Self> {
        let mut trace = Self {
            output: Output::create(path)?,
            encoded: Vec::new(),
            last_uuid: 0,
            processes: HashMap::new(),
            lanes: HashMap::new(),
            counters: HashMap::new(),
        };
        trace.process(origin.pid, &origin.command).in_file(path)?;
        Ok(trace)
    }

    pub fn commit(self) -> Result<()> {
        self.output.commit()
    }

    pub fn add(&mut self, record: &Record<'_>, description: &Description<'_>) -> io::Result<()> {
        let (track_uuid, time) = (self.lane(record)?, &record.time);
        let times = [("begin_ns", time.start), ("end_ns", time.end)].map(|(name, ns)| {
            DebugAnnotation { name: name.into(), uint_value: Some(ns), string_value: None }
        });
        let arguments = description.arguments.iter().map(|it| DebugAnnotation {
            name: it.name.into(),
            uint_value: None,
            string_value: Some(it.value.clone()),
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
        let (counter, gpu, amount) = match &record.what {
            What::Fault { .. } => (Counter::Faults, record.agent, 1.0),
            What::Migration(moved) if !record.time.is_empty() && moved.error == 0 => {
                let gpu = [record.agent, moved.to].into_iter().flatten().find(|node| node.is_gpu());
                (
                    Counter::Throughput,
                    gpu,
                    moved.bytes() as f64 / (record.time.end - record.time.start) as f64,
                )
            }
            _ => return Ok(()),
        };
        let Some(device) = gpu.map(|node| node.index) else { return Ok(()) };
        let key = (record.pid, device, counter);
        let (track_uuid, before) = match self.counters.get(&key) {
            Some(&known) => known,
            None => {
                let (name, unit) = match counter {
                    Counter::Faults => ("Page Faults", "faults"),
                    Counter::Throughput => ("Migration Throughput", "GB/s"),
                };
                let name = format!("Unified Memory {name} [Device {device}]");
                (
                    self.track(
                        record.pid,
                        name,
                        Some(CounterDescriptor { unit_name: unit.into() }),
                    )?,
                    0.0,
                )
            }
        };
        let value = if counter == Counter::Faults { before + amount } else { amount };
        self.counters.insert(key, (track_uuid, value));
        let double_counter_value = Some(value);
        self.event(
            record.time.end,
            TrackEvent { kind: COUNTER, track_uuid, double_counter_value, ..Default::default() },
        )
    }

    fn lane(&mut self, record: &Record<'_>) -> io::Result<u64> {
        let lanes = self.lanes.entry(record.track_key()).or_default();
        if let Some(mut lane) = lanes.peek_mut().filter(|lane| lane.0.0 <= record.time.start) {
            lane.0.0 = record.time.end;
            return Ok(lane.0.1);
        }
        let uuid = self.track(record.pid, record.track_name(), None)?;
        let lanes = self.lanes.entry(record.track_key()).or_default();
        lanes.extend((lanes.len() < REUSED_LANES).then_some(Reverse((record.time.end, uuid))));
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
        self.write(TracePacket { track_descriptor, ..Default::default() }).map(|()| self.last_uuid)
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
