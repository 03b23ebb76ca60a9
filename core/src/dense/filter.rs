//! An object's filtered form: a header, and then streams that each compress well.

use alloc::vec::Vec;
use core::ops::Range;

use super::dynamic::Tables;
use super::record::{GROWTH, may_be_base};
use super::sections::{self, Parts};
use super::streams::{put_number, take_number};
use super::symbols::{self, Names, SYMBOL_LEN};
use super::text::{self, Generation};
use crate::{Error, Result};

/// The first byte of a form that holds the object as it is. Otherwise that is a [`Generation`].
const UNFILTERED: u8 = 0;
/// The rest of the object, the columns of `.symtab`, and the streams of `.text`.
const STREAMS: usize = 1 + symbols::COLUMNS + text::STREAMS;

/// An object, ready to be compressed.
#[derive(Debug)]
pub struct Filtered {
    /// Its filtered form.
    pub bytes: Vec<u8>,
    /// Where each stream in that ends. A compressor does best to start afresh there.
    pub stream_ends: Vec<usize>,
}

/// Filters an object, or leaves it as it is unless that gives back exactly the same bytes.
pub fn filter(object: &[u8]) -> Filtered {
    let comes_back = |filtered: &Filtered| {
        let mut restored = alloc::vec![0; object.len()];
        let (len, size) = (filtered.bytes.len() as u64, object.len() as u64);
        size <= len * GROWTH
            && may_be_base(0, len, size)
            && unfilter(&filtered.bytes, &mut restored).is_ok()
            && restored == object
    };
    split(object).filter(comes_back).unwrap_or_else(|| Filtered {
        bytes: [&[UNFILTERED], object].concat(),
        stream_ends: Vec::new(),
    })
}

fn split(original: &[u8]) -> Option<Filtered> {
    let (generation, mut parts) = sections::find(original)?;
    let [strings, table, code, dynamic @ ..] = &mut parts;
    let names = || Some(Names::new(original.get(strings.clone())?, original.len()));
    table.end -= table.len() % SYMBOL_LEN;
    let symbols = original.get(table.clone())?.as_chunks().0;
    let columns = symbols::split(symbols, names()?)?;

    let tables = Tables::of(symbols, names()?).ok()?;
    let mut rebuilt = tables.sizes().map(|size| alloc::vec![0; size]);
    tables.write(rebuilt.each_mut().map(Vec::as_mut_slice))?;
    for (part, rebuilt) in dynamic.iter_mut().zip(rebuilt) {
        if original.get(part.clone()) != Some(&rebuilt) {
            *part = 0..0;
        }
    }
    let mut object = original.to_vec();
    symbols::adjust_descriptors(&mut object, table.clone(), u64::wrapping_sub)?;
    let (instructions, len) = text::split(generation, object.get(code.clone())?);
    code.end = code.start + len;

    let [_, cut @ ..] = &parts;
    let mut rest = Vec::new();
    carve(&mut object, cut, |between| {
        rest.extend_from_slice(between);
        Some(())
    })?;
    let streams = || [&rest].into_iter().chain(&columns).chain(&instructions);
    let mut bytes = alloc::vec![generation as u8];
    let places = parts.iter().flat_map(|part| [part.start, part.len()]);
    places.chain(streams().map(Vec::len)).for_each(|number| put_number(&mut bytes, number as u64));
    let stream_ends = streams().map(|stream| {
        bytes.extend_from_slice(stream);
        bytes.len()
    });
    Some(Filtered { stream_ends: stream_ends.collect(), bytes })
}

/// Gives the bytes of each part, and shows `between` all the others in order. Parts may not overlap.
fn carve<'a, const N: usize>(
    object: &'a mut [u8],
    parts: &[Range<usize>; N],
    mut between: impl FnMut(&mut [u8]) -> Option<()>,
) -> Option<[&'a mut [u8]; N]> {
    let mut carved: [&mut [u8]; N] = core::array::from_fn(|_| Default::default());
    let mut rest = object;
    let mut position = 0;
    loop {
        let waiting =
            parts.iter().zip(&mut carved).filter(|(part, bytes)| part.len() != bytes.len());
        let Some((part, bytes)) = waiting.min_by_key(|(part, _)| part.start) else { break };
        let (before, from_part) = rest.split_at_mut_checked(part.start.checked_sub(position)?)?;
        between(before)?;
        (*bytes, rest) = from_part.split_at_mut_checked(part.len())?;
        position = part.end;
    }
    between(rest)?;
    Some(carved)
}

/// The header of a filtered form, after its first byte.
fn parse(mut bytes: &[u8]) -> Option<(Parts, [&[u8]; STREAMS])> {
    let mut number = || usize::try_from(take_number(&mut bytes)?).ok();
    let mut parts = Parts::default();
    for part in &mut parts {
        part.start = number()?;
        part.end = part.start.checked_add(number()?)?;
    }
    let mut lengths = [0; STREAMS];
    for len in &mut lengths {
        *len = number()?;
    }
    let mut streams = [&[][..]; STREAMS];
    for (stream, len) in streams.iter_mut().zip(lengths) {
        *stream = bytes.split_off(..len)?;
    }
    bytes.is_empty().then_some((parts, streams))
}

/// Fills `object`, which has the size that the filtered form stands for.
pub fn unfilter(filtered: &[u8], object: &mut [u8]) -> Result<()> {
    const DAMAGED: Error = Error::BadFrame;
    let (&kind, body) = filtered.split_first().ok_or(DAMAGED)?;
    if kind == UNFILTERED {
        return (body.len() == object.len()).then(|| object.copy_from_slice(body)).ok_or(DAMAGED);
    }
    let generation = Generation::from_number(kind).ok_or(DAMAGED)?;
    let (parts, [mut rest, offsets, kinds, values, sizes, instructions @ ..]) =
        parse(body).ok_or(DAMAGED)?;
    let [_, cut @ ..] = &parts;
    let filled = carve(object, cut, |between| {
        rest.split_off(..between.len()).map(|bytes| between.copy_from_slice(bytes))
    });
    filled.filter(|_| rest.is_empty()).ok_or(DAMAGED)?;

    let object_len = object.len();
    let [strings, table, code, dynamic @ ..] =
        carve(object, &parts, |_| Some(())).ok_or(DAMAGED)?;
    let names = || Names::new(strings, object_len);
    let (table, []) = table.as_chunks_mut() else { return Err(DAMAGED) };
    symbols::join([offsets, kinds, values, sizes], names(), table).ok_or(DAMAGED)?;
    if dynamic.iter().any(|section| !section.is_empty()) {
        Tables::of(table, names())?.write(dynamic).ok_or(DAMAGED)?;
    }
    text::join(generation, instructions, code).ok_or(DAMAGED)?;
    let [_, table, ..] = parts;
    symbols::adjust_descriptors(object, table, u64::wrapping_add).ok_or(DAMAGED)
}
