//! Opening rocSPARSE's gfx1030 archive and fetching from it, beside AMD's loader on AMD's archive.
//!
//! | Work | How it is measured |
//! |---|---|
//! | Split | Wall time of `kpack split -j 2` and of `zstd -3 -T2`, each writing to the same disk. Only kpack flushes what it writes. Peak resident memory comes from `wait4` and includes mapped pages. AMD's split writes uncompressed archives |
//! | Compression alone | The same libzstd at its stock level 3, on two threads, from memory to memory, with no checksum |
//! | Size | All seven archives, against the sum of one stock level-3 frame per object, with no checksum or index |
//! | Open, fetch, first load | Through the C API, in a new process for each sample, so first-touch page faults count; `dlopen` does not. A first load includes making the cache. AMD's loader reads a zstd archive of the same objects from AMD's writer. Resident memory is the growth of `Rss` across the call |
//! | Fetch all | On an open archive, freeing each object before the next. Two threads take objects from one queue |
//! | Bare loop | `pread` into one reused buffer, `malloc`, and one reused context of the same libzstd, on the same frames, verifying their checksums |
//! | Warm load | `kpack_load_code_object` on 111 objects of 256 bytes, 5,000 calls a sample, for a device whose third candidate matches. Both loaders read our archive |
//!
//! Where the time goes, by `perf` and counts of page faults:
//!
//! - **Split:** 89% of the processor time is libzstd, and 10% the kernel's reads and writes.
//!   Waiting for the disk to flush comes on top. At level 3 kpack halves libzstd's two match tables
//!   for objects of up to 4 MiB, so that they stay in the cache.
//! - **Open:** one read of the table of contents, one pass over it, and 11 page faults.
//! - **First load:** over half is the decode. Most of the rest is 145 page faults, 115 of them for
//!   the buffer that the caller gets.
//! - **Fetch all:** the decode again. Large buffers are faulted in by one call, in huge pages where
//!   they fit.

use std::ffi::OsStr;
use std::path::PathBuf;

use anyhow::Result;
use kpack_tests::catalog::ROCSPARSE;

use super::context::{Bench, archive_in};
use super::harness::{Sample, interleave, measure};
use super::probe;
use super::report::{Figure, Goal, Report};
use crate::install;

const TARGET: &str = "gfx1030";

/// A loader, and the archive that it is given.
struct Side {
    library: PathBuf,
    archive: PathBuf,
}

/// A probe of one side. Without a peer, AMD's side is absent, and [`amds`] drops its samples.
fn probe_of<'a>(
    side: Option<&'a Side>,
    name: &'a str,
    threads: Option<&'a str>,
) -> impl Fn() -> Result<Sample> + 'a {
    move || {
        let Some(side) = side else { return Ok(Sample::default()) };
        let mut arguments: Vec<&dyn AsRef<OsStr>> = vec![&side.library, &side.archive];
        arguments.extend(threads.as_ref().map(|threads| threads as &dyn AsRef<OsStr>));
        probe::sample(name, &arguments)
    }
}

fn amds(amd: Option<&Side>, figure: Figure) -> (&'static str, Option<Figure>) {
    ("AMD", amd.map(|_| figure))
}

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    install::ensure_present(&[ROCSPARSE])?;
    let out = bench.path("load");
    measure(bench.split(&ROCSPARSE.path(), &out).args(["--targets", TARGET]), &out)?;
    let ours = Side { library: bench.library(), archive: archive_in(&out, TARGET) };
    let amd = bench.peer.as_ref().map(|peer| {
        let archive = bench.path("amd.kpack");
        measure(&mut peer.repack(&ours.archive, &archive, "zstd"), &archive)?;
        anyhow::Ok(Side { library: peer.library(), archive })
    });
    let amd = amd.transpose()?;
    open(bench, report, &ours, amd.as_ref())?;
    fetch_median(bench, report, &ours, amd.as_ref())?;
    fetch_all(bench, report, &ours, amd.as_ref())
}

fn open(bench: &Bench, report: &mut Report, ours: &Side, amd: Option<&Side>) -> Result<()> {
    let crossed = amd.map(|amd| Side { library: bench.library(), archive: amd.archive.clone() });
    let open = |side| probe_of(side, "open", None);
    let [ours, crossed, theirs] =
        interleave(bench.rounds, [&open(Some(ours)), &open(crossed.as_ref()), &open(amd)])?;
    report.row("Open", ours.time(), amds(amd, theirs.time()), Goal::Faster(100.0));
    let goal = Goal::AtMost(Figure::Bytes(1e6));
    report.row("Open, resident", ours.memory(), amds(amd, theirs.memory()), goal);
    if amd.is_some() {
        let goal = Goal::Faster(40.0);
        report.row("Open AMD's archive", crossed.time(), amds(amd, theirs.time()), goal);
    }
    Ok(())
}

fn fetch_median(bench: &Bench, report: &mut Report, ours: &Side, amd: Option<&Side>) -> Result<()> {
    for (work, probe) in [
        ("Open and fetch the median object", "fetch-median"),
        ("First load of it, through a marker", "first-load"),
    ] {
        let fetch = |side| probe_of(side, probe, None);
        let [ours, theirs] = interleave(bench.rounds, [&fetch(Some(ours)), &fetch(amd)])?;
        report.row(work, ours.time(), amds(amd, theirs.time()), Goal::Faster(20.0));
    }
    Ok(())
}

fn fetch_all(bench: &Bench, report: &mut Report, ours: &Side, amd: Option<&Side>) -> Result<()> {
    let bare = || probe::sample("bare-loop", &[&ours.archive]);
    let fetch = |side, threads| probe_of(side, "fetch-all", Some(threads));
    let ours = Some(ours);
    let [bare, one, two, amd_one, amd_two] = interleave(
        bench.rounds,
        [&bare, &fetch(ours, "1"), &fetch(ours, "2"), &fetch(amd, "1"), &fetch(amd, "2")],
    )?
    .map(Sample::time);
    let work = "Fetch all, one thread";
    report.row(work, one, ("bare loop", Some(bare)), Goal::AtMostTimes(1.05));
    report.row(work, one, amds(amd, amd_one), Goal::None);
    let work = "Fetch all, two threads";
    report.row(work, two, ("one thread", Some(one)), Goal::Faster(1.7));
    report.row(work, two, amds(amd, amd_two), Goal::Faster(2.0));
    Ok(())
}
