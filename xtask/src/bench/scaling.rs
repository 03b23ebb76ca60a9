//! Ten times the entries may cost at most ten times as much.
//!
//! Generated libraries have 1,253 and 12,530 bundles, each with one distinct object of 8,000 bytes.
//! All objects share their first quarter, and seven kinds share their second, so that the dense
//! scheme has bases to choose. Work that grows linearly takes ten times as long, which is the goal,
//! so noise puts such work on either side of it.

use std::path::PathBuf;

use anyhow::Result;

use super::context::{Bench, archive_in};
use super::harness::{Sample, interleave, measure};
use super::probe;
use super::report::{Figure, Goal, Report};
use super::synthetic::{TARGET, fat_library};

/// The most entries that public reports show in one library.
const ENTRIES: u64 = 1253;
const OBJECT_SIZE: usize = 8000;

struct Case {
    fat: PathBuf,
    out: PathBuf,
}

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let case = |entries| {
        let dir = bench.path(&format!("scaling-{entries}"));
        anyhow::Ok(Case { fat: fat_library(&dir, entries, OBJECT_SIZE)?, out: dir.join("out") })
    };
    let (small, large) = (case(ENTRIES)?, case(10 * ENTRIES)?);
    let compare = |work: &dyn Fn(&Case) -> Result<Sample>| {
        interleave(bench.rounds, [&|| work(&small), &|| work(&large)])
    };
    let library = bench.library();
    let archive = |case: &Case| archive_in(&case.out, TARGET);
    let split = compare(&|case| measure(&mut bench.split(&case.fat, &case.out), &case.out))?;
    let open = compare(&|case| probe::sample("open", &[&library, &archive(case)]))?;
    let fetch = compare(&|case| probe::sample("fetch-all", &[&library, &archive(case), &"1"]))?;

    let dense = compare(&|case| {
        measure(bench.split(&case.fat, &case.out).arg("--compression=dense"), &case.out)
    })?;
    let fetch_dense =
        compare(&|case| probe::sample("fetch-all", &[&library, &archive(case), &"1"]))?;

    let mut row = |work, [small, large]: [Figure; 2]| {
        report.row(work, large, ("1,253 entries", Some(small)), Goal::AtMostTimes(10.0));
    };
    row("Split 12,530 entries", split.map(Sample::time));
    row("Split 12,530 entries, peak resident", split.map(Sample::memory));
    row("Open 12,530 entries", open.map(Sample::time));
    row("Open 12,530 entries, resident", open.map(Sample::memory));
    row("Fetch 12,530 entries", fetch.map(Sample::time));
    row("Dense split of 12,530 entries", dense.map(Sample::time));
    row("Dense split of 12,530 entries, peak resident", dense.map(Sample::memory));
    row("Dense fetch of 12,530 entries", fetch_dense.map(Sample::time));
    Ok(())
}
