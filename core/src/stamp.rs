//! Build stamps, which tell a binary's own code from another build's under the same key.

use core::fmt;

use xxhash_rust::xxh64::Xxh64;

use crate::Malformed;
use crate::msgpack::{List, Parsed, Reader};

/// A digest of one binary's code for one target. It displays as 16 lower-case hex digits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Stamp(u64);

impl Stamp {
    /// The stamp of these objects, in this order. Each is given by its bundle's index, its
    /// decoded size and its [`checksum`](crate::archive::checksum).
    pub fn of(objects: impl IntoIterator<Item = (u32, u64, u32)>) -> Self {
        let mut hasher = Xxh64::new(0);
        for (index, size, checksum) in objects {
            hasher.update(&index.to_le_bytes());
            hasher.update(&size.to_le_bytes());
            hasher.update(&checksum.to_le_bytes());
        }
        Self(hasher.digest())
    }

    fn read(reader: &mut Reader<'_>) -> Parsed<Self> {
        let digits = reader.str()?;
        if digits.len() != 16 {
            return Err(Malformed::NotAStamp);
        }
        digits.bytes().try_fold(Self(0), |stamp, digit| {
            let value = match digit {
                b'0'..=b'9' => digit - b'0',
                b'a'..=b'f' => digit - b'a' + 10,
                _ => return Err(Malformed::NotAStamp),
            };
            Ok(Self(stamp.0 << 4 | u64::from(value)))
        })
    }
}

impl fmt::Display for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// One binary's stamp for each target.
pub(crate) type TargetStamps<'a> = List<'a, (&'a str, Stamp)>;

/// An archive's stamps, by kernel name.
#[cfg(feature = "alloc")]
pub(crate) type BinaryStamps<'a> = List<'a, (&'a str, TargetStamps<'a>)>;

/// Reads the value of a marker's `build_stamps`.
pub(crate) fn by_target<'a>(reader: &mut Reader<'a>) -> Parsed<TargetStamps<'a>> {
    let len = reader.map()?;
    reader.items(len, |reader| Ok((reader.str()?, Stamp::read(reader)?)))
}

/// Reads the value of an archive's `build_stamps`.
#[cfg(feature = "alloc")]
pub(crate) fn by_binary<'a>(reader: &mut Reader<'a>) -> Parsed<BinaryStamps<'a>> {
    let len = reader.map()?;
    reader.items(len, |reader| Ok((reader.str()?, by_target(reader)?)))
}
