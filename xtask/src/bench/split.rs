//! Splitting rocSPARSE: time, memory and the size of the archives.

use std::fs;

use anyhow::Result;
use kpack_tests::catalog::{ROCSPARSE, ZSTD};
use kpack_tests::tools::tool;

use super::context::Bench;
use super::harness::{Sample, interleave, measure};
use super::probe;
use super::report::{Figure, Goal, Report};
use crate::{install, shell};

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    install::ensure_present(&[ROCSPARSE, ZSTD])?;
    let (fat, out, packed) = (ROCSPARSE.path(), bench.path("split"), bench.path("whole.zst"));
    let ours = || measure(&mut bench.split(&fat, &out), &out);
    let zstd =
        || measure(tool("zstd").args(["-q", "-3", "-T2", "-o"]).args([&packed, &fat]), &packed);
    let alone = || probe::sample("compress-alone", &[&out.join(".kpack")]);
    let [ours, zstd, alone] = interleave(bench.rounds.div_ceil(2), [&ours, &zstd, &alone])?;

    let amd = match bench.peer.as_ref().filter(|_| bench.peer_split) {
        Some(peer) => {
            let dir = bench.path("peer");
            Some(measure(&mut peer.split(&fat, &dir)?, &dir.join("out"))?)
        }
        None => None,
    };
    report.row("Split", ours.time(), ("`zstd -3 -T2`", Some(zstd.time())), Goal::AtMostTimes(1.0));
    let alone = ("compression alone", Some(alone.time()));
    report.row("Split", ours.time(), alone, Goal::AtMostTimes(1.15));
    if let Some(amd) = amd {
        report.row("Split", ours.time(), ("AMD", Some(amd.time())), Goal::None);
    }
    let goal = Goal::AtMost(Figure::Bytes(256e6));
    report.row("Split, peak resident", ours.memory(), ("AMD", amd.map(Sample::memory)), goal);

    let (mut archives, mut frames) = (0.0, 0.0);
    for archive in shell::files_in(&out.join(".kpack"))? {
        archives += fs::metadata(&archive)?.len() as f64;
        frames += probe::sample("frame-sizes", &[&archive])?.bytes;
    }
    let frames = ("a level-3 frame per object", Some(Figure::Bytes(frames)));
    report.row("Size of the archives", Figure::Bytes(archives), frames, Goal::AtMostTimes(1.01));
    Ok(())
}
