//! Pointing the wrappers at new contents, having proved that nothing else needs the old.

use kpack_base::{Error, ErrorKind, Refusal, Result};
use object::elf::Rela64;
use object::{I64, LittleEndian as LE, U64, pod};

use super::headers::{Elf, Section};
use super::pointers::{Pointer, Pointers};
use super::validate::{Valid, mapping_of};
use crate::contents::Contents;
use crate::ranges::{overlap, span};
use crate::rewrite::Edits;
use crate::sections::Sections;
use crate::wrapper::{self, POINTER_OFFSET};

/// Points every wrapper of a fat binary at what stands for its bundle in `contents`.
pub(super) fn repoint_wrappers(
    file: &Valid,
    pointers: &Pointers,
    bundles: &[u64],
    contents: &Contents,
    edits: &mut Edits,
) -> Result<()> {
    let (home, wrappers) = file.elf.read_wrappers(file.input).map_err(refuse_malformed)?;
    let section = &file.elf.sections[home];
    mapping_of(file.elf, section)?;
    let fat = wrapper::all_fat(&wrappers).ok_or_else(|| {
        Refusal::Unrewritable.because("it is partly split: it has bundles and packed wrappers")
    })?;
    let relocations = wrapper_relocations(file, pointers, section, &wrapper::offsets(&wrappers))?;
    for (n, (fat, relocation)) in fat.into_iter().zip(relocations).enumerate() {
        let index = target_of(file, fat.pointer, relocation)
            .and_then(|target| bundle_at(file, bundles, target))
            .map_err(|error| error.about(format!("wrapper {n}")))?;
        write_wrapper(
            file,
            section.offset + fat.offset,
            relocation,
            contents.wrapper(file.section.address, index as usize),
            edits,
        );
    }
    Ok(())
}

/// Points every wrapper of a split binary at its bundle in `contents`, which will be at `address`.
pub(super) fn unpack_wrappers(
    file: &Valid,
    pointers: &Pointers,
    contents: &Contents,
    address: u64,
    edits: &mut Edits,
) -> Result<()> {
    let (home, wrappers) = file.elf.read_wrappers(file.input).map_err(refuse_malformed)?;
    let section = &file.elf.sections[home];
    mapping_of(file.elf, section)?;
    let indices = wrapper::packed_indices(&wrappers)
        .ok_or_else(|| Refusal::Unrewritable.because("it is only partly split"))?;
    let offsets = wrapper::offsets(&wrappers);
    let relocations = wrapper_relocations(file, pointers, section, &offsets)?;
    for ((index, offset), relocation) in indices.into_iter().zip(offsets).zip(relocations) {
        if relocation.is_none() && !file.is_fixed() {
            return Err(Refusal::Unrewritable.because("a wrapper's pointer has no relocation"));
        }
        write_wrapper(
            file,
            section.offset + offset,
            relocation,
            contents.wrapper(address, index as usize),
            edits,
        );
    }
    Ok(())
}

fn write_wrapper(
    file: &Valid,
    offset: u64,
    relocation: Option<Pointer>,
    (pointer, bytes): (u64, Vec<u8>),
    edits: &mut Edits,
) {
    edits.overwrite(offset, &bytes);
    if let Some(Pointer { place, entry: Some((offset, _)), .. }) = relocation {
        // Relative even if it was symbolic: another library's symbol must not take its place.
        let entry = Rela64 {
            r_offset: U64::new(LE, place),
            r_info: Rela64::r_info(LE, false, 0, file.machine.relative),
            r_addend: I64::new(LE, pointer.cast_signed()),
        };
        edits.overwrite(offset, pod::bytes_of(&entry));
    }
}

/// Such a file can still be listed; it is only the rewrite that cannot go on.
fn refuse_malformed(error: Error) -> Error {
    if error.kind() == ErrorKind::InvalidFormat {
        Refusal::Unrewritable.because(error.cause())
    } else {
        error
    }
}

/// The relocation of each wrapper's pointer. Any other that the split would break is refused.
fn wrapper_relocations(
    file: &Valid,
    pointers: &Pointers,
    section: &Section,
    wrappers: &[u64],
) -> Result<Vec<Option<Pointer>>> {
    let mut found: Vec<Option<Pointer>> = vec![None; wrappers.len()];
    pointers.for_each(|pointer| {
        let place = pointer.place;
        if overlap(&span(place, 8), &section.addresses()) {
            let number = place.checked_sub(section.address).and_then(|offset| {
                wrappers.binary_search_by_key(&offset, |start| start + POINTER_OFFSET).ok()
            });
            let slot = number.map(|number| &mut found[number]);
            let Some(slot @ None) = slot else {
                return Err(Refusal::Unrewritable
                    .because(format!("a wrapper has a stray relocation at {place:#x}")));
            };
            *slot = Some(pointer);
        } else if pointer.touches(&file.section.addresses()) {
            return Err(Refusal::Unrewritable.because(format!(
                "the pointer at {place:#x} leads into {} and is not a wrapper's, \
                 so the program may read its GPU code itself; leave this file unsplit",
                Elf::BUNDLES
            )));
        }
        Ok(())
    })?;
    Ok(found)
}

/// The address that a wrapper holds once the file is loaded.
fn target_of(file: &Valid, stored: u64, relocation: Option<Pointer>) -> Result<u64> {
    match relocation {
        None if file.is_fixed() => Ok(stored),
        None => Err(Refusal::Unrewritable.because("its pointer has no relocation")),
        Some(Pointer { entry: Some((_, kind)), .. })
            if kind != file.machine.relative && kind != file.machine.absolute =>
        {
            Err(Refusal::Unrewritable
                .because(format!("its relocation has the unexpected type {}", kind.0)))
        }
        Some(pointer) => pointer
            .target
            .ok_or_else(|| Refusal::Unrewritable.because("it points into another file")),
    }
}

fn bundle_at(file: &Valid, bundles: &[u64], address: u64) -> Result<u64> {
    let section = file.section;
    let offset = section
        .addresses()
        .contains(&address)
        .then(|| section.offset + (address - section.address));
    match offset.map(|offset| bundles.binary_search(&offset)) {
        Some(Ok(index)) => Ok(index as u64),
        _ => Err(Refusal::Unrewritable
            .because(format!("it points at {address:#x}, where no bundle starts"))),
    }
}
