//! The blocks of one frame.

use core::ops::Range;

use super::huffman::Huffman;
use super::input::{Input, take};
use super::literals;
use super::sequences::Sequences;
use super::window::Window;

const LARGEST_BLOCK: usize = 128 << 10;

/// The entropy tables, which a block may take over from the blocks before it.
pub(super) struct Tables {
    huffman: Huffman,
    sequences: Sequences,
}

impl Tables {
    pub const fn new() -> Self {
        Self { huffman: Huffman::new(), sequences: Sequences::new() }
    }
}

/// Takes blocks from the start of `unread`, up to the one that is marked as the last.
pub(super) fn decode_all(
    input: &mut Input<'_>,
    unread: &mut Range<usize>,
    window: &mut Window<'_>,
    tables: &mut Tables,
) -> Option<()> {
    tables.huffman.forget();
    tables.sequences.start_frame();
    loop {
        let header = input.number(unread, 3)?;
        let len = Some(header >> 3).filter(|&len| len <= LARGEST_BLOCK)?;
        match header >> 1 & 3 {
            0 => input.read(unread, window.append(len)?)?,
            1 => window.append(len)?.fill(input.number(unread, 1)? as u8),
            2 => {
                let mut block = take(unread, len)?;
                literals::decode(input, &mut block, &mut tables.huffman, window)?;
                tables.sequences.decode(input, block, window)?;
                window.copy_last_literals()?;
            }
            _ => return None,
        }
        if header & 1 != 0 {
            return Some(());
        }
    }
}
