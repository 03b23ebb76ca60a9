//! The archive reader with LZ4 and nothing else, behind a read callback.

#![no_std]
#![no_main]

use core::hint::black_box;

use kpack_core::archive::{Archive, Callback, Source, checksum};
use kpack_core::target::Target;
use kpack_firmware::request::{GPU, KEY};
use kpack_firmware::{archive, console};

fn fetch(toc: &mut [u8], file: &mut [u8]) -> Result<(), &'static str> {
    let mut chip = archive!("firmware_lz4.kpack");
    let flash =
        Callback::new(chip.size(), |offset, buffer: &mut [u8]| chip.read_at(offset, buffer));
    let mut archive = Archive::open(flash, toc).map_err(|_| "open")?;
    let gpu = Target::parse(black_box(GPU)).map_err(|_| "target")?;
    let entry = archive.best(black_box(KEY), &gpu).map_err(|_| "look up")?;
    let object = archive.load(&entry, file).map_err(|_| "decode")?;
    console::value("object_checksum", checksum(object).into());
    Ok(())
}

#[cortex_m_rt::entry]
fn main() -> ! {
    static mut TOC: [u8; 1 << 10] = [0; 1 << 10];
    static mut FILE: [u8; 16 << 10] = [0; 16 << 10];
    console::exit(fetch(TOC, FILE))
}
