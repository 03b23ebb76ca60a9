//! What addresses, mappings and errors all refer to: a PE, a kind of memory and a kind of access.

use core::fmt;

/// A processing element. The default is the first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PeId {
    /// Its rack.
    pub rack: u32,
    /// Its SIP in the rack.
    pub sip: u32,
    /// Its cube in the SIP.
    pub cube: u32,
    /// Its number in the cube.
    pub pe: u32,
}

impl PeId {
    /// A PE of the first cube.
    pub const fn in_first_cube(pe: u32) -> Self {
        Self { rack: 0, sip: 0, cube: 0, pe }
    }
}

impl fmt::Display for PeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PE {} (rack {}, SIP {}, cube {})", self.pe, self.rack, self.sip, self.cube)
    }
}

/// One of a PE's memories.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum MemoryKind {
    /// Its slice of the cube's main memory.
    Hbm,
    /// Its own scratch memory.
    Tcm,
    /// Its share of the cube's SRAM.
    Sram,
}

impl fmt::Display for MemoryKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Hbm => "HBM",
            Self::Tcm => "TCM",
            Self::Sram => "SRAM",
        })
    }
}

/// What a PE does with an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Access {
    /// A load.
    Read,
    /// A store.
    Write,
    /// An instruction fetch.
    Execute,
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Execute => "execute",
        })
    }
}
