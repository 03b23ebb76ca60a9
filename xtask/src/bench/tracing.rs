//! Parsing KFD lines, and converting them.
//!
//! The log has eight events for each 2 MiB block. A conversion writes the Perfetto trace, the
//! database and the summary; the bare inserts put the same rows into the same schema with one
//! prepared statement per table. Ten million events are converted once.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use kpack_host::core::kfd::Line;
use kpack_tests::driver::{Gpu, Machine};
use rusqlite::types::Value;
use rusqlite::{Connection, params_from_iter};

use super::context::{Bench, kpack};
use super::harness::{Sample, interleave, measure};
use super::report::{Figure, Goal, Report};

const MILLION: u64 = 1_000_000;

/// Eight events per 2 MiB block: a fault with its migration, an eviction and two unmaps.
fn write_log(path: &Path, events: u64) -> Result<()> {
    let mut log = BufWriter::new(File::create(path)?);
    for block in 0..events / 8 {
        let page = 0x7_f000_0000 + block % 20_000 * 0x200;
        let payloads = [
            (7, format!("@{page:x}(3e8) R")),
            (5, format!("@{page:x}(200) 0->3e8 ffffffff:ffffffff 1")),
            (6, format!("@{page:x}(200) 0->3e8 1 0")),
            (8, format!("@{page:x}(3e8) M")),
            (9, "3e8 0".to_owned()),
            (0xb, format!("@{page:x}(100) 3e8 0")),
            (0xb, format!("@{:x}(100) 3e8 2", page + 0x100)),
            (0xa, "3e8 0".to_owned()),
        ];
        for ((event, payload), step) in payloads.into_iter().zip(0..) {
            writeln!(
                log,
                "{event:x} {} -152990 {payload}",
                14_601_738_586_508 + (block * 8 + step) * 900
            )?;
        }
    }
    Ok(log.flush()?)
}

fn parse(log: &Path, events: u64) -> Result<Sample> {
    let start = Instant::now();
    let mut reader = BufReader::with_capacity(256 << 10, File::open(log)?);
    let (mut line, mut parsed) = (Vec::new(), 0);
    while reader.read_until(b'\n', &mut line)? > 0 {
        parsed += u64::from(std::hint::black_box(Line::parse(&line)).is_ok());
        line.clear();
    }
    ensure!(parsed == events, "only {parsed} lines parse");
    Ok(Sample { seconds: start.elapsed().as_secs_f64(), bytes: 0.0 })
}

/// Copies every row into a database with the same schema and settings. Reading is not timed.
fn bare_inserts(from: &Path, to: &Path) -> Result<Sample> {
    let _ = fs::remove_file(to);
    let (from, to) = (Connection::open(from)?, Connection::open(to)?);
    to.execute_batch(
        "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA foreign_keys = OFF; BEGIN",
    )?;
    let mut tables = from.prepare("SELECT name, sql FROM sqlite_master WHERE type = 'table'")?;
    let mut seconds = 0.0;
    for table in
        tables.query_map([], |row| Ok((row.get::<_, String>(0)?, row.get::<_, String>(1)?)))?
    {
        let (name, sql) = table?;
        to.execute_batch(&sql)?;
        // Only what kpack itself binds: the rest are IDs and defaults.
        let bound = "SELECT '\"' || name || '\"' FROM pragma_table_info(?) WHERE dflt_value IS NULL AND NOT pk";
        let columns = from
            .prepare(bound)?
            .query_map([&name], |row| row.get(0))?
            .collect::<Result<Vec<String>, _>>()?;
        let (count, places, columns) =
            (columns.len(), vec!["?"; columns.len()].join(","), columns.join(","));
        let mut insert =
            to.prepare(&format!("INSERT INTO {name} ({columns}) VALUES ({places})"))?;
        let mut select = from.prepare(&format!("SELECT {columns} FROM {name}"))?;
        let mut rows =
            select.query_map([], |row| (0..count).map(|at| row.get(at)).collect())?.peekable();
        while rows.peek().is_some() {
            let batch = rows.by_ref().take(1000).collect::<Result<Vec<Vec<Value>>, _>>()?;
            let start = Instant::now();
            batch.iter().try_for_each(|row| insert.execute(params_from_iter(row)).map(drop))?;
            seconds += start.elapsed().as_secs_f64();
        }
    }
    let start = Instant::now();
    to.execute_batch("COMMIT")?;
    Ok(Sample { seconds: seconds + start.elapsed().as_secs_f64(), bytes: 0.0 })
}

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let (small, large, out) =
        (bench.path("small.log"), bench.path("large.log"), bench.path("trace"));
    write_log(&small, MILLION).and(write_log(&large, 10 * MILLION))?;
    let count_lines = || measure(Command::new("wc").arg("-l").arg(&large), &out);
    let [ours, wc] =
        interleave(bench.rounds.div_ceil(3), [&|| parse(&large, 10 * MILLION), &count_lines])?;
    let five_million_a_second = Goal::AtMost(Figure::Seconds(2.0));
    report.row(
        "Parse ten million KFD lines",
        ours.time(),
        ("`wc -l`", Some(wc.time())),
        five_million_a_second,
    );

    let machine = Machine::new(&[Gpu::discrete(90000)]);
    let convert = |log: &Path, out: &Path| {
        let mut kpack = kpack();
        kpack.args(["trace", "convert"]).arg(log).arg("--topology").arg(machine.topology());
        measure(kpack.arg("-o").arg(out), out)
    };
    let tenfold = convert(&large, &out)?;
    convert(&small, &out)?;
    let bare = || bare_inserts(&out.join("rocpd-152990.db"), &bench.path("bare.db"));
    let [ours, bare] =
        interleave(bench.rounds.div_ceil(5), [&|| convert(&small, &bench.path("again")), &bare])?;
    let work = "Convert a million events";
    report.row(work, ours.time(), ("bare inserts", Some(bare.time())), Goal::AtMostTimes(2.0));
    report.row(
        &format!("{work}, peak resident"),
        ours.memory(),
        ("", None),
        Goal::AtMost(Figure::Bytes(200e6)),
    );
    let million = ("a million", Some(ours.memory()));
    report.row(
        "Convert ten million, peak resident",
        tenfold.memory(),
        million,
        Goal::AtMostTimes(1.0),
    );
    Ok(())
}
