//! ROCpd's schema 3. Each table's name ends in the trace's GUID, and has a view without it.

/// A column is text unless it says `:int`, `:real` or `:json`. `*` marks NOT NULL, `!` UNIQUE, and
/// `>table` a row of that table. Every table also gets `id` and `guid`; `+` adds `extdata`.
///
/// AMD's tools join databases by position, so the columns must stay in their order.
const TABLES: &[(&str, &str)] = &[
    ("string", "string*!"),
    (
        "info_node",
        "hash:int*! machine_id*! system_name hostname release version hardware_name domain_name",
    ),
    (
        "info_process",
        "nid>info_node* ppid:int pid:int* init:int fini:int start:int end:int command environment:json* +",
    ),
    ("info_thread", "nid>info_node* ppid:int pid>info_process* tid:int* name start:int end:int +"),
    (
        "info_agent",
        "NODE type absolute_index:int logical_index:int type_index:int uuid:int name \
        model_name vendor_name product_name user_name +",
    ),
    ("info_queue", "NODE name +"),
    ("info_stream", "NODE name +"),
    (
        "info_pmc",
        "NODE agent_id>info_agent target_arch event_code:int instance_id:int name* symbol* \
        description long_description component units value_type block expression is_constant:int \
        is_derived:int +",
    ),
    (
        "info_code_object",
        "NODE agent_id>info_agent uri load_base:int load_size:int load_delta:int storage_type +",
    ),
    (
        "info_kernel_symbol",
        "NODE code_object_id>info_code_object* kernel_name display_name \
        kernel_object:int kernarg_segment_size:int kernarg_segment_alignment:int \
        group_segment_size:int private_segment_size:int sgpr_count:int arch_vgpr_count:int \
        accum_vgpr_count:int +",
    ),
    ("track", "nid>info_node* pid>info_process tid>info_thread name_id>string +"),
    (
        "event",
        "category_id>string stack_id:int parent_stack_id:int correlation_id:int call_stack:json* line_info:json* +",
    ),
    ("arg", "event_id>event* position:int* type* name* value +"),
    ("pmc_event", "event_id>event pmc_id>info_pmc* value:real +"),
    ("region", "NODE tid>info_thread* start:int* end:int* name_id>string* event_id>event +"),
    ("sample", "track_id>track* timestamp:int* event_id>event +"),
    (
        "kernel_dispatch",
        "NODE tid>info_thread agent_id>info_agent* kernel_id>info_kernel_symbol* dispatch_id:int* \
        QUEUE start:int* end:int* private_segment_size:int group_segment_size:int \
        workgroup_size_x:int* workgroup_size_y:int* workgroup_size_z:int* grid_size_x:int* \
        grid_size_y:int* grid_size_z:int* region_name_id>string event_id>event +",
    ),
    (
        "memory_copy",
        "NODE tid>info_thread start:int* end:int* name_id>string* dst_agent_id>info_agent \
        dst_address:int src_agent_id>info_agent src_address:int size:int* QUEUE \
        region_name_id>string event_id>event +",
    ),
    (
        "memory_allocate",
        "NODE tid>info_thread agent_id>info_agent type level start:int* end:int* address:int \
        size:int* QUEUE event_id>event +",
    ),
];
const NODE: &str = "nid>info_node* pid>info_process*";
const QUEUE: &str = "queue_id>info_queue stream_id>info_stream";

const DATA_VIEWS: &str = r#"
CREATE VIEW regions AS
SELECT R.id, R.guid, C.string AS category, S.string AS name, R.nid, P.pid, T.tid, R.start, R."end",
       R."end" - R.start AS duration, R.event_id, E.stack_id, E.parent_stack_id,
       E.correlation_id AS corr_id, E.extdata, E.call_stack, E.line_info
FROM rocpd_region R
JOIN rocpd_event E ON E.id = R.event_id AND E.guid = R.guid
JOIN rocpd_string C ON C.id = E.category_id AND C.guid = R.guid
JOIN rocpd_string S ON S.id = R.name_id AND S.guid = R.guid
JOIN rocpd_info_process P ON P.id = R.pid AND P.guid = R.guid
JOIN rocpd_info_thread T ON T.id = R.tid AND T.guid = R.guid;

CREATE VIEW events_args AS
SELECT E.id AS event_id, C.string AS category, E.stack_id, E.parent_stack_id, E.correlation_id,
       A.position AS arg_position, A.type AS arg_type, A.name AS arg_name, A.value AS arg_value,
       E.call_stack, E.line_info, A.extdata
FROM rocpd_arg A
JOIN rocpd_event E ON E.id = A.event_id AND E.guid = A.guid
JOIN rocpd_string C ON C.id = E.category_id AND C.guid = E.guid;
"#;

fn column(short: &str, guid: &str) -> String {
    let bare = short.trim_end_matches(['*', '!']);
    let (name, kind) = bare.split_at(bare.find([':', '>']).unwrap_or(bare.len()));
    let kind = match kind {
        "" => "TEXT".to_owned(),
        ":int" => "INTEGER".to_owned(),
        ":real" => "REAL".to_owned(),
        ":json" => "JSONB DEFAULT '{}'".to_owned(),
        table => format!("INTEGER REFERENCES rocpd_{}_{guid} (id)", &table[1..]),
    };
    let required = if short.contains('*') { " NOT NULL" } else { "" };
    format!("\"{name}\" {kind}{required}{}", if short.contains('!') { " UNIQUE" } else { "" })
}

/// The statements that make an empty database.
pub(super) fn statements(guid: &str) -> String {
    let mut sql = String::new();
    let mut add = |name: &str, columns: String| {
        sql += &format!("CREATE TABLE rocpd_{name}_{guid} (id INTEGER PRIMARY KEY, {columns});\n");
        sql += &format!("CREATE VIEW rocpd_{name} AS SELECT * FROM rocpd_{name}_{guid};\n");
    };
    add("metadata", "tag TEXT NOT NULL, value TEXT NOT NULL".to_owned());
    for (name, columns) in TABLES {
        let columns =
            columns.replace("NODE", NODE).replace("QUEUE", QUEUE).replace('+', "extdata:json*");
        let columns: Vec<_> = columns.split_whitespace().map(|short| column(short, guid)).collect();
        add(name, format!("guid TEXT NOT NULL DEFAULT '{guid}', {}", columns.join(", ")));
    }
    sql + DATA_VIEWS
}

#[cfg(test)]
mod tests {
    #[test]
    fn columns_are_in_amds_order() {
        let database = rusqlite::Connection::open_in_memory().unwrap();
        database.execute_batch(&super::statements("0")).unwrap();
        let tables = [
            (
                "kernel_dispatch",
                "agent_id kernel_id dispatch_id queue_id stream_id start end private_segment_size \
                group_segment_size workgroup_size_x workgroup_size_y workgroup_size_z grid_size_x \
                grid_size_y grid_size_z region_name_id",
            ),
            (
                "memory_copy",
                "start end name_id dst_agent_id dst_address src_agent_id src_address size \
                queue_id stream_id region_name_id",
            ),
            ("memory_allocate", "agent_id type level start end address size queue_id stream_id"),
            ("region", "start end name_id"),
        ];
        for (table, columns) in tables {
            let query = database.prepare(&format!("SELECT * FROM rocpd_{table}")).unwrap();
            let expected = format!("id guid nid pid tid {columns} event_id extdata");
            assert_eq!(Vec::from_iter(query.column_names()).join(" "), expected, "{table}");
        }
    }
}
