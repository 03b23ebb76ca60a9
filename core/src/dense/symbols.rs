//! `.symtab` as four columns, and the kernel descriptors that it points at.

use alloc::vec::Vec;
use core::ops::Range;

use super::streams::{number_at, put_near, put_number, take, take_near, take_number};

pub(super) const SYMBOL_LEN: usize = 24;
/// Names, kinds, values and sizes.
pub(super) const COLUMNS: usize = 4;
const STT_OBJECT: u8 = 1;
const STT_FUNC: u8 = 2;
const DESCRIPTOR_LEN: u64 = 64;
/// Where a descriptor has the distance to its kernel's first instruction.
const ENTRY_FIELD: u64 = 16;

#[derive(Clone, Copy)]
pub(super) struct Symbol {
    pub name: u32,
    /// `st_info`, `st_other` and `st_shndx`.
    pub kind: [u8; 4],
    pub value: u64,
    pub size: u64,
}

impl Symbol {
    pub fn parse(bytes: &[u8; SYMBOL_LEN]) -> Self {
        let [n0, n1, n2, n3, k0, k1, k2, k3, ..] = *bytes;
        let quad = |at| number_at::<8>(bytes, at).unwrap_or(0);
        Self {
            name: u32::from_le_bytes([n0, n1, n2, n3]),
            kind: [k0, k1, k2, k3],
            value: quad(8),
            size: quad(16),
        }
    }

    pub fn write(&self, bytes: &mut [u8; SYMBOL_LEN]) {
        let first = u64::from(self.name) | u64::from(u32::from_le_bytes(self.kind)) << 32;
        for (to, quad) in bytes.as_chunks_mut().0.iter_mut().zip([first, self.value, self.size]) {
            *to = quad.to_le_bytes();
        }
    }

    pub fn is_local(&self) -> bool {
        self.kind[0] >> 4 == 0
    }

    pub fn section(&self) -> u16 {
        u16::from_le_bytes([self.kind[2], self.kind[3]])
    }

    fn is_function(&self) -> bool {
        self.kind[0] & 15 == STT_FUNC
    }

    fn is_descriptor(&self) -> bool {
        self.kind[0] & 15 == STT_OBJECT && self.size == DESCRIPTOR_LEN
    }
}

/// A string table whose look-ups have a budget, since any number of symbols could name one long string.
pub(super) struct Names<'a> {
    strings: &'a [u8],
    budget: usize,
}

impl<'a> Names<'a> {
    pub fn new(strings: &'a [u8], object_len: usize) -> Self {
        Self { strings, budget: object_len }
    }

    pub fn get(&mut self, offset: u32) -> Option<&'a [u8]> {
        let rest = self.strings.get(offset as usize..)?;
        let name = rest.get(..memchr::memchr(0, rest)?)?;
        self.budget = self.budget.checked_sub(name.len())?;
        Some(name)
    }
}

/// Where a linker would have put the next symbol's name and value.
struct Predictor<'a> {
    names: Names<'a>,
    next_name: u64,
    /// The end of the latest symbol in each of the first sections.
    ends: [u64; 64],
}

impl<'a> Predictor<'a> {
    fn new(names: Names<'a>) -> Self {
        Self { names, next_name: 0, ends: [0; _] }
    }

    /// The symbol's own value is not read.
    fn value(&self, symbol: &Symbol) -> u64 {
        let mask = if symbol.is_function() {
            255
        } else if symbol.is_descriptor() {
            63
        } else {
            0
        };
        self.ends.get(usize::from(symbol.section())).map_or(0, |end| end.wrapping_add(mask) & !mask)
    }

    fn learn(&mut self, symbol: &Symbol) -> Option<()> {
        self.next_name = u64::from(symbol.name) + self.names.get(symbol.name)?.len() as u64 + 1;
        if let Some(end) = self.ends.get_mut(usize::from(symbol.section())) {
            *end = symbol.value.wrapping_add(symbol.size);
        }
        Some(())
    }
}

pub(super) fn split(table: &[[u8; SYMBOL_LEN]], names: Names<'_>) -> Option<[Vec<u8>; COLUMNS]> {
    let mut columns = [const { Vec::new() }; COLUMNS];
    let [offsets, kinds, values, sizes] = &mut columns;
    let mut predictor = Predictor::new(names);
    for symbol in table.iter().map(Symbol::parse) {
        put_near(offsets, predictor.next_name, symbol.name.into());
        kinds.extend(symbol.kind);
        put_near(values, predictor.value(&symbol), symbol.value);
        put_number(sizes, symbol.size);
        predictor.learn(&symbol)?;
    }
    Some(columns)
}

pub(super) fn join(
    mut columns: [&[u8]; COLUMNS],
    names: Names<'_>,
    table: &mut [[u8; SYMBOL_LEN]],
) -> Option<()> {
    let [offsets, kinds, values, sizes] = &mut columns;
    let mut predictor = Predictor::new(names);
    for bytes in table {
        let name = u32::try_from(take_near(offsets, predictor.next_name)?).ok()?;
        let mut symbol = Symbol { name, kind: take(kinds)?, value: 0, size: take_number(sizes)? };
        symbol.value = take_near(values, predictor.value(&symbol))?;
        predictor.learn(&symbol)?;
        symbol.write(bytes);
    }
    columns.iter().all(|column| column.is_empty()).then_some(())
}

/// Changes each descriptor's entry field by the distance from it to the latest function symbol. That
/// is normally its kernel, so subtracting leaves zeros.
pub(super) fn adjust_descriptors(
    object: &mut [u8],
    table: Range<usize>,
    adjust: fn(u64, u64) -> u64,
) -> Option<()> {
    let mut function = None;
    for at in table.step_by(SYMBOL_LEN) {
        let symbol = Symbol::parse(object.get(at..)?.first_chunk()?);
        if symbol.is_function() {
            function = Some(symbol.value);
        } else if symbol.is_descriptor()
            && let Some(function) = function.take()
            // In lld's layout, a descriptor's address is its offset in the file.
            && let Ok(field) = usize::try_from(symbol.value.wrapping_add(ENTRY_FIELD))
            && let Some(field) = object.get_mut(field..).and_then(<[u8]>::first_chunk_mut)
        {
            *field = adjust(u64::from_le_bytes(*field), function.wrapping_sub(symbol.value))
                .to_le_bytes();
        }
    }
    Some(())
}
