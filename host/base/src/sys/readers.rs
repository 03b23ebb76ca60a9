//! Who may read a file.

use std::ops::{BitAnd, BitOr};

/// Who besides its owner may read a file, as the permission bits of its group and of others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Readers(pub(super) u32);

impl Readers {
    /// Everyone.
    pub const ALL: Self = Self(0o044);
    /// Only the owner.
    pub const NONE: Self = Self(0);

    /// The mode of a file that only its owner may change.
    pub fn mode(self) -> u32 {
        0o600 | self.0
    }
}

impl BitAnd for Readers {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl BitOr for Readers {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}
