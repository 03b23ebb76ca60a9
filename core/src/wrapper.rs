//! Wrappers: the records that a binary hands to HIP, one for each translation unit.

/// The bytes of one wrapper.
pub const SIZE: usize = 24;
/// Where in a wrapper its pointer is.
pub const POINTER_OFFSET: usize = 8;

const FAT_MAGIC: u32 = 0x4849_5046;
const PACKED_MAGIC: u32 = 0x4B50_4948;
const VERSION: u32 = 1;

/// One wrapper. In a file, a relocation may override its pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wrapper {
    /// A fat binary's.
    Fat {
        /// The bundle's address.
        pointer: u64,
    },
    /// A split binary's.
    Packed {
        /// The marker's address.
        marker: u64,
        /// The bundle's ordinal. HIP passes on only 32 bits of the field.
        index: u32,
    },
}

/// Why a record is not a wrapper.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unknown {
    /// Its first word is neither magic.
    #[error("unknown magic {0:#010x}")]
    Magic(u32),
    /// Its second word is not 1.
    #[error("unknown version {0}")]
    Version(u32),
}

impl Wrapper {
    /// Parses one record.
    pub fn parse(record: &[u8; SIZE]) -> Result<Self, Unknown> {
        let word = |index: usize| {
            record.as_chunks().0.get(index).map_or(0, |&word| u64::from_le_bytes(word))
        };
        match (word(0) as u32, (word(0) >> 32) as u32) {
            (FAT_MAGIC, VERSION) => Ok(Self::Fat { pointer: word(1) }),
            (PACKED_MAGIC, VERSION) => Ok(Self::Packed { marker: word(1), index: word(2) as u32 }),
            (FAT_MAGIC | PACKED_MAGIC, version) => Err(Unknown::Version(version)),
            (magic, _) => Err(Unknown::Magic(magic)),
        }
    }

    /// The record as three words, each of which is stored little-endian.
    pub fn words(self) -> [u64; 3] {
        let head = |magic: u32| u64::from(magic) | u64::from(VERSION) << 32;
        match self {
            Self::Fat { pointer } => [head(FAT_MAGIC), pointer, 0],
            Self::Packed { marker, index } => [head(PACKED_MAGIC), marker, index.into()],
        }
    }
}
