//! The second section of a compressed block: so many literals, then a match, again and again.

use core::ops::Range;

use super::bits::Bits;
use super::fse::{Distribution, State};
use super::input::Input;
use super::window::Window;

/// A length code's smallest value in the high bits, and in the low byte how many bits add to it.
type LengthCode = u32;

/// Each code's values start where those of the code before it end.
const fn length_codes<const N: usize>(smallest: u32, extra_bits: &[u8]) -> [LengthCode; N] {
    let mut codes = [0; N];
    let mut value = smallest;
    let mut unset = codes.as_mut_slice();
    while let [code, rest @ ..] = unset {
        // `extra_bits` is for the last codes. Those before them stand for one value each.
        let bits = match extra_bits.split_at_checked(extra_bits.len().wrapping_sub(rest.len() + 1))
        {
            Some((_, [bits, ..])) => *bits,
            _ => 0,
        };
        *code = value << 8 | bits as u32;
        value += 1 << bits;
        unset = rest;
    }
    codes
}

static LITERAL_LENGTHS: [LengthCode; 36] =
    length_codes(0, &[1, 1, 1, 1, 2, 2, 3, 3, 4, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16]);
static MATCH_LENGTHS: [LengthCode; 53] =
    length_codes(3, &[1, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16]);

/// What the format fixes for one of a sequence's three numbers.
struct Alphabet {
    symbols: usize,
    predefined: &'static [i8],
    predefined_log: u8,
}

static LITERAL_LENGTH: Alphabet = Alphabet {
    symbols: 36,
    predefined: &[
        4, 3, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 1, 1, 1, 2, 2, 2, 2, 2, 2, 2, 2, 2, 3, 2, 1, 1, 1,
        1, 1, -1, -1, -1, -1,
    ],
    predefined_log: 6,
};
static OFFSET: Alphabet = Alphabet {
    symbols: 32,
    predefined: &[
        1, 1, 1, 1, 1, 1, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, -1, -1, -1, -1, -1,
    ],
    predefined_log: 5,
};
static MATCH_LENGTH: Alphabet = Alphabet {
    symbols: 53,
    predefined: &[
        1, 4, 3, 2, 2, 2, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
        1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, -1, -1, -1, -1, -1, -1, -1,
    ],
    predefined_log: 6,
};

impl Alphabet {
    /// Makes the table that a block's `mode` asks for. `width` is that of the table in use.
    fn update(
        &self,
        mode: usize,
        input: &mut Input<'_>,
        block: &mut Range<usize>,
        (table, width): (&mut [State], &mut Option<u8>),
    ) -> Option<u8> {
        let mut distribution = match mode & 3 {
            0 => Distribution::predefined(self.predefined, self.predefined_log),
            1 => Distribution::of_one(input.number(block, 1)?)?,
            2 => Distribution::read(input, block)?,
            _ => return *width,
        };
        *width = distribution.build(table, self.symbols);
        *width
    }
}

/// What the sequences of one block hand on to those of the next.
pub(super) struct Sequences {
    literal_lengths: [State; 512],
    offsets: [State; 256],
    match_lengths: [State; 512],
    /// The width of a state in each of those, once a block has set it.
    widths: [Option<u8>; 3],
    /// The latest three distances, which have short codes.
    recent: [usize; 3],
}

impl Sequences {
    pub const fn new() -> Self {
        Self {
            literal_lengths: [State::ZERO; _],
            offsets: [State::ZERO; _],
            match_lengths: [State::ZERO; _],
            widths: [None; _],
            recent: [0; _],
        }
    }

    pub fn start_frame(&mut self) {
        self.widths = [None; _];
        self.recent = [1, 4, 8];
    }

    /// Carries out the sequences in the rest of `block`.
    pub fn decode(
        &mut self,
        input: &mut Input<'_>,
        mut block: Range<usize>,
        window: &mut Window<'_>,
    ) -> Option<()> {
        let block = &mut block;
        let count = match input.number(block, 1)? {
            count @ ..128 => count,
            255 => input.number(block, 2)? + 0x7f00,
            high => (high - 128) << 8 | input.number(block, 1)?,
        };
        if count == 0 {
            return (block.start == block.end).then_some(());
        }
        let modes = input.number(block, 1).filter(|modes| modes & 3 == 0)?;
        let [first, second, third] = &mut self.widths;
        let widths = [
            LITERAL_LENGTH.update(modes >> 6, input, block, (&mut self.literal_lengths, first))?,
            OFFSET.update(modes >> 4, input, block, (&mut self.offsets, second))?,
            MATCH_LENGTH.update(modes >> 2, input, block, (&mut self.match_lengths, third))?,
        ];
        let bits = Bits::new(input, block.clone())?;
        window.locally(|window| self.execute(bits, widths, count, window))
    }

    #[inline(always)]
    fn execute(
        &mut self,
        mut bits: Bits<'_, '_>,
        widths: [u8; 3],
        mut count: usize,
        window: &mut Window<'_>,
    ) -> Option<()> {
        let mut recent = self.recent;
        bits.refill()?;
        let [first, second, third] = widths;
        let mut states = [bits.take(first), bits.take(second), bits.take(third)];
        loop {
            let literal_length = row(&self.literal_lengths, states[0])?;
            let offset = row(&self.offsets, states[1])?;
            let match_length = row(&self.match_lengths, states[2])?;
            bits.refill()?;
            let offset_value = (1 << (offset.symbol % 32)) + bits.take(offset.symbol);
            let match_len = read_length(&MATCH_LENGTHS, match_length, &mut bits)?;
            bits.refill()?;
            let literal_len = read_length(&LITERAL_LENGTHS, literal_length, &mut bits)?;
            recent = promote(recent, offset_value, literal_len);
            window.copy_literals(literal_len)?;
            window.copy_match(recent[0], match_len)?;
            count -= 1;
            if count == 0 {
                self.recent = recent;
                return bits.finish();
            }
            states[0] = literal_length.next(&mut bits);
            states[2] = match_length.next(&mut bits);
            states[1] = offset.next(&mut bits);
        }
    }
}

/// A table leads only to its own states. The remainder spares a bounds check.
#[inline(always)]
fn row<const N: usize>(table: &[State; N], state: usize) -> Option<State> {
    table.get(state % N).copied()
}

#[inline(always)]
fn read_length(codes: &[LengthCode], state: State, bits: &mut Bits<'_, '_>) -> Option<usize> {
    let code = *codes.get(usize::from(state.symbol))?;
    Some((code >> 8) as usize + bits.take(code as u8))
}

/// Puts the distance that `offset_value` stands for in front of the recent ones.
#[inline(always)]
fn promote(
    [first, second, third]: [usize; 3],
    offset_value: usize,
    literal_len: usize,
) -> [usize; 3] {
    if offset_value > 3 {
        return [offset_value - 3, first, second];
    }
    // Right behind a match, the same distance again would be pointless, so the codes shift by one.
    match offset_value + usize::from(literal_len == 0) {
        1 => [first, second, third],
        2 => [second, first, third],
        3 => [third, first, second],
        _ => [first.wrapping_sub(1), first, second],
    }
}
