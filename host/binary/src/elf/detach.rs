//! Taking the shim away from a binary, so that it calls HIP itself again.

use kpack_base::input::Input;
use kpack_base::{Refusal, Result};
use object::elf::{self, Dyn64, Sym64};
use object::{I64, LittleEndian as LE, U64, pod};

use super::headers::Elf;
use super::linkage::Linkage;
use crate::rewrite::{Edits, Rewrite};
use crate::shim::{FILE_PREFIX, is_from_shim, path_to_shim};

/// For a binary with no shim, it changes nothing. The imports do not get their versions back, and
/// need none: each of them exists in one version.
pub(crate) fn plan_detach(input: &Input) -> Result<Rewrite> {
    let mut edits = Edits::default();
    if let Some(elf) = Elf::read(input)?
        && let Some(linkage) = Linkage::of(&elf, input)?
        && linkage.imports().any(is_from_shim)
    {
        restore_imports(&linkage, &mut edits);
        let segment = elf
            .dynamic_segment()
            .ok_or_else(|| Refusal::Unrewritable.because("it has no .dynamic"))?;
        edits.overwrite(segment.offset, pod::bytes_of_slice(&entries_without_shim(&linkage)));
    }
    edits.into_rewrite(input)
}

/// Each renamed import has its name to itself.
fn restore_imports(linkage: &Linkage, edits: &mut Edits) {
    for (index, mut symbol) in (0..).zip(linkage.symbols.iter().copied()) {
        let offset = u64::from(symbol.st_name.get(LE));
        let name = linkage.name_at(offset);
        if symbol.st_shndx.get(LE) == elf::SHN_UNDEF && is_from_shim(name) {
            if name.starts_with(FILE_PREFIX) {
                symbol.st_name.set(LE, (offset + FILE_PREFIX.len() as u64) as u32);
            } else {
                let place = linkage.name_section.offset + offset;
                edits.overwrite(place, name.replacen("kpk", "hip", 1).as_bytes());
            }
            symbol.set_st_info(elf::STB_GLOBAL, symbol.st_type());
            edits.overwrite(
                linkage.symbol_section.offset + index * size_of::<Sym64<LE>>() as u64,
                pod::bytes_of(&symbol),
            );
        }
    }
}

fn entries_without_shim(linkage: &Linkage) -> Vec<Dyn64<LE>> {
    let entry = |tag, value| Dyn64 { d_tag: I64::new(LE, tag), d_val: U64::new(LE, value) };
    let mut entries = linkage.dynamic.entries_after(&[]);
    let count = entries.len();
    entries.retain(|entry| {
        entry.d_tag.get(LE) != elf::DT_NEEDED
            || path_to_shim(linkage.name_at(entry.d_val.get(LE))).is_none()
    });
    // The shim may have taken the place of this entry.
    if entries.len() < count && linkage.dynamic.get(elf::DT_SYMENT).is_none() {
        entries.push(entry(elf::DT_SYMENT, size_of::<Sym64<LE>>() as u64));
    }
    entries.resize(count, entry(elf::DT_NULL, 0));
    entries
}
