//! The firmware's size and stack, and the speed of placement.
//!
//! The images are for a Cortex-M4, at `opt-level = "s"` with LTO and `safe-decode`. Sizes are all
//! of flash but the vector table and the archive, and the stack is measured in QEMU. The C image
//! reads through a callback, keeps the library's structs in statics, and has its own bytewise
//! `memcpy`. Placement runs on the host, on rocSPARSE's gfx1030 objects. A thousand times the
//! ranges would make a linear search a thousand times slower.

use std::hint::black_box;
use std::time::Instant;

use anyhow::Result;
use kpack_host::Archive;
use kpack_host::core::code_object::CodeObject;
use kpack_host::core::target::Target;
use kpack_tests::catalog::ROCSPARSE;

use super::context::{Bench, archive_in};
use super::harness::{Sample, interleave};
use super::report::{Figure, Goal, Report};
use crate::firmware::Image;
use crate::{install, shell};

/// Turns a file into an image.
type Placer<'a> = &'a dyn Fn(&[u8], &mut [u8]) -> Result<()>;

pub fn firmware(report: &mut Report) -> Result<()> {
    let (bare, reader) = (Image::build("bare", &[])?, Image::build("reader", &[])?);
    let (rust, c) = (Image::build("dispatch", &[])?, Image::build_from_c()?);
    let rows = [
        ("zstd archive to packet, code and constants", rust.code_size()?, 36e3),
        ("zstd archive to packet, stack", rust.boot()?.number("stack")?, 2e3),
        ("zstd archive to packet, workspace", rust.boot()?.number("workspace")?, 16e3),
        ("The same from C, code and constants", c.code_size()?, 36e3),
        ("The same from C, stack", c.boot()?.number("stack")?, 2e3),
        ("The same from C, workspace", c.boot()?.number("workspace")?, 16e3),
        ("LZ4 archive to placed kernel, code and constants", bare.code_size()?, 24e3),
        ("LZ4 archive to placed kernel, stack", bare.boot()?.number("stack")?, 2e3),
        ("Archive reader with LZ4, whole image", reader.code_size()?, 12e3),
    ];
    for (work, bytes, limit) in rows {
        report.row(
            work,
            Figure::Bytes(bytes as f64),
            ("", None),
            Goal::AtMost(Figure::Bytes(limit)),
        );
    }
    let routines =
        ("`memcpy` and its kin", Some(Figure::Bytes(reader.memory_routines_size()? as f64)));
    report.row("That image", Figure::Bytes(reader.code_size()? as f64), routines, Goal::None);
    Ok(())
}

pub fn placement(bench: &Bench, report: &mut Report) -> Result<()> {
    install::ensure_present(&[ROCSPARSE])?;
    let out = bench.path("placement");
    shell::run(
        bench
            .split(&ROCSPARSE.path(), &out)
            .args(["--targets", "gfx1030"])
            .stdout(std::io::stderr()),
    )?;
    let (archive, gpu) = (Archive::open(archive_in(&out, "gfx1030"))?, Target::parse("gfx1030")?);
    // Only the work on each object is timed, so this process never holds more than one.
    let each_object = |work: Placer<'_>| {
        let (mut seconds, mut image) = (0.0, Vec::new());
        for key in archive.keys() {
            let file = archive.fetch(key, "gfx1030")?;
            image.resize(usize::try_from(CodeObject::parse(&file)?.image_size())?, 1);
            let start = Instant::now();
            work(&file, black_box(&mut image))?;
            seconds += start.elapsed().as_secs_f64();
        }
        Ok(Sample { seconds, bytes: 0.0 })
    };
    let place = |file: &[u8], image: &mut [u8]| {
        let placed = CodeObject::parse(file)?.place(&gpu, 1 << 32, image, |_| Some(0));
        Ok(placed.map(drop).map_err(kpack_host::Error::from)?)
    };
    let zero_and_copy = |file: &[u8], image: &mut [u8]| {
        image.fill(0);
        for segment in CodeObject::parse(file)?.segments() {
            let at = usize::try_from(segment.address)?;
            black_box(&mut *image)[at..][..segment.data.len()].copy_from_slice(segment.data);
        }
        Ok(())
    };
    let [ours, bare] =
        interleave(bench.rounds, [&|| each_object(&place), &|| each_object(&zero_and_copy)])?;
    let bare = ("zeroing and copying", Some(bare.time()));
    report.row(
        &format!("Place {} objects", archive.keys().len()),
        ours.time(),
        bare,
        Goal::AtMostTimes(1.5),
    );
    Ok(())
}
