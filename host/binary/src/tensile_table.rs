//! What a table of a Tensile database names. It is MessagePack, and may have 100 MB.

use std::collections::BTreeSet;

use kpack_base::{Error, Result};
use rmp::Marker;

/// Real tables nest about 20 levels.
const NESTING_LIMIT: usize = 256;

/// The names in one table.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct TensileTable<'a> {
    /// Whether it has the map that a library looks for. Some helper tables do not.
    pub has_library: bool,
    /// The parts that an index leaves to be loaded later.
    pub parts: BTreeSet<&'a str>,
    /// The processors that have solutions of their own.
    pub processors: BTreeSet<&'a str>,
    /// The kernel of each solution.
    pub kernels: Vec<&'a str>,
}

/// An array or map whose items are being read.
#[derive(Default)]
struct Open<'a> {
    /// A map has two for each entry.
    items_left: u64,
    is_map: bool,
    key: &'a str,
    kind: &'a str,
    value: &'a str,
    kernel: Option<&'a str>,
}

enum Item<'a> {
    Text(&'a str),
    Array(u64),
    Map(u64),
    Other,
}

fn take<'a>(rest: &mut &'a [u8], len: u64) -> Option<&'a [u8]> {
    rest.split_off(..usize::try_from(len).ok()?)
}

fn next_item<'a>(rest: &mut &'a [u8]) -> Option<Item<'a>> {
    let marker = Marker::from_u8(*rest.split_off_first()?);
    let mut number =
        |width| Some(take(rest, width)?.iter().fold(0, |n, &byte| n << 8 | u64::from(byte)));
    let (len, is_text) = match marker {
        Marker::FixArray(count) => return Some(Item::Array(count.into())),
        Marker::Array16 => return number(2).map(Item::Array),
        Marker::Array32 => return number(4).map(Item::Array),
        Marker::FixMap(count) => return Some(Item::Map(count.into())),
        Marker::Map16 => return number(2).map(Item::Map),
        Marker::Map32 => return number(4).map(Item::Map),
        Marker::FixStr(len) => (len.into(), true),
        Marker::Str8 => (number(1)?, true),
        Marker::Str16 => (number(2)?, true),
        Marker::Str32 => (number(4)?, true),
        Marker::Bin8 => (number(1)?, false),
        Marker::Bin16 => (number(2)?, false),
        Marker::Bin32 => (number(4)?, false),
        Marker::U8 | Marker::I8 => (1, false),
        Marker::U16 | Marker::I16 => (2, false),
        Marker::U32 | Marker::I32 | Marker::F32 => (4, false),
        Marker::U64 | Marker::I64 | Marker::F64 => (8, false),
        Marker::FixPos(_) | Marker::FixNeg(_) | Marker::Null | Marker::True | Marker::False => {
            (0, false)
        }
        // Tensile writes no extension types.
        _ => return None,
    };
    let bytes = take(rest, len)?;
    Some(if is_text { Item::Text(str::from_utf8(bytes).ok()?) } else { Item::Other })
}

impl<'a> TensileTable<'a> {
    /// Reads the whole table, and so also finds one that is cut short.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let damaged = || Error::malformed("it is cut short, or is not a Tensile table");
        let (mut table, mut rest) = (Self::default(), bytes);
        let Some(Item::Map(entries)) = next_item(&mut rest) else { return Err(damaged()) };
        let mut open = vec![Open { items_left: 2 * entries, is_map: true, ..Open::default() }];
        while let Some(inner) = open.last_mut() {
            if inner.items_left == 0 {
                let closed = std::mem::take(inner);
                open.pop();
                table.add(&closed, &open);
                continue;
            }
            let is_key = inner.is_map && inner.items_left % 2 == 0;
            inner.items_left -= 1;
            let item = next_item(&mut rest).ok_or_else(damaged)?;
            let text = if let Item::Text(text) = item { text } else { "" };
            match inner.key {
                _ if is_key => inner.key = text,
                "type" => inner.kind = text,
                "value" => inner.value = text,
                "kernelName" => inner.kernel = Some(text),
                "name" => inner.kernel = inner.kernel.or(Some(text)),
                _ => {}
            }
            table.has_library |= is_key && text == "library" && open.len() == 1;
            let (items_left, is_map) = match item {
                Item::Array(count) => (count, false),
                Item::Map(entries) => (2 * entries, true),
                Item::Text(_) | Item::Other => continue,
            };
            if open.len() == NESTING_LIMIT {
                return Err(Error::malformed(format!("it nests past {NESTING_LIMIT} levels")));
            }
            open.push(Open { items_left, is_map, ..Open::default() });
        }
        Ok(table)
    }

    fn add(&mut self, closed: &Open<'a>, around: &[Open<'a>]) {
        match (closed.kind, around) {
            (_, [top, _]) if top.key == "solutions" => self.kernels.extend(closed.kernel),
            ("Placeholder", _) => drop(self.parts.insert(closed.value)),
            ("Processor", _) => drop(self.processors.insert(closed.value)),
            _ => {}
        }
    }
}
