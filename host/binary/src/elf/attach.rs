//! Attaching the shim to a split binary: its imports get the shim's names, and it needs the shim.
//!
//! A `DT_NEEDED` alone would lose to a HIP that the program links first. It takes a longer
//! `.dynstr`, for which the smallest tables beside that make way.

use std::ops::Range;

use kpack_base::input::Input;
use kpack_base::{Refusal, Result};
use object::elf::{self, Dyn64, DynamicTag, Sym64};
use object::{I64, LittleEndian as LE, U64, pod};

use super::free_space::FreeSpace;
use super::headers::{Elf, Section, Segment};
use super::linkage::Linkage;
use super::moves::{Block, MOVE_LIMIT, Move, blocks, fill, move_sections, repack};
use super::tables::update_symbols;
use super::validate::{Valid, mapping_of};
use crate::ranges::encloses;
use crate::rewrite::{Edits, Piece, Rewrite};
use crate::sections::Sections;
use crate::shim::{FILE_PREFIX, ORIGIN, REGISTER, Shim, is_from_shim, name_in_shim, path_to_shim};

/// Where `.dynamic` has no spare entry, the first of these that it has gives up its own. Dynamic
/// linkers take the first for a hint, and never read the second.
const DISPENSABLE: [DynamicTag; 2] = [elf::DT_RELACOUNT, elf::DT_SYMENT];
/// The version index of a symbol that has no version.
const UNVERSIONED: u16 = 1;

/// Which calls of a binary go to the shim.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Calls {
    /// Those that a split binary makes to HIP.
    OfHip,
    /// Those too that open files, also in a binary that is not split.
    AndFiles,
}

/// `path` leads from the binary's folder to the shim. A binary that has one gets the new path.
pub(crate) fn plan_attach(input: &Input, shim: &Shim, path: &str, calls: Calls) -> Result<Rewrite> {
    let no_marker = || Refusal::Unrewritable.because("it has no marker");
    let elf = Elf::read(input)?.ok_or_else(no_marker)?;
    let marker = elf.stored(Elf::MARKER).next();
    // Without a marker, the section that this is about is the one that grows.
    let symbols = elf.sections.iter().find(|section| section.kind == elf::SHT_DYNSYM);
    let names =
        symbols.map(|section| section.link as usize).filter(|&index| index < elf.sections.len());
    let section = marker.or(names.filter(|_| calls == Calls::AndFiles));
    let file = Valid::new(&elf, section.ok_or_else(no_marker)?, input)?;
    let linkage =
        Linkage::of(&elf, input)?.filter(|linkage| marker.is_none() || calls_hip(linkage));
    let linkage = linkage.ok_or_else(|| {
        Refusal::Unrewritable
            .because("it does not take HIP from a shared library, so the shim cannot serve it")
    })?;
    if let Some(name) = linkage.imports().find(|name| is_from_shim(name) && !shim.exports(name)) {
        return Err(Refusal::Unrewritable.because(format!("the shim is too old to have {name}")));
    }
    if linkage.machine != shim.machine {
        return Err(Refusal::Unrewritable.because(format!(
            "it is for ELF machine {}, and the shim for {}; name one for its architecture with --shim",
            linkage.machine, shim.machine
        )));
    }
    if shim.glibc.is_some() && linkage.needed().any(|name| name.starts_with("libc.musl")) {
        let cause = "it is for musl, and the shim for glibc; name one for musl with --shim";
        return Err(Refusal::Unrewritable.because(cause));
    }
    check_tables(&file, &linkage)?;

    let mut names = Names { old_len: linkage.names.len() as u64, added: Vec::new() };
    let mut edits = Edits::default();
    let new_name = |old: &str| {
        let of_hip = name_in_shim(old).filter(|new| marker.is_some() && shim.exports(new));
        let opens = calls == Calls::AndFiles && shim.catches(old);
        of_hip.or_else(|| opens.then(|| format!("{FILE_PREFIX}{old}")))
    };
    rename_imports(&file, &linkage, new_name, &mut names, &mut edits);
    let name = format!("{ORIGIN}{path}");
    // Without this, `.dynstr` would grow each time that the same shim is attached.
    let known = linkage.dynamic.values(elf::DT_NEEDED).find(|&at| linkage.name_at(at) == name);
    let needed = known.unwrap_or_else(|| names.add(&name));
    let last = linkage.name_section.file_range().end - 1;
    edits.replace(last..last + 1, vec![Piece::Zeros(1), Piece::Bytes(names.added.clone())]);

    let growth = Growth::plan(&file, &linkage.name_section, names.added.len() as u64)?;
    let moves = growth.moves();
    write_dynamic(&file, &linkage, &moves, needed, names.len(), &mut edits)?;
    update_symbols(&file, None, &moves, &mut edits)?;
    growth.write_tables(&mut edits)?;
    growth.write_headers(&file, &mut edits);
    edits.into_rewrite(input)
}

fn calls_hip(linkage: &Linkage) -> bool {
    linkage
        .imports()
        .any(|name| name == REGISTER || name_in_shim(name).is_some_and(|name| name == REGISTER))
}

/// The dynamic linker goes by the tags, and this rewrite by the sections, so they must agree.
fn check_tables(file: &Valid, linkage: &Linkage) -> Result<()> {
    let is_at = |tag, section: &Section| linkage.dynamic.get(tag) == Some(section.address);
    let versions = file.elf.sections.iter().find(|section| section.kind == elf::SHT_GNU_VERSYM);
    let versions_agree =
        versions.map_or(linkage.dynamic.get(elf::DT_VERSYM).is_none(), |versions| {
            is_at(elf::DT_VERSYM, versions) && versions.size >= 2 * linkage.symbols.len() as u64
        });
    let agree = is_at(elf::DT_SYMTAB, &linkage.symbol_section)
        && is_at(elf::DT_STRTAB, &linkage.name_section);
    if !agree || !versions_agree || linkage.names.last() != Some(&0) {
        return Err(
            Refusal::Unrewritable.because("its dynamic tables are not where its sections say")
        );
    }
    Ok(())
}

/// The names that `.dynstr` gains.
struct Names {
    old_len: u64,
    added: Vec<u8>,
}

impl Names {
    fn len(&self) -> u64 {
        self.old_len + self.added.len() as u64
    }

    /// Returns the name's offset.
    fn add(&mut self, name: &str) -> u64 {
        let offset = self.len();
        self.added.extend(name.bytes().chain([0]));
        offset
    }
}

fn rename_imports(
    file: &Valid,
    linkage: &Linkage,
    new_name: impl Fn(&str) -> Option<String>,
    names: &mut Names,
    edits: &mut Edits,
) {
    let mut starts: Vec<u64> =
        linkage.symbols.iter().map(|symbol| symbol.st_name.get(LE).into()).collect();
    starts.sort_unstable();
    let versions = file.elf.sections.iter().find(|section| section.kind == elf::SHT_GNU_VERSYM);
    for (index, mut symbol) in (0..).zip(linkage.symbols.iter().copied()) {
        let offset = u64::from(symbol.st_name.get(LE));
        let old = linkage.name_at(offset);
        let is_import = symbol.st_shndx.get(LE) == elf::SHN_UNDEF;
        let Some(name) = is_import.then(|| new_name(old)).flatten() else { continue };
        // Linkers store a name as the tail of a longer one where they can.
        let is_tail = offset > 0 && linkage.names[offset as usize - 1] != 0;
        let first_not_before = |limit: u64| starts.partition_point(|&start| start < limit);
        let sharing = first_not_before(offset + name.len() as u64) - first_not_before(offset);
        if is_tail || sharing > 1 || name.len() != old.len() {
            symbol.st_name.set(LE, names.add(&name) as u32);
        } else {
            edits.overwrite(linkage.name_section.offset + offset, name.as_bytes());
        }
        // GNU ld does not follow $ORIGIN in a DT_NEEDED, and would refuse to link against a
        // library with imports that it cannot find, unless they are weak.
        symbol.set_st_info(elf::STB_WEAK, symbol.st_type());
        let place = linkage.symbol_section.offset + index * size_of::<Sym64<LE>>() as u64;
        edits.overwrite(place, pod::bytes_of(&symbol));
        if let Some(versions) = versions {
            edits.overwrite(versions.offset + 2 * index, &UNVERSIONED.to_le_bytes());
        }
    }
}

fn write_dynamic(
    file: &Valid,
    linkage: &Linkage,
    moves: &[Move],
    needed: u64,
    names_len: u64,
    edits: &mut Edits,
) -> Result<()> {
    let no_room = || Refusal::Unrewritable.because("its .dynamic has no room for one more entry");
    let segment = file.elf.dynamic_segment().ok_or_else(no_room)?;
    let has_tag = |entry: &Dyn64<LE>, tag| entry.d_tag.get(LE) == tag;
    let new_entry = |tag, value| Dyn64 { d_tag: I64::new(LE, tag), d_val: U64::new(LE, value) };

    let mut entries = linkage.dynamic.entries_after(moves);
    entries.retain(|entry| {
        !has_tag(entry, elf::DT_NEEDED)
            || path_to_shim(linkage.name_at(entry.d_val.get(LE))).is_none()
    });
    for entry in entries.iter_mut().filter(|entry| has_tag(entry, elf::DT_STRSZ)) {
        entry.d_val.set(LE, names_len);
    }
    // It comes last, so that its exports under HIP's own names take no call from HIP.
    let position =
        entries.iter().rposition(|entry| has_tag(entry, elf::DT_NEEDED)).map_or(0, |last| last + 1);
    entries.insert(position, new_entry(elf::DT_NEEDED, needed));
    entries.push(new_entry(elf::DT_NULL, 0));
    let fits = |entries: &[Dyn64<LE>]| size_of_val(entries) as u64 <= segment.file_size;
    for tag in DISPENSABLE {
        if !fits(&entries) {
            entries.retain(|entry| !has_tag(entry, tag));
        }
    }
    if !fits(&entries) {
        return Err(no_room());
    }
    edits.overwrite(segment.offset, pod::bytes_of_slice(&entries));
    Ok(())
}

/// How `.dynstr` comes to have more room.
struct Growth {
    /// The file range of the tables around it, in which `slid` stay.
    space: Range<u64>,
    slid: Vec<Move>,
    evicted: Option<FreeSpace>,
}

impl Growth {
    fn plan(file: &Valid, names: &Section, growth: u64) -> Result<Self> {
        let no_room =
            || Refusal::Unrewritable.because("there is no room for the shim's name in its .dynstr");
        let load = &file.elf.segments[mapping_of(file.elf, names)?];
        let all = blocks(file);
        let is_table = |block: &Block| {
            block.pinned.is_none()
                && !block.is_segment
                && encloses(&load.file_range(), &block.range)
        };
        let own = all
            .iter()
            .position(|block| block.range == names.file_range() && is_table(block))
            .ok_or_else(no_room)?;
        let first = own
            - all[..own].iter().rev().take(MOVE_LIMIT).take_while(|block| is_table(block)).count();
        let after =
            own + all[own..].iter().take(MOVE_LIMIT).take_while(|block| is_table(block)).count();
        let mut tables = all[first..after].to_vec();
        tables[own - first].growth = growth;

        let limit = load.file_range().end;
        let space = all[first].range.start
            ..all.get(after).map_or(limit, |next| next.range.start.min(limit));
        let repacked = repack(&tables, load, &space).ok_or_else(no_room)?;
        let evicted = match &repacked.evicted[..] {
            [] => None,
            evicted => Some(FreeSpace::find(file, &all, evicted, load).ok_or_else(no_room)?),
        };
        Ok(Self { space, slid: repacked.slid, evicted })
    }

    fn moves(&self) -> Vec<Move> {
        self.slid.iter().chain(self.evicted.iter().flat_map(|free| &free.moves)).cloned().collect()
    }

    fn write_tables(&self, edits: &mut Edits) -> Result<()> {
        let evicted = self.evicted.as_ref().map(|free| {
            let pieces = fill(
                free.replaced.start,
                &[],
                &free.moves,
                free.replaced.end + free.inserted,
                edits,
            );
            pieces.map(|pieces| (free.replaced.clone(), pieces))
        });
        let evicted = evicted.transpose()?;
        let slid = fill(self.space.start, &[], &self.slid, self.space.end, edits)?;
        edits.replace(self.space.clone(), slid);
        if let Some((replaced, pieces)) = evicted {
            edits.replace(replaced, pieces);
        }
        Ok(())
    }

    fn write_headers(&self, file: &Valid, edits: &mut Edits) {
        let mut header = file.header;
        let mut segments = file.elf.segments.clone();
        let mut sections = file.elf.sections.clone();
        move_sections(&mut sections, &self.slid);
        if let Some(free) = &self.evicted {
            let shifted = |offset: u64| {
                if offset >= free.replaced.end { offset + free.inserted } else { offset }
            };
            let grown = &mut segments[free.load_index];
            if free.end() > grown.file_range().end {
                grown.end_at(free.end());
            }
            let grown = grown.addresses();
            for (section, old) in sections.iter_mut().zip(&file.elf.sections) {
                if free.moves.iter().any(|moved| moved.carries(&old.file_range())) {
                    *section = *old;
                    move_sections(std::slice::from_mut(section), &free.moves);
                } else if !(section.is_allocated() && grown.contains(&section.address)) {
                    section.offset = shifted(section.offset);
                }
            }
            for segment in &mut segments {
                segment.offset = shifted(segment.offset);
            }
            header.e_phoff.set(LE, shifted(file.segment_table().start));
            header.e_shoff.set(LE, shifted(file.section_table().start));
        }
        let segments: Vec<_> = segments.into_iter().map(Segment::to_raw).collect();
        let sections: Vec<_> = sections.into_iter().map(Section::to_raw).collect();
        edits.overwrite(0, pod::bytes_of(&header));
        edits.overwrite(file.segment_table().start, pod::bytes_of_slice(&segments));
        edits.overwrite(file.section_table().start, pod::bytes_of_slice(&sections));
    }
}
