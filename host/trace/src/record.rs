//! What goes on the timeline, under rocprofiler-systems' names.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use kpack_base::topology::Node;

use super::log::TimedRange;

const MIGRATE_TRIGGERS: &[&str] = &["PREFETCH", "PAGEFAULT_GPU", "PAGEFAULT_CPU", "TTM_EVICTION"];
const EVICT_TRIGGERS: &[&str] =
    &["SVM", "USERPTR", "TTM", "SUSPEND", "CRIU_CHECKPOINT", "CRIU_RESTORE"];
const UNMAP_TRIGGERS: &[&str] = &["MMU_NOTIFY", "MMU_NOTIFY_MIGRATE", "UNMAP_FROM_CPU"];

/// A node, unless its ID is undefined or not in the topology.
pub(super) type Agent<'t> = Option<&'t Node>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Category {
    PageFault,
    PageMigrate,
    Queue,
    EventQueue,
    Unmap,
    Dropped,
    Marker,
}

impl Category {
    pub const KFD: [Self; 6] = [
        Self::PageFault,
        Self::PageMigrate,
        Self::Queue,
        Self::EventQueue,
        Self::Unmap,
        Self::Dropped,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::PageFault => "rocm_kfd_page_fault",
            Self::PageMigrate => "rocm_kfd_page_migrate",
            Self::Queue => "rocm_kfd_queue",
            Self::EventQueue => "rocm_kfd_event_queue",
            Self::Unmap => "rocm_kfd_event_unmap_from_gpu",
            Self::Dropped => "rocm_kfd_event_dropped_events",
            Self::Marker => "rocm_marker_api",
        }
    }

    /// The symbol of its counter in the database.
    pub fn symbol(self) -> &'static str {
        match self {
            Self::PageFault => "KFD Page Fault Events",
            Self::PageMigrate => "KFD Page Migration Events",
            Self::Queue => "KFD Queue Events",
            Self::EventQueue => "KFD Event Queue Operations",
            Self::Unmap => "KFD Unmap from GPU Events",
            Self::Dropped | Self::Marker => "KFD Dropped Events",
        }
    }
}

/// A span, or an instant if its time is empty.
pub(super) struct Record<'t> {
    pub pid: u32,
    pub time: Range<u64>,
    /// The GPU concerned, or where a migration starts.
    pub agent: Agent<'t>,
    pub kind: RecordKind<'t>,
}

pub(super) enum RecordKind<'t> {
    Fault { address: u64, is_write: bool, migrated: bool },
    Migration(Migration<'t>),
    Eviction { trigger: u32 },
    Rescheduled,
    Unmap { range: Range<u64>, trigger: u32 },
    Dropped { count: u64 },
    Load { thread: u32, text: String },
    Scope(Scope),
}

/// A program's own scope, or an operator.
pub(super) struct Scope {
    thread: u32,
    /// Those of its whole stack, escaped and joined by slashes.
    pub markers: String,
    contexts: String,
}

impl Scope {
    /// The timeline shows the stack, so only the top is its name.
    fn describe(&self) -> Description<'static> {
        let marker = self.markers.rsplit('/').next().unwrap_or_default();
        let text = format!("{}:{}", self.markers, self.contexts);
        Description {
            name: marker.replace("%2F", "/").replace("%25", "%").into(),
            arguments: vec![Argument { name: "message", kind: "string", value: text }],
            value: 0.0,
        }
    }
}

pub(super) struct Migration<'t> {
    pub range: Range<u64>,
    pub to: Agent<'t>,
    pub prefetch: Agent<'t>,
    pub preferred: Agent<'t>,
    pub trigger: u32,
    pub error: i32,
}

/// What tells one track from another, cheaply. Agents are node numbers.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct TrackKey {
    pid: u32,
    category: Category,
    agents: [Option<u32>; 2],
}

pub(super) struct Argument {
    pub name: &'static str,
    /// The C type that the database states.
    pub kind: &'static str,
    pub value: String,
}

pub(super) struct Description<'r> {
    pub name: Cow<'r, str>,
    pub arguments: Vec<Argument>,
    /// For the category's counter.
    pub value: f64,
}

struct Label<'t>(Agent<'t>);

impl fmt::Display for Label<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(node) => write!(f, "{} {}", node.kind(), node.index),
            None => f.write_str("?"),
        }
    }
}

fn triggered(prefix: &str, names: &[&str], trigger: u32) -> Cow<'static, str> {
    [prefix, names.get(trigger as usize).unwrap_or(&"UNKNOWN")].concat().into()
}

fn address(name: &'static str, address: u64) -> Argument {
    Argument { name, kind: "uint64_t", value: format!("{address:#x}") }
}

fn agent(name: &'static str, agent: Agent<'_>) -> Argument {
    Argument {
        name,
        kind: "string",
        value: agent.map_or("null".into(), |node| node.number.to_string()),
    }
}

impl Migration<'_> {
    pub fn bytes(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// A migration that failed moved nothing.
    pub fn moved_bytes(&self) -> u64 {
        if self.error == 0 { self.bytes() } else { 0 }
    }

    fn describe(&self, from: Agent<'_>) -> Description<'static> {
        let arguments = vec![
            address("start_address", self.range.start),
            address("end_address", self.range.end),
            agent("src_agent", from),
            agent("dst_agent", self.to),
            agent("prefetch_agent", self.prefetch),
            agent("preferred_agent", self.preferred),
            Argument { name: "error_code", kind: "int", value: self.error.to_string() },
        ];
        let name = triggered("PAGE_MIGRATE_", MIGRATE_TRIGGERS, self.trigger);
        Description { name, arguments, value: self.bytes() as f64 }
    }
}

impl Record<'_> {
    pub fn of_range(TimedRange { time, pid, thread, text, contexts }: TimedRange) -> Self {
        // AMD's readers reject a marker that takes no time.
        let time = time.start..time.end.max(time.start + 1);
        let kind = match contexts {
            Some(contexts) => RecordKind::Scope(Scope { thread, markers: text, contexts }),
            None => RecordKind::Load { thread, text },
        };
        Self { pid, time, agent: None, kind }
    }

    pub fn category(&self) -> Category {
        match self.kind {
            RecordKind::Fault { .. } => Category::PageFault,
            RecordKind::Migration(_) => Category::PageMigrate,
            RecordKind::Eviction { .. } => Category::Queue,
            RecordKind::Rescheduled => Category::EventQueue,
            RecordKind::Unmap { .. } => Category::Unmap,
            RecordKind::Dropped { .. } => Category::Dropped,
            RecordKind::Load { .. } | RecordKind::Scope(_) => Category::Marker,
        }
    }

    /// The driver's events belong to the process's first thread.
    pub fn thread(&self) -> u32 {
        match self.kind {
            RecordKind::Load { thread, .. } | RecordKind::Scope(Scope { thread, .. }) => thread,
            _ => self.pid,
        }
    }

    pub fn track_key(&self) -> TrackKey {
        let second = match &self.kind {
            RecordKind::Migration(migration) => migration.to.map(|node| node.number),
            _ => Some(self.thread()),
        };
        let agents = [self.agent.map(|node| node.number), second];
        TrackKey { pid: self.pid, category: self.category(), agents }
    }

    pub fn track_name(&self) -> String {
        let agent = Label(self.agent);
        match &self.kind {
            RecordKind::Fault { .. } => format!("KFD Page Fault [{agent}]"),
            RecordKind::Migration(migration) => {
                format!("KFD Page Migrate [{agent}->{}]", Label(migration.to))
            }
            RecordKind::Eviction { .. } => format!("KFD Queue [{agent}]"),
            RecordKind::Rescheduled => format!("KFD Event Queue [{agent}]"),
            RecordKind::Unmap { .. } => format!("KFD Unmap from GPU [{agent}]"),
            RecordKind::Dropped { .. } => "KFD Dropped Events".to_owned(),
            RecordKind::Load { .. } | RecordKind::Scope(_) => {
                format!("kpack [Thread {}]", self.thread())
            }
        }
    }

    pub fn describe(&self) -> Description<'_> {
        let own_agent = || agent("agent", self.agent);
        match &self.kind {
            &RecordKind::Fault { address: at, is_write, migrated } => {
                let name = match (is_write, migrated) {
                    (false, true) => "PAGE_FAULT_READ_FAULT_MIGRATED",
                    (false, false) => "PAGE_FAULT_READ_FAULT_UPDATED",
                    (true, true) => "PAGE_FAULT_WRITE_FAULT_MIGRATED",
                    (true, false) => "PAGE_FAULT_WRITE_FAULT_UPDATED",
                };
                Description {
                    name: name.into(),
                    arguments: vec![address("address", at), own_agent()],
                    value: at as f64,
                }
            }
            RecordKind::Migration(migration) => migration.describe(self.agent),
            &RecordKind::Eviction { trigger } => Description {
                name: triggered("QUEUE_EVICT_", EVICT_TRIGGERS, trigger),
                arguments: vec![own_agent()],
                value: 1.0,
            },
            RecordKind::Rescheduled => Description {
                name: "QUEUE_RESTORE_RESCHEDULED_EVENT".into(),
                arguments: vec![own_agent()],
                value: 1.0,
            },
            RecordKind::Unmap { range, trigger } => Description {
                name: triggered("UNMAP_FROM_GPU_", UNMAP_TRIGGERS, *trigger),
                arguments: vec![
                    own_agent(),
                    address("start_address", range.start),
                    address("end_address", range.end),
                ],
                value: (range.end - range.start) as f64,
            },
            &RecordKind::Dropped { count } => Description {
                name: "DROPPED_EVENTS".into(),
                arguments: vec![Argument {
                    name: "count",
                    kind: "uint64_t",
                    value: count.to_string(),
                }],
                value: count as f64,
            },
            RecordKind::Scope(scope) => scope.describe(),
            RecordKind::Load { text, .. } => Description {
                name: text.into(),
                arguments: vec![Argument { name: "message", kind: "string", value: text.clone() }],
                value: 0.0,
            },
        }
    }
}
