"""Reads a trace with Perfetto's protobuf classes and Python's SQLite, and prints it as JSON.

Usage: read_trace.py FOLDER [apu]
"""

import json
import sqlite3
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

Row = dict[str, Any]

FAULT, MIGRATE = "rocm_kfd_page_fault", "rocm_kfd_page_migrate"
QUEUE, UNMAP = "rocm_kfd_queue", "rocm_kfd_event_unmap_from_gpu"
COLUMNS = {
    "regions": "id, guid, category, name, start, end",
    "rocpd_string": "id, guid, string",
    "events_args": "event_id, category, arg_name, arg_value",
    "rocpd_info_pmc_": "agent_id, target_arch, name, symbol, description, units, value_type",
    "rocpd_pmc_event_": "event_id, pmc_id, value",
}


def read_perfetto(path: Path) -> Row:
    """As in the trace processor, events are sorted by time and an end closes the newest begin."""
    trace = Trace.FromString(path.read_bytes())
    described = (p.track_descriptor for p in trace.packet if p.HasField("track_descriptor"))
    tracks = {track.uuid: track for track in described}
    slices: list[Row] = []
    counters: dict[str, list[float]] = defaultdict(list)
    stacks: dict[int, list[Row]] = defaultdict(list)
    events = (packet for packet in trace.packet if packet.HasField("track_event"))
    for packet in sorted(events, key=lambda packet: packet.timestamp):
        event, ns = packet.track_event, packet.timestamp
        track = tracks[event.track_uuid]
        if event.type == TrackEvent.TYPE_COUNTER:
            counters[f"{track.name} {track.counter.unit_name}"].append(event.double_counter_value)
        elif event.type == TrackEvent.TYPE_SLICE_END:
            stacks[track.uuid].pop()["end"] = ns
        else:
            notes = {it.name: getattr(it, it.WhichOneof("value")) for it in event.debug_annotations}
            row = {"name": event.name, "category": event.categories[0], "track": track.name}
            row |= {"pid": tracks[track.parent_uuid].process.pid, "args": notes}
            parent = stacks[track.uuid][-1]["name"] if stacks[track.uuid] else None
            slices.append(row | {"start": ns, "end": ns, "parent": parent})
            if event.type == TrackEvent.TYPE_SLICE_BEGIN:
                stacks[track.uuid].append(slices[-1])
    return {"slices": slices, "counters": counters, "unclosed": sum(map(len, stacks.values()))}


def apply_rules(db: sqlite3.Connection, is_apu: bool) -> dict[str, bool]:
    """rocprofiler-systems' rules for a KFD database, by name. Those for migration spare an APU."""

    def has(source: str, where: str) -> bool:
        return db.execute(f"SELECT 1 FROM {source} WHERE {where}").fetchone() is not None

    def argument(category: str, name: str) -> bool:
        return has("events_args", f"category = '{category}' AND arg_name = '{name}'")

    def excused(category: str) -> bool:
        no_queues = category == QUEUE and not has("regions", f"category = '{QUEUE}'")
        return no_queues or (is_apu and category == MIGRATE)

    rules = {"regions named": not has("regions", "category LIKE 'rocm_kfd_%' AND name IS NULL")}
    rules["pmc block"] = has("rocpd_info_pmc", "block = 'KFD'")
    values = "rocpd_pmc_event E JOIN rocpd_info_pmc P ON P.id = E.pmc_id AND P.guid = E.guid"
    for it in (FAULT, MIGRATE, QUEUE, UNMAP):
        if it != QUEUE:
            rules[f"regions {it}"] = excused(it) or has("regions", f"category = '{it}'")
        rules[f"string {it}"] = has("rocpd_string", f"string = '{it}'")
        rules[f"pmc {it}"] = has("rocpd_info_pmc", f"name = '{it}'")
        rules[f"value {it}"] = excused(it) or has(values, f"P.name = '{it}'")
    arguments = [(FAULT, "address"), (MIGRATE, "src_agent"), (MIGRATE, "dst_agent")]
    arguments += [(QUEUE, "agent"), (UNMAP, "start_address"), (UNMAP, "end_address")]
    return rules | {
        f"argument {it} {name}": excused(it) or argument(it, name) for it, name in arguments
    }


def read_database(path: Path, is_apu: bool) -> Row:
    db = sqlite3.connect(path)
    db.row_factory = sqlite3.Row
    names = [row["name"] for row in db.execute("SELECT name FROM sqlite_master")]
    for wanted, columns in COLUMNS.items():
        prefixed = (it for it in names if it.startswith(wanted))
        db.execute(f"SELECT {columns} FROM {next(prefixed) if wanted.endswith('_') else wanted}")
    arguments: dict[int, Row] = defaultdict(dict)
    for row in db.execute("SELECT * FROM events_args ORDER BY arg_position"):
        arguments[row["event_id"]][row["arg_name"]] = row["arg_value"]
    regions = db.execute(
        "SELECT R.name, R.category, R.pid, R.start, R.end, R.event_id, P.name AS parent "
        "FROM regions R LEFT JOIN regions P "
        "ON P.stack_id = R.parent_stack_id AND R.parent_stack_id != 0"
    )
    return {
        "regions": [dict(row) | {"args": arguments[row["event_id"]]} for row in regions],
        "rules": apply_rules(db, is_apu),
        "dangling": len(db.execute("PRAGMA foreign_key_check").fetchall()),
        "agents": [row["model_name"] for row in db.execute("SELECT * FROM rocpd_info_agent")],
    }


def main() -> None:
    folder = Path(sys.argv[1])
    (perfetto,), (database,) = folder.glob("perfetto-trace-*.proto"), folder.glob("rocpd-*.db")
    (summary,) = folder.glob("unified_memory-*.json")
    both = read_perfetto(perfetto) | read_database(database, sys.argv[2:] == ["apu"])
    json.dump(both | {"summary": json.loads(summary.read_text())}, sys.stdout)


if __name__ == "__main__":
    main()
