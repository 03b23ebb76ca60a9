//! The smallest archives: zstd's large window, stripping, and the dense scheme.
//!
//! Packing is timed as `kpack update --compression dense -j1` on the default archive, so it
//! includes decoding that archive and verifying each new object. Its goal is 30 MB of code a
//! second. Fetching goes through the C API.
//!
//! CuPy's median object misses its goal of 3 ms more than zstd 3, because that object is about 10
//! MB, and the dense decoder's extra work grows with the size. By `perf`, about 40% of the fetch
//! joins the streams of `.text` again, and about 25% is libzstd. The join takes one unpredictable
//! branch for each instruction; versions with tables or without branches were slower.
//!
//! rocRAND packs slowly because it is one small object with no base, so libzstd's search at level 9
//! covers all of it and takes about 40% of the time. Most of the rest is decoding it twice, and the
//! page faults of a new process.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use kpack_host::{Archive, ArchiveWriter, WriteOptions};
use kpack_tests::catalog::{BITSANDBYTES, CUPY, CYLLAMA, JAX, ONNXRUNTIME, ROCRAND, ROCSPARSE};
use kpack_tests::code_objects::bundle_section_len;
use kpack_tests::tools::Tool;

use super::context::{Bench, archive_in, kpack};
use super::harness::{interleave, measure};
use super::probe;
use super::report::{Figure, Goal, Report};
use super::slim::files_of;
use crate::{install, shell};

const PACKED_PER_SECOND: f64 = 30e6;

fn size(path: &Path) -> Result<Figure> {
    Ok(Figure::Bytes(fs::metadata(path)?.len() as f64))
}

fn at_most(megabytes: Option<f64>) -> Goal {
    megabytes.map_or(Goal::None, |limit| Goal::AtMost(Figure::Bytes(limit * 1e6)))
}

/// The default archive of one input for one GPU.
fn split(bench: &Bench, input: &Tool, gpu: &str, flags: &[&str]) -> Result<PathBuf> {
    let out = bench.path(&format!("dense-{}{}", input.name, flags.concat()));
    measure(bench.split(&files_of(input), &out).args(["--targets", gpu]).args(flags), &out)?;
    Ok(archive_in(&out, gpu))
}

/// Makes a dense copy of an archive, and says what that took.
fn repack(archive: &Path, copy: &Path, flags: &[&str]) -> Result<super::harness::Sample> {
    fs::copy(archive, copy)?;
    measure(kpack().arg("update").arg(copy).arg("--compression=dense").args(flags), "".as_ref())
}

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    install::ensure_present(&[CUPY, ROCSPARSE, CYLLAMA, ONNXRUNTIME, JAX, ROCRAND, BITSANDBYTES])?;
    window(bench, report)?;

    let whole = size(&split(bench, &ROCSPARSE, "gfx1030", &[])?)?;
    let stripped = split(bench, &ROCSPARSE, "gfx1030", &["--strip-debug"])?;
    report.row(
        "rocSPARSE gfx1030, stripped",
        size(&stripped)?,
        ("default", Some(whole)),
        at_most(Some(6.2)),
    );
    compare(bench, report, "rocSPARSE gfx1030, stripped", &stripped, [Some(3.6), None])?;
    for (input, gpu, goals) in [
        (CYLLAMA, "gfx1100", [Some(5.15), Some(4.65)]),
        (ONNXRUNTIME, "gfx942", [Some(1.68), Some(1.55)]),
        (CUPY, "gfx942", [None; 2]),
        (ROCRAND, "gfx1030", [None; 2]),
        (BITSANDBYTES, "gfx1100", [None; 2]),
    ] {
        let archive = split(bench, &input, gpu, &[])?;
        compare(bench, report, &format!("{} {gpu}", input.name), &archive, goals)?;
    }
    every_target(bench, report)?;

    let out = bench.path("dense-all");
    let split = measure(bench.split(&ROCSPARSE.path(), &out).arg("--compression=dense"), &out)?;
    report.row(
        "Dense split of all rocSPARSE, peak resident",
        split.memory(),
        ("", None),
        at_most(Some(512.0)),
    );
    Ok(())
}

fn window(bench: &Bench, report: &mut Report) -> Result<()> {
    let ours = split(bench, &CUPY, "gfx942", &[])?;
    let (copy, stock) = (bench.path("window.kpack"), bench.path("stock.zst"));
    let write = || probe::sample("write", &[&ours, &copy]);
    let write_stock = || probe::sample("write-stock", &[&ours, &stock]);
    let load = || probe::sample("bare-loop", &[&ours]);
    let load_stock = || probe::sample("load-stock", &[&ours, &stock]);
    let [write, write_stock] = interleave(bench.rounds, [&write, &write_stock])?;
    let [load, load_stock] = interleave(bench.rounds, [&load, &load_stock])?;
    let name = "level 3's own window";
    report.row(
        "CuPy gfx942, default",
        size(&ours)?,
        (name, Some(size(&stock)?)),
        at_most(Some(2.15)),
    );
    for (work, ours, stock) in [("Write it", write, write_stock), ("Decode it", load, load_stock)] {
        report.row(work, ours.time(), (name, Some(stock.time())), Goal::AtMostTimes(1.0));
    }
    Ok(())
}

/// `goals` are the sizes at levels 9 and 19, in MB.
fn compare(
    bench: &Bench,
    report: &mut Report,
    name: &str,
    zstd: &Path,
    goals: [Option<f64>; 2],
) -> Result<()> {
    let dense = bench.path("dense.kpack");
    let before = ("zstd 3", Some(size(zstd)?));
    if goals[1].is_some() {
        repack(zstd, &dense, &["--level=19"])?;
        report.row(&format!("{name}, dense 19"), size(&dense)?, before, at_most(goals[1]));
    }
    let [pack] = interleave(bench.rounds.div_ceil(5), [&|| repack(zstd, &dense, &["-j1"])])?;
    report.row(&format!("{name}, dense"), size(&dense)?, before, at_most(goals[0]));
    let code: u64 = Archive::open(zstd)?.index().entries().filter_map(|entry| entry.size).sum();
    let work = format!("Pack its {} on one core", Figure::Bytes(code as f64));
    report.row(
        &work,
        pack.time(),
        ("", None),
        Goal::AtMost(Figure::Seconds(code as f64 / PACKED_PER_SECOND)),
    );

    let library = bench.library();
    let all = |archive: &Path| probe::sample("fetch-all", &[&library, &archive, &"1"]);
    let [ours, theirs] = interleave(bench.rounds, [&|| all(&dense), &|| all(zstd)])?;
    report.row("Fetch all", ours.time(), ("zstd 3", Some(theirs.time())), Goal::AtMostTimes(3.0));
    let median = |archive: &Path| probe::sample("fetch-median", &[&library, &archive]);
    let [ours, theirs] = interleave(bench.rounds, [&|| median(&dense), &|| median(zstd)])?;
    report.row(
        "Open and fetch the median object",
        ours.time(),
        ("zstd 3", Some(theirs.time())),
        Goal::AtMostSecondsMore(3e-3),
    );
    Ok(())
}

/// One archive for all GPUs, beside the compressed bundles that have the same code.
fn every_target(bench: &Bench, report: &mut Report) -> Result<()> {
    let (out, all) = (bench.path("dense-jax"), bench.path("jax.kpack"));
    measure(&mut bench.split(&files_of(&JAX), &out), &out)?;
    let mut writer = ArchiveWriter::create(
        &all,
        "jax",
        "all",
        &WriteOptions::of(kpack_core::archive::Scheme::Dense),
    )?;
    for path in shell::files_in(&out.join(".kpack"))? {
        let archive = Archive::open(path)?;
        for entry in archive.index().entries() {
            writer.add(entry.key, entry.target, &archive.fetch(entry.key, entry.target)?)?;
        }
    }
    writer.finish()?;
    let modules = shell::files_in(&JAX.path())?
        .into_iter()
        .filter(|path| path.extension() == Some("so".as_ref()));
    let bundles = modules.map(|path| bundle_section_len(&path)).sum::<Result<u64>>()?;
    let bundles = ("its compressed bundles", Some(Figure::Bytes(bundles as f64)));
    report.row(
        "JAX, every target in one dense archive",
        size(&all)?,
        bundles,
        Goal::AtMostTimes(1.75),
    );
    Ok(())
}
