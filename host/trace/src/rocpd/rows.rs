//! The rows that a record becomes, and those that it refers to.

use hashbrown::HashMap;
use kpack_base::topology::{Node, Topology};
use rusqlite::{Result, Statement, params};

use super::tables::Tables;
use crate::log::TracedProcess;
use crate::record::{Category, Description, Record, TrackKey};

/// The one machine's row.
const NODE: i64 = 1;
/// Load ranges have names without end; past this many, the database is asked instead.
const REMEMBERED_STRINGS: usize = 50_000;

/// The rows that all records of one track share.
#[derive(Clone, Copy)]
struct TrackRows {
    id: i64,
    process: i64,
    thread: i64,
    category: i64,
    counter: Option<i64>,
}

#[derive(PartialEq, Eq, Hash)]
struct ThreadKey {
    pid: u32,
    thread: u32,
}

#[derive(PartialEq, Eq, Hash)]
struct PmcKey {
    category: Category,
    node_number: Option<u32>,
}

pub(crate) struct Rows<'a> {
    tables: &'a Tables,
    topology: &'a Topology,
    /// The traced process's row, to which agents and counters belong.
    main_process: i64,
    strings: HashMap<String, i64>,
    processes: HashMap<u32, i64>,
    threads: HashMap<ThreadKey, i64>,
    counters: HashMap<PmcKey, i64>,
    tracks: HashMap<TrackKey, TrackRows>,
    event: Statement<'a>,
    set_parent: Statement<'a>,
    region: Statement<'a>,
    argument: Statement<'a>,
    value: Statement<'a>,
    sample: Statement<'a>,
}

fn agent_id(node: &Node) -> i64 {
    i64::from(node.number) + 1
}

impl<'a> Rows<'a> {
    pub(super) fn new(
        tables: &'a Tables,
        origin: &TracedProcess,
        topology: &'a Topology,
    ) -> Result<Self> {
        let mut rows = Self {
            tables,
            topology,
            main_process: 0,
            strings: HashMap::new(),
            processes: HashMap::new(),
            threads: HashMap::new(),
            counters: HashMap::new(),
            tracks: HashMap::new(),
            event: tables
                .inserter("event", "category_id stack_id parent_stack_id correlation_id")?,
            set_parent: tables.connection.prepare(&format!(
                "UPDATE rocpd_event_{} SET stack_id = id, parent_stack_id = ? WHERE id = ?",
                tables.guid
            ))?,
            region: tables.inserter("region", "nid pid tid start end name_id event_id")?,
            argument: tables.inserter("arg", "event_id position type name value")?,
            value: tables.inserter("pmc_event", "event_id pmc_id value")?,
            sample: tables.inserter("sample", "track_id timestamp event_id")?,
        };
        rows.describe_machine(origin)?;
        Ok(rows)
    }

    /// Categories and counters are written whether they are used or not, as readers expect.
    fn describe_machine(&mut self, origin: &TracedProcess) -> Result<()> {
        let tables = self.tables;
        let guid = &*self.tables.guid;
        for tag in [["schema_version", "3"], ["uuid", &format!("_{guid}")], ["guid", guid]] {
            tables.insert("metadata", "tag value", tag)?;
        }
        let machine = params![NODE, (origin.hash >> 1).cast_signed(), guid, "Linux", origin.host];
        tables.insert("info_node", "id hash machine_id system_name hostname", machine)?;
        self.main_process = self.process(origin.pid, &origin.command)?;
        for node in &self.topology.nodes {
            let columns = "id nid pid type absolute_index logical_index type_index uuid name model_name product_name";
            let number = node.number;
            let name = node.processor().unwrap_or_else(|| node.name().to_owned());
            let id = agent_id(node);
            let process = self.main_process;
            let model = node.name();
            let agent = params![
                id,
                NODE,
                process,
                node.kind(),
                number,
                number,
                node.index,
                node.gpu_id,
                name,
                model,
                model
            ];
            tables.insert("info_agent", columns, agent)?;
        }
        for category in Category::KFD {
            self.string(category.name())?;
            let nodes = self
                .topology
                .nodes
                .iter()
                .filter(|node| node.is_gpu() || category == Category::PageMigrate);
            for node in nodes.take(if category == Category::Dropped { 1 } else { usize::MAX }) {
                self.counter(category, Some(node))?;
            }
        }
        Ok(())
    }

    /// Returns the ID of the record's event.
    pub fn add(&mut self, record: &Record<'_>, description: &Description<'_>) -> Result<i64> {
        let track = self.track(record)?;
        let name = self.string(&description.name)?;
        let start = record.time.start.cast_signed();
        let end = record.time.end.cast_signed();
        let event = self.event.insert([track.category, 0, 0, 0])?;
        self.region.execute([NODE, track.process, track.thread, start, end, name, event])?;
        for (argument, position) in description.arguments.iter().zip(0_i64..) {
            self.argument.execute((
                event,
                position,
                argument.kind,
                argument.name,
                &argument.value,
            ))?;
        }
        if let Some(counter) = track.counter {
            self.value.execute((event, counter, description.value))?;
            self.sample.execute([track.id, start, event])?;
        }
        Ok(event)
    }

    /// Makes a range the parent of those directly inside it. A range's place on the stack is its ID.
    pub fn enclose(&mut self, parent: i64, children: impl Iterator<Item = i64>) -> Result<()> {
        self.set_parent.execute([0, parent])?;
        for child in children {
            self.set_parent.execute([parent, child])?;
        }
        Ok(())
    }

    fn track(&mut self, record: &Record<'_>) -> Result<TrackRows> {
        if let Some(&track) = self.tracks.get(&record.track_key()) {
            return Ok(track);
        }
        let process = self.process(record.pid, "")?;
        let thread = self.thread(record.pid, record.thread())?;
        let category = record.category();
        let name = self.string(&record.track_name())?;
        let counter = match category {
            Category::Marker => None,
            Category::Dropped => Some(self.counter(category, self.topology.gpus().next())?),
            _ => Some(self.counter(category, record.agent)?),
        };
        let id =
            self.tables.insert("track", "nid pid tid name_id", [NODE, process, thread, name])?;
        let track =
            TrackRows { id, process, thread, category: self.string(category.name())?, counter };
        Ok(*self.tracks.entry(record.track_key()).or_insert(track))
    }

    fn string(&mut self, text: &str) -> Result<i64> {
        if let Some(&id) = self.strings.get(text) {
            return Ok(id);
        }
        let guid = &self.tables.guid;
        let upsert = format!(
            "INSERT INTO rocpd_string_{guid} (string) VALUES (?) \
             ON CONFLICT DO UPDATE SET string = string RETURNING id"
        );
        let id =
            self.tables.connection.prepare_cached(&upsert)?.query_row([text], |row| row.get(0))?;
        if self.strings.len() == REMEMBERED_STRINGS {
            self.strings.clear();
        }
        Ok(*self.strings.entry(text.to_owned()).or_insert(id))
    }

    fn process(&mut self, pid: u32, command: &str) -> Result<i64> {
        let tables = self.tables;
        remembered(&mut self.processes, pid, || {
            tables.insert("info_process", "nid pid command", (NODE, pid, command))
        })
    }

    fn thread(&mut self, pid: u32, thread: u32) -> Result<i64> {
        let tables = self.tables;
        let row = (NODE, self.process(pid, "")?, thread, format!("Thread {thread}"));
        remembered(&mut self.threads, ThreadKey { pid, thread }, || {
            tables.insert("info_thread", "nid pid tid name", row)
        })
    }

    /// A node that is not known gets a counter of no agent, so that its values are kept.
    fn counter(&mut self, category: Category, node: Option<&Node>) -> Result<i64> {
        let tables = self.tables;
        let process = self.main_process;
        let key = PmcKey { category, node_number: node.map(|node| node.number) };
        remembered(&mut self.counters, key, || {
            let columns = "nid pid agent_id target_arch event_code instance_id name symbol description \
                           component units value_type block is_constant is_derived";
            let agent = node.map(agent_id);
            let kind = node.map(Node::kind);
            let symbol = category.symbol();
            let units = if category == Category::Dropped { "count" } else { "events" };
            let name = category.name();
            let row = params![
                NODE, process, agent, kind, 0, 0, name, symbol, symbol, "rocm", units, "ABS",
                "KFD", 0, 0
            ];
            tables.insert("info_pmc", columns, row)
        })
    }
}

/// The ID of a row, which is inserted the first time.
fn remembered<K: Eq + std::hash::Hash>(
    ids: &mut HashMap<K, i64>,
    key: K,
    insert: impl FnOnce() -> Result<i64>,
) -> Result<i64> {
    match ids.get(&key) {
        Some(&id) => Ok(id),
        None => Ok(*ids.entry(key).or_insert(insert()?)),
    }
}
