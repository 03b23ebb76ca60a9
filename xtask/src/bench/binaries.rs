//! Ten times as many split binaries, all sharing their archives.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use kpack_tests::libfat::libfat;

use super::context::{Bench, kpack};
use super::harness::{interleave, measure};
use super::report::{Goal, Report};

fn split_tree(bench: &Bench, binaries: usize) -> Result<PathBuf> {
    let input = bench.path(&format!("{binaries} fat"));
    let output = bench.path(&format!("{binaries} split"));
    fs::create_dir(&input)?;
    for number in 0..binaries {
        fs::copy(libfat(), input.join(format!("lib{number}.so")))?;
    }
    measure(&mut bench.split(&input, &output), &bench.path("no output"))?;
    fs::remove_dir_all(input)?;
    Ok(output)
}

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let large = split_tree(bench, 2000)?;
    let small = split_tree(bench, 200)?;
    for verb in ["check", "list", "kernels"] {
        let run = |tree| measure(kpack().arg(verb).arg(tree), &bench.path("no output"));
        let [ours, tenth] = interleave(bench.rounds, [&|| run(&large), &|| run(&small)])?;
        let work = format!("`{verb}` of 2,000 binaries that share archives");
        report.row(
            &work,
            ours.time(),
            ("200 binaries", Some(tenth.time())),
            Goal::AtMostTimes(11.0),
        );
    }
    Ok(())
}
