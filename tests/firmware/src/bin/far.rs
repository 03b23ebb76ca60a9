//! Offsets and sizes past 4 GiB, on a machine whose pointers have 32 bits.

#![no_std]
#![no_main]

use kpack_core::Error;
use kpack_core::archive::{Archive, Callback, Header};
use kpack_core::code_object::{self, CodeObject};
use kpack_core::target::Target;
use kpack_firmware::request::{BASE, GPU, KEY, resolve};
use kpack_firmware::{archive, console};

const FAR: u64 = 1 << 32;

/// One uncompressed object. Its offset and size are the two u64 at the end.
const TOC: [u8; 59] = *b"\x82\xa3toc\x81\xa1k\x81\xa1t\x81\xa7ordinal\x00\xa5blobs\x91\x82\
    \xa6offset\xcf\0\0\0\0\0\0\0\0\xa4size\xcf\0\0\0\0\0\0\0\0";

fn check(holds: bool, step: &'static str) -> Result<(), &'static str> {
    holds.then_some(()).ok_or(step)
}

fn toc_with(offset: u64, size: u64) -> [u8; 59] {
    let mut toc = TOC;
    toc[37..45].copy_from_slice(&offset.to_be_bytes());
    toc[51..].copy_from_slice(&size.to_be_bytes());
    toc
}

/// Loads from an archive of 12 GiB, in which each byte of payload is its offset in units of 4 GiB.
fn load_far(offset: u64, size: u64) -> Result<u8, Error> {
    let (toc, toc_offset) = (toc_with(offset, size), 3 * FAR);
    let flash = Callback::new(toc_offset + toc.len() as u64, |at, buffer: &mut [u8]| {
        match at {
            0 => buffer.copy_from_slice(&Header::encode(toc_offset, &toc, true)),
            _ if at == toc_offset => buffer.copy_from_slice(&toc),
            _ => buffer.fill((at / FAR) as u8),
        }
        Ok(())
    });
    let (mut toc_buffer, mut object) = ([0; 64], [0; 8]);
    let mut archive = Archive::open(flash, &mut toc_buffer)?;
    let entry = archive.best("k", &Target::parse("t")?)?;
    Ok(archive.load(&entry, &mut object)?[0])
}

/// Loads from a small archive in memory whose offsets, cut to 32 bits, would be right.
fn load_near(toc_offset: u64, offset: u64) -> Result<usize, Error> {
    let (mut bytes, toc) = ([0; 64 + 59], toc_with(offset, 8));
    bytes[..Header::LEN].copy_from_slice(&Header::encode(toc_offset, &toc, true));
    bytes[64..].copy_from_slice(&toc);
    let mut archive = Archive::from_slice(&bytes)?;
    let entry = archive.best("k", &Target::parse("t")?)?;
    archive.load(&entry, &mut []).map(<[u8]>::len)
}

fn archives() -> Result<(), &'static str> {
    check(load_far(2 * FAR + 64, 8) == Ok(2), "a callback reaches past 4 GiB")?;
    check(load_far(64, FAR) == Err(Error::Unaddressable(FAR)), "an object of 4 GiB")?;
    check(load_near(64, 32) == Ok(8), "the small archive")?;
    check(load_near(FAR + 64, 32) == Err(Error::TocOutOfBounds(FAR + 64)), "a far TOC")?;
    check(load_near(64, FAR + 32) == Err(Error::ObjectOutOfBounds), "a far object")
}

fn code_objects(file: &mut [u8], image: &mut [u8]) -> Result<(), &'static str> {
    let gpu = Target::parse(GPU).map_err(|_| "target")?;
    let mut archive = Archive::from_slice(archive!("firmware_lz4.kpack")).map_err(|_| "open")?;
    let entry = archive.best(KEY, &gpu).map_err(|_| "look up")?;
    let len = archive.load(&entry, file).map_err(|_| "decode")?.len();
    let file = &mut file[..len];
    let header_at = |index: usize| 64 + 56 * index;
    let last_load =
        (0..file[56].into()).map(header_at).rfind(|&at| file[at] == 1).ok_or("segment")?;
    let size = CodeObject::parse(file).map_err(|_| "parse")?.image_size();
    // Adds 4 GiB to the u64 at `field` for the length of one placement.
    let mut place_with_far = |field: usize, expected| {
        file[field + 4] += 1;
        let placed = CodeObject::parse(file).and_then(|it| it.place(&gpu, BASE, image, resolve));
        let is_expected = placed.err() == Some(expected);
        file[field + 4] -= 1;
        is_expected
    };
    use code_object::Error::{Damaged, Unaddressable};
    check(place_with_far(32, Damaged("program headers")), "far program headers")?;
    check(place_with_far(last_load + 8, Damaged("segment")), "a segment far in the file")?;
    check(place_with_far(last_load + 40, Unaddressable(size + FAR)), "an image over 4 GiB")
}

#[cortex_m_rt::entry]
fn main() -> ! {
    static mut FILE: [u8; 16 << 10] = [0; 16 << 10];
    static mut IMAGE: [u8; 32 << 10] = [0; 32 << 10];
    console::exit(archives().and_then(|()| code_objects(FILE, IMAGE)))
}
