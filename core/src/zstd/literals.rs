//! The first section of a compressed block: the bytes that no match supplies.

use core::ops::Range;

use super::huffman::Huffman;
use super::input::{Input, take};
use super::window::Window;

const RAW: usize = 0;
const RUN: usize = 1;
const NEW_TABLE: usize = 2;

/// Takes the section from the start of `block`, and leaves its literals waiting in `window`.
pub(super) fn decode(
    input: &mut Input<'_>,
    block: &mut Range<usize>,
    huffman: &mut Huffman,
    window: &mut Window<'_>,
) -> Option<()> {
    let first = input.number(block, 1)?;
    let (kind, format) = (first & 3, first >> 2 & 3);
    if kind == RAW || kind == RUN {
        let len = match format {
            0 | 2 => first >> 3,
            _ => first >> 4 | input.number(block, format.div_ceil(2))? << 4,
        };
        let literals = window.room_for_literals(len)?;
        if kind == RAW {
            return input.read(block, literals);
        }
        literals.fill(input.number(block, 1)? as u8);
        return Some(());
    }
    // Two sizes of 10, 14 or 18 bits follow, and four bits of the first are read already.
    let header_rest = format.max(1) + 1;
    let sizes = input.number(block, header_rest)?;
    let width = 4 * header_rest - 2;
    let literals = window.room_for_literals(first >> 4 | (sizes & ((1 << width) - 1)) << 4)?;
    let mut streams = take(block, sizes >> width)?;
    if kind == NEW_TABLE {
        huffman.read(input, &mut streams)?;
    }
    if format == 0 {
        huffman.decode(input, streams, literals)
    } else {
        decode_four(input, streams, huffman, literals)
    }
}

/// Three streams with stated sizes give a quarter each, rounded up, and a fourth gives the rest.
fn decode_four(
    input: &mut Input<'_>,
    mut streams: Range<usize>,
    huffman: &Huffman,
    mut literals: &mut [u8],
) -> Option<()> {
    let quarter = literals.len().div_ceil(4);
    let mut sizes = take(&mut streams, 6)?;
    while !sizes.is_empty() {
        let stream = take(&mut streams, input.number(&mut sizes, 2)?)?;
        let (part, rest) = literals.split_at_mut_checked(quarter)?;
        huffman.decode(input, stream, part)?;
        literals = rest;
    }
    huffman.decode(input, streams, literals)
}
