//! What a warm `kpack_load_code_object` costs beyond the read and the decode.

use std::cell::RefCell;
use std::path::Path;

use anyhow::Result;
use kpack_tests::capi::{Library, Request};
use kpack_tests::fixtures::marker;

use super::context::{Bench, archive_in};
use super::harness::{Sample, interleave, measure};
use super::probe::{Bare, failed, objects, timed};
use super::report::{Goal, Report};
use super::synthetic;
use super::synthetic::fat_library;

/// As many as rocSPARSE has, but so small that the decode does not drown the difference.
const OBJECTS: u32 = 111;
const OBJECT_SIZE: usize = 256;
const CALLS: u32 = 5000;

/// What HIP asks for. The archive is for the third candidate, so two misses come first.
const DEVICE: &[&str] = &["amdgcn-amd-amdhsa--gfx90a:sramecc+:xnack-"];

fn per_call(mut call: impl FnMut(u32) -> Result<()>) -> Result<Sample> {
    let (seconds, ()) = timed(|| (0..CALLS).try_for_each(|n| call(n % OBJECTS)))?;
    Ok(Sample { seconds: seconds / f64::from(CALLS), ..Sample::default() })
}

fn loads(library: &Library, binary: &Path) -> Result<impl Fn() -> Result<Sample>> {
    let cache = library.cache().map_err(failed)?;
    let marker = marker("libfat.so", ".kpack/bench_@GFXARCH@.kpack");
    let request = Request::new(&marker, binary, DEVICE);
    Ok(move || per_call(|index| cache.load(&request, index).map(drop).map_err(failed)))
}

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let out = bench.path("warm/out");
    let fat = fat_library(&bench.path("warm"), OBJECTS.into(), OBJECT_SIZE)?;
    measure(&mut bench.split(&fat, &out), &out)?;
    let (binary, archive) = (out.join("libfat.so"), archive_in(&out, synthetic::TARGET));

    let objects = objects(&archive)?;
    let bare = RefCell::new(Bare::new(&archive, &objects)?);
    let bare = || per_call(|index| bare.borrow_mut().decode(&objects[index as usize]).map(drop));
    let ours = Library::load(&bench.library())?;
    let amd = bench.peer.as_ref().map(|peer| Library::load(&peer.library())).transpose()?;
    let amd_loads = amd.as_ref().map(|amd| loads(amd, &binary)).transpose()?;
    let theirs = || amd_loads.as_ref().map_or(Ok(Sample::default()), |loads| loads());
    let [bare, ours, theirs] =
        interleave(bench.rounds, [&bare, &loads(&ours, &binary)?, &theirs])?.map(Sample::time);

    let work = "Warm load of a 256-byte object";
    report.row(work, ours, ("bare loop", Some(bare)), Goal::AtMostSecondsMore(2e-6));
    report.row(work, ours, ("AMD", amd.is_some().then_some(theirs)), Goal::None);
    Ok(())
}
