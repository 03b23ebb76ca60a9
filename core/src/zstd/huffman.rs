//! The Huffman code of a block's literals.

use core::ops::Range;

use super::bits::Bits;
use super::fse::{Distribution, State};
use super::input::{Input, take};

const LONGEST_CODE: u8 = 11;
/// So many of the longest codes fit one refill.
const CODES_PER_REFILL: usize = 5;

#[derive(Clone, Copy)]
#[repr(align(2))]
struct Code {
    symbol: u8,
    len: u8,
}

/// A decoding table, and the room in which one is made.
pub(super) struct Huffman {
    /// The code that each value of the next `width` bits starts with.
    codes: [Code; 1 << LONGEST_CODE],
    /// 0 until a block has described a table.
    width: u8,
    weights: [u8; 256],
    weight_states: [State; 64],
}

impl Huffman {
    pub const fn new() -> Self {
        Self {
            codes: [Code { symbol: 0, len: 0 }; _],
            width: 0,
            weights: [0; _],
            weight_states: [State::ZERO; _],
        }
    }

    pub fn forget(&mut self) {
        self.width = 0;
    }

    /// Takes a table's description from the start of `unread`.
    pub fn read(&mut self, input: &mut Input<'_>, unread: &mut Range<usize>) -> Option<()> {
        let count = match input.number(unread, 1)? {
            len @ ..128 => self.read_coded_weights(input, take(unread, len)?)?,
            header => self.read_plain_weights(input, unread, header - 127)?,
        };
        self.build(count)
    }

    fn read_plain_weights(
        &mut self,
        input: &mut Input<'_>,
        unread: &mut Range<usize>,
        count: usize,
    ) -> Option<usize> {
        let bytes = take(unread, count.div_ceil(2))?;
        for (pair, byte) in self.weights.as_chunks_mut().0.iter_mut().zip(input.peek(&bytes, 64)?) {
            *pair = [byte >> 4, byte & 15];
        }
        Some(count)
    }

    /// Two states take turns, until one runs out of bits.
    fn read_coded_weights(
        &mut self,
        input: &mut Input<'_>,
        mut unread: Range<usize>,
    ) -> Option<usize> {
        let table = &mut self.weight_states;
        let width = Distribution::read(input, &mut unread)?.build(table, 13)?;
        let mut bits = Bits::new(input, unread)?;
        bits.refill()?;
        let mut current = *table.get(bits.take(width))?;
        let mut other = *table.get(bits.take(width))?;
        for count in 0..254 {
            bits.refill()?;
            *self.weights.get_mut(count)? = current.symbol;
            (current, other) = (other, *table.get(current.next(&mut bits))?);
            if bits.is_overrun() {
                *self.weights.get_mut(count + 1)? = current.symbol;
                return Some(count + 2);
            }
        }
        None
    }

    /// The weight after the `stated` ones is whatever fills the table.
    fn build(&mut self, stated: usize) -> Option<()> {
        let weights = self.weights.get_mut(..=stated)?;
        let (last, others) = weights.split_last_mut()?;
        let used: u32 = others.iter().map(|&weight| 1 << (weight % 16) >> 1).sum();
        let width = Some(used.checked_ilog2()? as u8 + 1).filter(|&width| width <= LONGEST_CODE)?;
        let left = Some((1_u32 << width) - used).filter(|left| left.is_power_of_two())?;
        *last = left.trailing_zeros() as u8 + 1;
        let mut unfilled = &mut self.codes[..];
        for weight in 1..width + 1 {
            for (symbol, _) in weights.iter().enumerate().filter(|&(_, &its)| its == weight) {
                let (codes, rest) = unfilled.split_at_mut_checked(1 << (weight - 1))?;
                codes.fill(Code { symbol: symbol as u8, len: width + 1 - weight });
                unfilled = rest;
            }
        }
        self.width = width;
        Some(())
    }

    /// Fills `literals` from one stream.
    pub fn decode(
        &self,
        input: &mut Input<'_>,
        stream: Range<usize>,
        literals: &mut [u8],
    ) -> Option<()> {
        let width = Some(self.width).filter(|&width| width > 0)?;
        let mut bits = Bits::new(input, stream)?;
        for group in literals.chunks_mut(CODES_PER_REFILL) {
            bits.refill()?;
            for literal in group {
                let code = self.codes.get(bits.peek(width))?;
                *literal = code.symbol;
                bits.skip(code.len);
            }
        }
        bits.finish()
    }
}
