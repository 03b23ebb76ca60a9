//! Splitting the CuPy wheel, against unpacking it and packing it again.

use anyhow::{Context, Result};
use kpack_tests::catalog::{CUPY, ZIP};
use kpack_tests::tools::tool;

use super::context::{Bench, kpack};
use super::harness::{Sample, interleave, measure};
use super::report::{Figure, Goal, Report};
use crate::{install, shell};

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    install::ensure_present(&[CUPY, ZIP])?;
    let mut files = shell::files_in(&CUPY.dir())?.into_iter();
    let wheel = files.find(|path| path.extension().is_some_and(|it| it == "whl"));
    let wheel = wheel.context("the CuPy wheel is missing")?;
    let [out, tree, packed] = ["wheels", "unzipped", "again.zip"].map(|name| bench.path(name));
    let ours = || {
        let mut kpack = kpack();
        kpack.args(["wheel", "split", "-j", "2", "--overlay-root", "cupy"]);
        kpack.args(["--device-package-prefix", "cupy-device", "--input"]).arg(&wheel);
        measure(kpack.arg("--output-dir").arg(&out), &out)
    };
    let repack = || {
        let unzip = measure(tool("unzip").arg("-q").arg(&wheel).arg("-d").arg(&tree), &tree)?;
        let zip =
            measure(tool("zip").arg("-qr").arg(&packed).arg(".").current_dir(&tree), &packed)?;
        Ok(Sample { seconds: unzip.seconds + zip.seconds, bytes: unzip.bytes.max(zip.bytes) })
    };
    let [ours, repack] = interleave(bench.rounds.div_ceil(3), [&ours, &repack])?;

    let (name, goal) = ("`unzip` and `zip`", Goal::AtMost(Figure::Bytes(256e6)));
    report.row("Wheel split", ours.time(), (name, Some(repack.time())), Goal::AtMostTimes(1.0));
    report.row("Wheel split, peak resident", ours.memory(), (name, Some(repack.memory())), goal);
    Ok(())
}
