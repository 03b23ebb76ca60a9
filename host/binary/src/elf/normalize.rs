//! Pinning a moved program header table where old kernels look for it.
//!
//! They tell a program that its table is `e_phoff` bytes after its first byte in memory.

use kpack_base::input::Input;
use kpack_base::{Refusal, Result};
use object::{LittleEndian as LE, elf, pod};

use super::headers::{Elf, SEGMENT_SIZE, Segment};
use super::validate::editable_header;
use crate::ranges::overlap;
use crate::rewrite::{Edits, Piece, Rewrite};

/// More padding than this is taken for damage.
const PADDING_LIMIT: u64 = 16 << 30;

/// The address of the file's first byte.
fn base(elf: &Elf) -> u64 {
    elf.loads().next().map_or(0, |first| first.address.wrapping_sub(first.offset))
}

pub(super) fn is_needed(elf: &Elf) -> bool {
    let Some(header) = elf.header else { return false };
    let is_elsewhere = |load: usize| {
        elf.segments[load].address.wrapping_sub(elf.segments[load].offset) != base(elf)
    };
    elf.segments.iter().any(|segment| segment.kind == elf::PT_INTERP && segment.file_size > 0)
        && elf.load_holding(&elf.segment_table(&header)).is_none_or(is_elsewhere)
}

/// `None` if there is nothing to do.
pub(crate) fn plan_normalize(input: &Input) -> Result<Option<Rewrite>> {
    let Some(elf) = Elf::read(input)?.filter(is_needed) else { return Ok(None) };
    let mut header = editable_header(&elf, input)?;
    let old = elf.segment_table(&header);
    // A segment that maps nothing but the table is replaced; any other is still needed.
    let is_only_table = |segment: &Segment| {
        let mut mapped = elf.sections.iter().filter(|section| section.is_allocated());
        segment.is_load()
            && segment.offset == old.start
            && !mapped.any(|section| overlap(&section.addresses(), &segment.addresses()))
    };
    let mut segments: Vec<_> =
        elf.segments.iter().filter(|segment| !is_only_table(segment)).copied().collect();
    let base = base(&elf);
    let page = elf.page_size();
    let top =
        segments.iter().filter(|segment| segment.is_load()).map(|load| load.addresses().end).max();
    let lowest = top.and_then(|top| top.checked_sub(base)).filter(|_| base.is_multiple_of(page));
    let offset = lowest.map(|lowest| lowest.max(input.len()).next_multiple_of(page));
    let Some(offset) = offset.filter(|offset| offset - input.len() <= PADDING_LIMIT) else {
        return Err(Refusal::Unrewritable
            .because("its segments leave no place for the program header table"));
    };

    let address = base + offset;
    let size = (segments.len() as u64 + 1) * SEGMENT_SIZE;
    let load = Segment {
        kind: elf::PT_LOAD,
        flags: elf::PF_R,
        offset,
        address,
        physical: address,
        file_size: size,
        memory_size: size,
        align: page,
    };
    for own in segments.iter_mut().filter(|segment| segment.kind == elf::PT_PHDR) {
        *own = Segment { kind: own.kind, align: own.align, ..load };
    }
    segments.push(load);
    header.e_phoff.set(LE, offset);
    header.e_phnum.set(LE, segments.len() as u16);

    let table: Vec<_> = segments.into_iter().map(Segment::to_raw).collect();
    let table = Piece::Bytes(pod::bytes_of_slice(&table).to_vec());
    let mut edits = Edits::default();
    edits.overwrite(0, pod::bytes_of(&header));
    edits.replace(input.len()..input.len(), vec![Piece::Zeros(offset - input.len()), table]);
    edits.into_rewrite(input).map(Some)
}
