//! Scanning a large tree, and checking split rocSPARSE.
//!
//! The scanned tree has folders of 100 files of 4 KiB, one in ten a kernel database; kpack scans on
//! two threads, and the program that it is compared with reads on one.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use anyhow::Result;
use kpack_host::Archive;
use kpack_tests::catalog::ROCSPARSE;

use super::context::{Bench, kpack};
use super::harness::{Sample, interleave, measure};
use super::probe;
use super::report::{Goal, Report};
use crate::{install, shell};

fn run_kpack(bench: &Bench, verb: &str, path: &Path) -> Result<Sample> {
    let mut kpack = kpack();
    measure(kpack.args([verb, "-j", "2"]).arg(path), &bench.path("no output"))
}

fn timed(work: impl FnOnce() -> Result<()>) -> Result<Sample> {
    Ok(Sample { seconds: probe::timed(work)?.0, bytes: 0.0 })
}

/// Folders of a hundred files. One folder in ten is a kernel database.
fn make_tree(root: &Path, files: usize) -> Result<()> {
    for folder in 0..files / 100 {
        let name = if folder % 10 == 0 { "rocblas/library" } else { "include" };
        let folder = root.join(folder.to_string()).join(name);
        fs::create_dir_all(&folder)?;
        let ending = if name == "include" { ".h" } else { "_gfx942.dat" };
        (0..100)
            .try_for_each(|file| fs::write(folder.join(format!("{file}{ending}")), [b'x'; 4096]))?;
    }
    Ok(())
}

fn read_first_pages(folder: &Path, page: &mut [u8]) -> Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            read_first_pages(&entry.path(), page)?;
        } else {
            File::open(entry.path())?.read_exact(page)?;
        }
    }
    Ok(())
}

pub fn scan(bench: &Bench, report: &mut Report) -> Result<()> {
    let (large, small) = (bench.path("100000 files"), bench.path("10000 files"));
    make_tree(&large, 100_000).and(make_tree(&small, 10_000))?;
    let [ours, tenth, bare] = interleave(
        bench.rounds,
        [&|| run_kpack(bench, "scan", &large), &|| run_kpack(bench, "scan", &small), &|| {
            timed(|| read_first_pages(&large, &mut [0; 4096]))
        }],
    )?;
    let work = "Scan 100,000 files";
    report.row(
        work,
        ours.time(),
        ("reading each first page", Some(bare.time())),
        Goal::AtMostTimes(1.5),
    );
    report.row(work, ours.time(), ("10,000 files", Some(tenth.time())), Goal::AtMostTimes(11.0));
    Ok(fs::remove_dir_all(large).and(fs::remove_dir_all(small))?)
}

fn decode_on_two_threads(folder: &Path) -> Result<()> {
    let archives =
        shell::files_in(folder)?.iter().map(Archive::open).collect::<Result<Vec<_>, _>>()?;
    let entries = archives.iter().flat_map(|it| it.index().entries().map(move |entry| (it, entry)));
    shell::share(2, &Vec::from_iter(entries), |mut entries| {
        entries.try_for_each(|(archive, entry)| {
            Ok(archive.fetch(entry.key, entry.target).map(drop)?)
        })
    })
}

pub fn check(bench: &Bench, report: &mut Report) -> Result<()> {
    install::ensure_present(&[ROCSPARSE])?;
    let out = bench.path("check");
    measure(&mut bench.split(&ROCSPARSE.path(), &out), &out)?;
    let decode = || timed(|| decode_on_two_threads(&out.join(".kpack")));
    let [ours, bare] =
        interleave(bench.rounds.div_ceil(3), [&|| run_kpack(bench, "check", &out), &decode])?;
    let bare = ("decoding on two threads", Some(bare.time()));
    report.row("Check split rocSPARSE", ours.time(), bare, Goal::AtMostTimes(1.3));
    Ok(())
}
