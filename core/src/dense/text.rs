//! `.text` as streams: opcodes, immediates, and the registers of each class of instruction.
//!
//! Any bytes come back exactly. A wrong guess at an instruction's length costs only size.

use alloc::vec::Vec;

use super::streams::{number_at, take};

const OPCODES: usize = 0;
const IMMEDIATES: usize = 1;
/// Those two, and eight of registers.
pub(super) const STREAMS: usize = 10;

/// The instruction sets whose encodings differ. The numbers are stored.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Generation {
    /// And those before it.
    Gfx9 = 1,
    Gfx10 = 2,
    Gfx11 = 3,
    /// And those after it.
    Gfx12 = 4,
}

impl Generation {
    pub fn from_number(number: u8) -> Option<Self> {
        [Self::Gfx9, Self::Gfx10, Self::Gfx11, Self::Gfx12]
            .into_iter()
            .find(|&known| known as u8 == number)
    }
}

/// Appends some fields of `bits`, each given by its lowest bit and its width, high bits first.
macro_rules! put_fields {
    ($stream:expr, $bits:expr, []) => {};
    ($stream:expr, $bits:expr, [$($low:literal $width:literal),+]) => {{
        let mut packed = 0_u64;
        $(packed = packed << $width | $bits >> $low & ((1 << $width) - 1);)+
        $stream.extend_from_slice(packed.to_be_bytes().split_at(8 - (0 $(+ $width)+) / 8).1);
    }};
}

/// Takes such fields, and gives them in their places.
macro_rules! take_fields {
    ($stream:expr, []) => { 0 };
    ($stream:expr, [$($low:literal $width:literal),+]) => {{
        let mut padded = [0; 8];
        *padded.first_chunk_mut()? = take::<{ (0 $(+ $width)+) / 8 }>($stream)?;
        let mut packed = u64::from_be_bytes(padded);
        let mut bits = 0_u64;
        $(
            packed = packed.rotate_left($width);
            bits |= (packed & ((1 << $width) - 1)) << $low;
        )+
        bits
    }};
}

/// Each class has its length, the stream of its registers, and then the fields that go to the
/// opcodes, to the immediates and to that stream.
macro_rules! classes {
    ($($class:ident: $len:literal, $stream:literal, $opcode:tt, $immediate:tt, $registers:tt;)*) => {
        #[derive(Clone, Copy, PartialEq)]
        enum Class {
            $($class),*
        }

        impl Class {
            /// Moves one instruction from the front of `text` to the streams, and returns the rest.
            #[inline(always)]
            fn put<'t>(self, generation: Generation, streams: &mut [Vec<u8>; STREAMS], text: &'t [u8]) -> Option<&'t [u8]> {
                match self {
                    $(Self::$class => {
                        let bits = number_at::<$len>(text, 0)?;
                        let mut rest = text.get($len..)?;
                        let has_extra_word = Self::$class.has_extra_word(generation, bits);
                        let extra = if has_extra_word { Some(take::<4>(&mut rest)?) } else { None };
                        put_fields!(streams[OPCODES], bits, $opcode);
                        put_fields!(streams[IMMEDIATES], bits, $immediate);
                        put_fields!(streams[$stream], bits, $registers);
                        if let Some(word) = extra {
                            streams[IMMEDIATES].extend_from_slice(&word);
                        }
                        Some(rest)
                    })*
                }
            }

            /// Moves one instruction from the streams to the front of `text`, and returns the rest.
            #[inline(always)]
            fn restore<'t>(self, generation: Generation, streams: &mut [&[u8]; STREAMS], text: &'t mut [u8]) -> Option<&'t mut [u8]> {
                match self {
                    $(Self::$class => {
                        let bits = take_fields!(&mut streams[OPCODES], $opcode)
                            | take_fields!(&mut streams[IMMEDIATES], $immediate)
                            | take_fields!(&mut streams[$stream], $registers);
                        let (instruction, mut rest) = text.split_first_chunk_mut::<$len>()?;
                        *instruction = *bits.to_le_bytes().first_chunk()?;
                        if Self::$class.has_extra_word(generation, bits) {
                            let word;
                            (word, rest) = rest.split_first_chunk_mut::<4>()?;
                            *word = take(&mut streams[IMMEDIATES])?;
                        }
                        Some(rest)
                    })*
                }
            }
        }
    };
}

classes! {
    Vop2: 4, 2, [25 7, 8 1], [], [17 8, 9 8, 0 8];
    Vopc: 4, 3, [25 7, 8 1, 17 8], [], [9 8, 0 8];
    Vop1: 4, 3, [25 7, 8 1, 9 8], [], [17 8, 0 8];
    Sop2: 4, 4, [24 8], [], [0 24];
    Sopk: 4, 4, [24 8], [0 16], [16 8];
    Sop1: 4, 4, [24 8, 8 8], [], [16 8, 0 8];
    Sopc: 4, 4, [16 16], [], [0 16];
    Sopp: 4, 5, [16 16], [], [0 16];
    Branch: 4, 5, [16 16], [0 16], [];
    Vop3: 8, 6, [8 24, 59 5, 58 1, 49 1, 40 1], [], [0 8, 32 8, 41 8, 50 8];
    Vopd: 8, 7, [25 7, 8 1, 17 8], [], [56 8, 0 8, 9 8, 49 7, 40 1, 32 8, 41 8];
    Memory: 8, 8, [16 16], [0 16], [32 32];
    WideMemory: 8, 8, [8 24], [], [0 8, 32 32];
    Smem: 8, 9, [16 16], [32 32], [0 16];
}

impl Class {
    /// `first` and `second` are an instruction's two highest bytes, and equally its first two in the
    /// stream of opcodes: they agree in each bit that matters here.
    ///
    /// Each branch calls `then` itself. A table or a second jump on the class is a fifth slower.
    #[inline(always)]
    fn with<R>(generation: Generation, first: u8, second: u8, then: impl FnOnce(Self) -> R) -> R {
        let is_gfx9 = generation == Generation::Gfx9;
        let within = |low: u8, high: u8| (low..=high).contains(&first);
        let is_vop3 =
            || if is_gfx9 { within(0xd0, 0xd3) } else { within(0xcc, 0xcf) || within(0xd4, 0xd7) };
        let is_wide =
            || within(0xc4, 0xc7) || within(0xd0, 0xd3) || within(0xe4, 0xe7) || within(0xec, 0xef);
        let is_smem = || if is_gfx9 { within(0xc0, 0xc3) } else { within(0xf4, 0xf7) };
        if first < 0x80 {
            match first {
                ..0x7c => then(Self::Vop2),
                0x7c..0x7e => then(Self::Vopc),
                _ => then(Self::Vop1),
            }
        } else if first == 0xbf {
            match (second, generation >= Generation::Gfx11) {
                (..0x80, _) => then(Self::Sopc),
                (0x82 | 0x84..=0x89, false) | (0xa0..=0xa6, true) => then(Self::Branch),
                _ => then(Self::Sopp),
            }
        } else if first < 0xbf {
            match first {
                ..0xb0 => then(Self::Sop2),
                0xb0..0xbe => then(Self::Sopk),
                _ => then(Self::Sop1),
            }
        } else if is_vop3() {
            then(Self::Vop3)
        } else if generation == Generation::Gfx12 && is_wide() {
            then(Self::WideMemory)
        } else if within(0xd8, 0xf3) {
            then(Self::Memory)
        } else if generation >= Generation::Gfx11 && within(0xc8, 0xcb) {
            then(Self::Vopd)
        } else if is_smem() {
            then(Self::Smem)
        } else {
            then(Self::Sop2)
        }
    }

    /// Whether a literal, or a word of SDWA or DPP controls or of addressing, follows.
    #[inline(always)]
    fn has_extra_word(self, generation: Generation, bits: u64) -> bool {
        const LITERAL: u64 = 255;
        let is_gfx9 = generation == Generation::Gfx9;
        let source = |low: u32| bits >> low & 0x1ff;
        let is_extended = |source| {
            matches!(source, LITERAL | 0xf9 | 0xfa) || (!is_gfx9 && matches!(source, 0xe9 | 0xea))
        };
        match self {
            // A multiply-add with a constant always has one.
            Self::Vop2 if is_gfx9 => {
                is_extended(source(0)) || matches!(bits >> 25, 0x17 | 0x18 | 0x24 | 0x25)
            }
            Self::Vop2 => is_extended(source(0)) || matches!(bits >> 25, 0x2c | 0x2d | 0x37 | 0x38),
            Self::Vopc | Self::Vop1 => is_extended(source(0)),
            Self::Sop2 | Self::Sopc => bits & 255 == LITERAL || bits >> 8 & 255 == LITERAL,
            Self::Sop1 => bits & 255 == LITERAL,
            Self::Vop3 => {
                !is_gfx9
                    && (is_extended(source(32)) || source(41) == LITERAL || source(50) == LITERAL)
            }
            Self::Vopd => {
                source(0) == LITERAL
                    || source(32) == LITERAL
                    || matches!(bits >> 22 & 15, 1 | 2)
                    || matches!(bits >> 17 & 31, 1 | 2)
            }
            Self::WideMemory => true,
            Self::Sopk | Self::Sopp | Self::Branch | Self::Memory | Self::Smem => false,
        }
    }
}

/// Returns the streams, and how much of `text` they hold: all but an incomplete last instruction.
pub(super) fn split(generation: Generation, text: &[u8]) -> ([Vec<u8>; STREAMS], usize) {
    let mut streams = [const { Vec::new() }; STREAMS];
    let mut rest = text;
    while let [_, _, second, first, ..] = *rest
        && let Some(later) = Class::with(
            generation,
            first,
            second,
            #[inline(always)]
            |class| class.put(generation, &mut streams, rest),
        )
    {
        rest = later;
    }
    (streams, text.len() - rest.len())
}

pub(super) fn join(
    generation: Generation,
    streams: [&[u8]; STREAMS],
    text: &mut [u8],
) -> Option<()> {
    // A copy of the loop for each generation has fewer tests to make.
    match generation {
        Generation::Gfx9 => join_as(Generation::Gfx9, streams, text),
        Generation::Gfx10 => join_as(Generation::Gfx10, streams, text),
        Generation::Gfx11 => join_as(Generation::Gfx11, streams, text),
        Generation::Gfx12 => join_as(Generation::Gfx12, streams, text),
    }
}

#[inline(always)]
fn join_as(
    generation: Generation,
    mut streams: [&[u8]; STREAMS],
    mut text: &mut [u8],
) -> Option<()> {
    while let [first, ref later @ ..] = *streams[OPCODES] {
        text = Class::with(
            generation,
            first,
            later.first().copied().unwrap_or(0),
            #[inline(always)]
            |class| class.restore(generation, &mut streams, text),
        )?;
    }
    (text.is_empty() && streams.iter().all(|stream| stream.is_empty())).then_some(())
}
