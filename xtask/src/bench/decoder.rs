//! The core's zstd decoder beside libzstd and ruzstd, from memory to memory.

use std::cell::RefCell;
use std::fs;
use std::hint::black_box;
use std::time::Instant;

use anyhow::{Result, ensure};
use kpack_core::archive::{Archive, Entry, Workspace};
use kpack_tests::catalog::ROCSPARSE;

use super::context::{Bench, archive_in};
use super::harness::{Sample, interleave};
use super::report::{Goal, Report};
use crate::{install, shell};

/// Decodes an entry, which is this frame, into a buffer of its size. Returns the bytes written.
type Decoder<'a> = &'a dyn Fn(&Entry<'_>, &[u8], &mut [u8]) -> Result<usize>;

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    install::ensure_present(&[ROCSPARSE])?;
    let out = bench.path("decoder");
    shell::read(bench.split(&ROCSPARSE.path(), &out).args(["--targets", "gfx1030"]))?;
    let bytes = fs::read(archive_in(&out, "gfx1030"))?;
    let archive = Archive::from_slice(&bytes)?;
    let each_object = |decode: Decoder<'_>| {
        let mut seconds = 0.0;
        let mut object = Vec::new();
        for entry in archive.toc().entries() {
            let stored = archive.toc().locate(&entry, &mut &*bytes)?;
            let frame = &bytes[stored.range().start as usize..stored.range().end as usize];
            object.resize(usize::try_from(stored.size())?, 1);
            let start = Instant::now();
            let written = decode(&entry, frame, black_box(&mut object))?;
            seconds += start.elapsed().as_secs_f64();
            ensure!(written == object.len(), "{} is cut short", entry.key);
            stored.verify(&object)?;
        }
        Ok(Sample { seconds, bytes: 0.0 })
    };
    let ours: Decoder<'_> = &|entry, _, object| {
        Ok(archive.clone().load_with(entry, object, &mut Workspace::new())?.len())
    };
    let context = RefCell::new(zstd::bulk::Decompressor::new()?);
    let libzstd: Decoder<'_> =
        &|_, frame, object| Ok(context.borrow_mut().decompress_to_buffer(frame, object)?);
    let state = RefCell::new(ruzstd::decoding::FrameDecoder::new());
    let ruzstd: Decoder<'_> =
        &|_, frame, object| Ok(state.borrow_mut().decode_all(frame, object)?);
    let [ours, libzstd, ruzstd] = interleave(
        bench.rounds,
        [&|| each_object(ours), &|| each_object(libzstd), &|| each_object(ruzstd)],
    )?;
    let work = "Decode rocSPARSE for gfx1030 with no heap";
    report.row(work, ours.time(), ("libzstd", Some(libzstd.time())), Goal::AtMostTimes(3.0));
    report.row(work, ours.time(), ("ruzstd", Some(ruzstd.time())), Goal::None);
    Ok(())
}
