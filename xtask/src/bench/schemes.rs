//! What each way of compressing trades, on the gfx1030 code of each real input.

use std::fs;

use anyhow::Result;
use kpack_tests::catalog::{CUPY, JAX, ROCRAND, ROCSPARSE};

use super::context::{Bench, archive_in};
use super::harness::{Sample, interleave, measure};
use super::probe;
use super::report::Figure;
use crate::install;

const TARGET: &str = "gfx1030";
const SETTINGS: [(&str, &str); 7] = [
    ("none", "--compression=none"),
    ("LZ4", "--compression=lz4"),
    ("zstd 1", "--level=1"),
    ("zstd 3", "--level=3"),
    ("zstd 9", "--level=9"),
    ("zstd 19", "--level=19"),
    ("dense", "--compression=dense"),
];

/// Prints a table of its own, as there is no goal to meet.
pub fn run(bench: &Bench) -> Result<()> {
    println!("\n| Input | {} |", SETTINGS.map(|(name, _)| name).join(" | "));
    println!("|---{}|", "|---".repeat(SETTINGS.len()));
    for input in [ROCSPARSE, ROCRAND, CUPY, JAX] {
        install::ensure_present(std::slice::from_ref(&input))?;
        let (mut archives, mut sizes, mut splits) = (Vec::new(), Vec::new(), Vec::new());
        for (name, flag) in SETTINGS {
            let out = bench.path(name);
            let mut split = bench.split(&input.path(), &out);
            splits.push(measure(split.args(["--targets", TARGET, flag]), &out)?.time());
            sizes.push(Figure::Bytes(fs::metadata(archive_in(&out, TARGET))?.len() as f64));
            archives.push(archive_in(&out, TARGET));
        }
        let fetches: [_; SETTINGS.len()] = std::array::from_fn(|at| {
            let archive = &archives[at];
            move || probe::sample("fetch-all", &[&bench.library(), archive, &"1"])
        });
        let fetches =
            interleave(bench.rounds, fetches.each_ref().map(|it| it as _))?.map(Sample::time);
        for (what, figures) in [("size", &sizes[..]), ("fetch all", &fetches), ("split", &splits)] {
            let cells: Vec<_> = figures.iter().map(Figure::to_string).collect();
            println!("| {}, {what} | {} |", input.name, cells.join(" | "));
        }
    }
    Ok(())
}
