//! Finite state entropy: the tables that decode sequences and Huffman weights.

use core::ops::Range;

use super::bits::Bits;
use super::input::{Input, take};

/// Match lengths have the largest alphabet.
const MOST_SYMBOLS: usize = 53;
/// No symbol takes more than ten bits, and two for a run of zeros.
const LONGEST_DESCRIPTION: usize = 1 + MOST_SYMBOLS * 12 / 8;

/// One row of a decoding table.
#[derive(Clone, Copy)]
#[repr(align(4))]
pub(super) struct State {
    /// The next state, less the `bits` that are read.
    base: u16,
    bits: u8,
    pub symbol: u8,
}

impl State {
    pub const ZERO: Self = Self { base: 0, bits: 0, symbol: 0 };

    /// Reads the index of the state that follows.
    #[inline(always)]
    pub fn next(self, bits: &mut Bits<'_, '_>) -> usize {
        usize::from(self.base) + bits.take(self.bits)
    }
}

/// How many of a table's states each symbol has. -1 is one state, for a very rare symbol.
pub(super) struct Distribution {
    counts: [i16; MOST_SYMBOLS],
    /// The table has `1 << log` states.
    log: u8,
}

impl Distribution {
    pub fn predefined(counts: &[i8], log: u8) -> Self {
        let mut distribution = Self { counts: [0; _], log };
        for (to, &count) in distribution.counts.iter_mut().zip(counts) {
            *to = count.into();
        }
        distribution
    }

    pub fn of_one(symbol: usize) -> Option<Self> {
        let mut distribution = Self { counts: [0; _], log: 0 };
        *distribution.counts.get_mut(symbol)? = 1;
        Some(distribution)
    }

    /// Takes a description from the start of `unread`.
    pub fn read(input: &mut Input<'_>, unread: &mut Range<usize>) -> Option<Self> {
        let bytes = input.peek(unread, LONGEST_DESCRIPTION)?;
        let bits_at = |position: usize| {
            let next = bytes.iter().skip(position / 8).take(3);
            next.rfold(0, |word, &byte| word << 8 | i32::from(byte)) >> (position % 8)
        };
        let mut distribution = Self { counts: [0; _], log: 5 + (bits_at(0) & 15) as u8 };
        let mut position = 4;
        let mut symbol = 0;
        let mut states_left = Some(1_i32 << distribution.log).filter(|&states| states <= 512)?;
        while states_left > 0 {
            // Values go from 0 to `states_left + 1`, and the lowest of them take a bit less.
            let width = 32 - (states_left + 1).leading_zeros() as usize;
            let half = 1 << (width - 1);
            let short_values = 2 * half - (states_left + 2);
            let bits = bits_at(position);
            let mut value = bits & (half - 1);
            position += width - 1;
            if value >= short_values {
                value += if bits & half != 0 { half - short_values } else { 0 };
                position += 1;
            }
            *distribution.counts.get_mut(symbol)? = value as i16 - 1;
            states_left -= (value - 1).abs();
            symbol += 1;
            // After a count of zero, each two bits add up to three more such symbols.
            let mut zeros_follow = value == 1;
            while zeros_follow {
                let zeros = bits_at(position) & 3;
                position += 2;
                symbol += zeros as usize;
                zeros_follow = zeros == 3;
            }
        }
        take(unread, position.div_ceil(8))?;
        Some(distribution)
    }

    /// Fills the start of `table`, and returns the width of a state. The alphabet has `symbols`.
    pub fn build(&mut self, table: &mut [State], symbols: usize) -> Option<u8> {
        let size = 1_usize << self.log;
        let table = table.get_mut(..size)?;
        let (counts, unused) = self.counts.split_at_mut_checked(symbols)?;
        if unused.iter().any(|&count| count != 0) {
            return None;
        }
        // Very rare symbols take the last states, and the others are spread over the rest.
        let mut spread = size;
        for (symbol, _) in counts.iter().enumerate().filter(|&(_, &count)| count < 0) {
            spread = spread.checked_sub(1)?;
            table.get_mut(spread)?.symbol = symbol as u8;
        }
        let step = size / 2 + size / 8 + 3;
        let mut at = 0;
        for (symbol, count) in counts.iter_mut().enumerate() {
            for _ in 0..*count {
                table.get_mut(at)?.symbol = symbol as u8;
                at = (at + step) & (size - 1);
                while at >= spread {
                    at = (at + step) & (size - 1);
                }
            }
            *count = count.abs();
        }
        // A symbol's states are numbered from its count upwards.
        for state in table {
            let number = counts.get_mut(usize::from(state.symbol))?;
            state.bits = self.log.checked_sub(number.checked_ilog2()? as u8)?;
            state.base = (*number << state.bits) as u16 - size as u16;
            *number += 1;
        }
        Some(self.log)
    }
}
