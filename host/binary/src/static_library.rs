//! Static libraries: `ar` archives of object files.

use std::mem::offset_of;
use std::ops::Range;

use kpack_base::input::Input;
use kpack_base::{Error, Refusal, Result};
use object::ReadRef;
use object::archive::{Header, MAGIC, TERMINATOR};

use crate::rewrite::{Edits, Piece, Rewrite};

const HEADER_SIZE: u64 = size_of::<Header>() as u64;
/// Far more than any linker is given.
const MEMBER_LIMIT: usize = 1 << 20;
const INDEX_LIMIT: u64 = 1 << 30;

/// One file in a static library.
#[derive(Debug)]
pub(crate) struct Member {
    /// The name field of its header, without the padding.
    name: Vec<u8>,
    /// Its bytes, which follow the header.
    pub range: Range<u64>,
}

impl Member {
    fn header(&self) -> u64 {
        self.range.start - HEADER_SIZE
    }
}

/// `object`'s reader hides the index and the name table, which a rewrite must move too.
pub(crate) fn members(input: &Input) -> Result<Vec<Member>> {
    let mut members = Vec::new();
    let mut position = MAGIC.len() as u64;
    while position < input.len() {
        let damaged =
            || Error::malformed(format!("its member at {position:#x} is damaged or cut short"));
        let start = position + HEADER_SIZE;
        let bytes = input.read(position..start.min(input.len()))?;
        let header: &Header = bytes.read_at(0).map_err(|()| damaged())?;
        let size = str::from_utf8(&header.size).unwrap_or_default().trim_end();
        let end = start + size.parse::<u64>().map_err(|_| damaged())?;
        if end > input.len() || header.terminator != TERMINATOR {
            return Err(damaged());
        }
        if members.len() == MEMBER_LIMIT {
            return Err(Refusal::PastLimit
                .because(format!("it is past the limit of {MEMBER_LIMIT} members")));
        }
        members.push(Member { name: header.name.trim_ascii_end().to_vec(), range: start..end });
        position = end.next_multiple_of(2);
    }
    Ok(members)
}

/// Gives members new contents, and keeps the index of symbols true. `changes` has each member's
/// position, ascending, and its pieces.
pub(crate) fn plan_rewrite(
    input: &Input,
    members: &[Member],
    changes: Vec<(usize, Vec<Piece>)>,
) -> Result<Rewrite> {
    let mut edits = Edits::default();
    let mut changes = changes.into_iter().peekable();
    let mut new_headers = Vec::new();
    let mut position = MAGIC.len() as u64;
    for (number, member) in members.iter().enumerate() {
        new_headers.push(position);
        let mut size = member.range.end - member.range.start;
        if let Some((_, mut pieces)) = changes.next_if(|&(changed, _)| changed == number) {
            size = pieces.iter().map(Piece::len).sum();
            pieces.push(Piece::Bytes(vec![b'\n'; size as usize % 2]));
            let size_field = member.header() + offset_of!(Header, size) as u64;
            edits.overwrite(size_field, format!("{size:<10}").as_bytes());
            edits.replace(
                member.range.start..member.range.end.next_multiple_of(2).min(input.len()),
                pieces,
            );
        }
        position += HEADER_SIZE + size.next_multiple_of(2);
    }
    for (number, member) in members.iter().enumerate() {
        let width = match &member.name[..] {
            b"/" if number == 0 => 4,
            b"/SYM64/" if number == 0 => 8,
            name if name == b"/" || name.starts_with(b"__.SYMDEF") || name.starts_with(b"#1/") => {
                return Err(
                    Refusal::Unrewritable.because("it is not in GNU's format for static libraries")
                );
            }
            _ => continue,
        };
        let moved = |old| {
            members.binary_search_by_key(&old, Member::header).ok().map(|found| new_headers[found])
        };
        edits.overwrite(member.range.start, &moved_index(input, member, width, moved)?);
    }
    edits.into_rewrite(input)
}

/// The index starts with a count, and that many offsets of headers. Each number is big-endian.
fn moved_index(
    input: &Input,
    index: &Member,
    width: usize,
    moved: impl Fn(u64) -> Option<u64>,
) -> Result<Vec<u8>> {
    let damaged = || Refusal::Unrewritable.because("its index of symbols is damaged; run ranlib");
    let mut bytes =
        input.read(index.range.start..index.range.end.min(index.range.start + INDEX_LIMIT))?;
    let number = |field: &[u8]| field.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte));
    let mut fields = bytes.chunks_exact_mut(width);
    let count = fields.next().map(|field| number(field)).ok_or_else(damaged)?;
    for _ in 0..count {
        let field = fields.next().ok_or_else(damaged)?;
        let offset = moved(number(field))
            .filter(|offset| width == 8 || offset >> 32 == 0)
            .ok_or_else(damaged)?;
        field.copy_from_slice(&offset.to_be_bytes()[8 - width..]);
    }
    Ok(bytes)
}
