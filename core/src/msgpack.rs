//! A MessagePack reader that borrows its input and never recurses.
//!
//! It is our own because it must work with no allocator, and measure a marker of unknown length.

use nom::bytes::streaming::take;
use nom::number::streaming::be_u8;
use nom::{IResult, Needed, Parser};

use crate::limits::NESTING;

/// What is wrong with a MessagePack document.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Malformed {
    /// A value goes on past the end.
    #[error("it ends in the middle of a value")]
    Truncated,
    /// The byte 0xc1, which MessagePack never uses.
    #[error("it is not MessagePack")]
    Reserved,
    /// More than [`limits::NESTING`](crate::limits::NESTING) levels.
    #[error("it is past the limit of 32 levels of nesting")]
    TooDeep,
    /// Something else stands where a map belongs.
    #[error("expected a map")]
    NotAMap,
    /// Something else stands where an array belongs.
    #[error("expected an array")]
    NotAnArray,
    /// Something else stands where text belongs.
    #[error("expected a UTF-8 string")]
    NotAString,
    /// Something else stands where a count, size or offset belongs.
    #[error("expected an unsigned integer")]
    NotAnInteger,
    /// Something else stands where a flag belongs.
    #[error("expected true or false")]
    NotABoolean,
    /// A required key is absent or empty.
    #[error("\"{0}\" is missing")]
    Missing(&'static str),
    /// Bytes follow the document.
    #[error("bytes follow its end")]
    TrailingBytes,
    /// Other text stands where a build stamp belongs.
    #[error("expected a build stamp of 16 lower-case hex digits")]
    NotAStamp,
}

pub(crate) type Parsed<T> = Result<T, Malformed>;

/// A scalar, or the head of a container.
#[derive(Clone, Copy)]
pub(crate) enum Token<'a> {
    Nil,
    Bool(bool),
    Uint(u64),
    Str(&'a [u8]),
    Array(usize),
    Map(usize),
    /// A negative integer, float, binary or extension: only ever skipped.
    Other,
}

impl Token<'_> {
    /// How many values belong to this one.
    fn children(self) -> usize {
        match self {
            Self::Array(len) => len,
            Self::Map(len) => len.saturating_mul(2),
            _ => 0,
        }
    }
}

fn big_endian(input: &[u8], width: usize) -> IResult<&[u8], u64, ()> {
    take(width)
        .map(|bytes: &[u8]| bytes.iter().fold(0, |value, &byte| value << 8 | u64::from(byte)))
        .parse(input)
}

#[inline]
fn token(input: &[u8]) -> IResult<&[u8], Token<'_>, ()> {
    let (input, tag) = be_u8(input)?;
    // Each family of tags is followed by a number whose width doubles from tag to tag.
    let (input, number) = match tag {
        0x00..=0x7f => return Ok((input, Token::Uint(tag.into()))),
        0x80..=0x9f => (input, u64::from(tag & 0x0f)),
        0xa0..=0xbf => (input, u64::from(tag & 0x1f)),
        0xc0 => return Ok((input, Token::Nil)),
        0xc1 => return Err(nom::Err::Failure(())),
        0xc4..=0xc6 => big_endian(input, 1 << (tag - 0xc4))?,
        0xc7..=0xc9 => big_endian(input, 1 << (tag - 0xc7))?,
        0xca..=0xd3 => big_endian(input, 1 << (tag & 3))?,
        0xd4..=0xd8 => (input, 1 << (tag - 0xd4)),
        0xd9..=0xdb => big_endian(input, 1 << (tag - 0xd9))?,
        0xdc..=0xdf => big_endian(input, 2 << (tag & 1))?,
        0xc2 | 0xc3 => return Ok((input, Token::Bool(tag == 0xc3))),
        0xe0..=0xff => return Ok((input, Token::Other)),
    };
    let len = usize::try_from(number).unwrap_or(usize::MAX);
    match tag {
        0x80..=0x8f | 0xde | 0xdf => Ok((input, Token::Map(len))),
        0x90..=0x9f | 0xdc | 0xdd => Ok((input, Token::Array(len))),
        0xa0..=0xbf | 0xd9..=0xdb => take(len).map(Token::Str).parse(input),
        0xcc..=0xcf => Ok((input, Token::Uint(number))),
        // Some writers use a signed type for a value that is not negative.
        0xd0..=0xd3 if number >> ((8 << (tag & 3)) - 1) == 0 => Ok((input, Token::Uint(number))),
        0xca | 0xcb | 0xd0..=0xd3 => Ok((input, Token::Other)),
        0xc4..=0xc6 => take(len).map(|_| Token::Other).parse(input),
        // An extension's type byte comes before its data.
        _ => take(len.saturating_add(1)).map(|_| Token::Other).parse(input),
    }
}

/// The length of the one value at the start of `view`, or `None` if it is past `limit`.
///
/// `view(n)` gives the first `n` bytes, and is asked only for bytes that the value must have.
pub(crate) fn measure<'a>(view: impl Fn(usize) -> &'a [u8], limit: usize) -> Parsed<Option<usize>> {
    let (mut parsed, mut known, mut pending) = (0, 1, 1_usize);
    while pending > 0 {
        if known > limit {
            return Ok(None);
        }
        match token(view(known).get(parsed..known).ok_or(Malformed::Truncated)?) {
            Ok((rest, token)) => {
                parsed = known - rest.len();
                pending = (pending - 1).saturating_add(token.children());
                if pending > limit - parsed {
                    return Ok(None);
                }
                known = parsed + 1;
            }
            Err(nom::Err::Incomplete(Needed::Size(more))) => {
                known = known.saturating_add(more.get());
            }
            Err(_) => return Err(Malformed::Reserved),
        }
    }
    Ok(Some(parsed))
}

/// A position in a document. Copy it to come back later.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Reader<'a> {
    rest: &'a [u8],
}

impl<'a> Reader<'a> {
    pub fn new(document: &'a [u8]) -> Self {
        Self { rest: document }
    }

    pub fn remaining(&self) -> usize {
        self.rest.len()
    }

    pub fn token(&mut self) -> Parsed<Token<'a>> {
        match token(self.rest) {
            // Every value takes a byte, so no count larger than the input gets past here.
            Ok((rest, token)) if token.children() <= rest.len() => {
                self.rest = rest;
                Ok(token)
            }
            Err(nom::Err::Failure(())) => Err(Malformed::Reserved),
            _ => Err(Malformed::Truncated),
        }
    }

    pub fn uint(&mut self) -> Parsed<u64> {
        let Token::Uint(value) = self.token()? else { return Err(Malformed::NotAnInteger) };
        Ok(value)
    }

    pub fn bool(&mut self) -> Parsed<bool> {
        let Token::Bool(value) = self.token()? else { return Err(Malformed::NotABoolean) };
        Ok(value)
    }

    pub fn str(&mut self) -> Parsed<&'a str> {
        let Token::Str(bytes) = self.token()? else { return Err(Malformed::NotAString) };
        core::str::from_utf8(bytes).map_err(|_| Malformed::NotAString)
    }

    pub fn array(&mut self) -> Parsed<usize> {
        let Token::Array(len) = self.token()? else { return Err(Malformed::NotAnArray) };
        Ok(len)
    }

    // A copy in each caller would cost firmware 150 bytes.
    #[inline(never)]
    pub fn map(&mut self) -> Parsed<usize> {
        let Token::Map(len) = self.token()? else { return Err(Malformed::NotAMap) };
        Ok(len)
    }

    /// Reads any value, inside `depth` containers, and gives it if it is text.
    pub fn text_or_skip(&mut self, depth: usize) -> Parsed<Option<&'a str>> {
        let start = *self;
        if let Token::Str(bytes) = self.token()? {
            return Ok(core::str::from_utf8(bytes).ok());
        }
        *self = start;
        self.skip(depth).map(|_| None)
    }

    /// Steps over one value, inside `depth` containers, and gives its encoding.
    pub fn skip(&mut self, depth: usize) -> Parsed<&'a [u8]> {
        let start = self.rest;
        let mut outer = heapless::Vec::<usize, NESTING>::new();
        let mut left = 1;
        loop {
            if left == 0 {
                let Some(resumed) = outer.pop() else { break };
                left = resumed;
                continue;
            }
            left -= 1;
            let token = self.token()?;
            if matches!(token, Token::Array(_) | Token::Map(_)) {
                if depth + outer.len() >= NESTING || outer.push(left).is_err() {
                    return Err(Malformed::TooDeep);
                }
                left = token.children();
            }
        }
        Ok(start.get(..start.len() - self.rest.len()).unwrap_or_default())
    }

    /// Reads a map that is the `depth`th container from the top. `field` reads the value of a key
    /// that it knows and returns true; the values of other keys are skipped.
    pub fn fields<E: From<Malformed>>(
        &mut self,
        depth: usize,
        mut field: impl FnMut(&'a str, &mut Self) -> Result<bool, E>,
    ) -> Result<(), E> {
        for _ in 0..self.map()? {
            // A key that is not text is just an unknown key.
            let key = self.text_or_skip(depth)?.unwrap_or_default();
            if !field(key, self)? {
                self.skip(depth)?;
            }
        }
        Ok(())
    }

    /// Checks an array of `item`s now, so that it can be walked later without errors.
    pub fn list<T>(&mut self, item: fn(&mut Self) -> Parsed<T>) -> Parsed<List<'a, T>> {
        let len = self.array()?;
        self.items(len, item)
    }

    /// The same for the next `len` items.
    pub fn items<T>(
        &mut self,
        len: usize,
        item: fn(&mut Self) -> Parsed<T>,
    ) -> Parsed<List<'a, T>> {
        let list = List { reader: *self, len, item };
        for _ in 0..len {
            item(self)?;
        }
        Ok(list)
    }
}

/// Items that have been checked, parsed again on demand.
#[derive(Debug)]
pub(crate) struct List<'a, T> {
    reader: Reader<'a>,
    len: usize,
    item: fn(&mut Reader<'a>) -> Parsed<T>,
}

impl<T> Clone for List<'_, T> {
    fn clone(&self) -> Self {
        Self { ..*self }
    }
}

impl<T> Default for List<'_, T> {
    fn default() -> Self {
        Self { reader: Reader::default(), len: 0, item: |_| Err(Malformed::Truncated) }
    }
}

impl<T> Iterator for List<'_, T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.len = self.len.checked_sub(1)?;
        (self.item)(&mut self.reader).ok()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.len, Some(self.len))
    }
}

impl<T> ExactSizeIterator for List<'_, T> {}

/// Unwraps the value of a key that must be there.
pub(crate) fn required<T>(value: Option<T>, key: &'static str) -> Parsed<T> {
    value.ok_or(Malformed::Missing(key))
}
