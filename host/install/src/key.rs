//! The keys under which archives hold a binary's code.

use std::fmt;

/// A binary's name in its archives, and the index of one of its bundles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key<'a> {
    /// The binary's kernel name.
    pub name: &'a str,
    /// The bundle's position in the binary.
    pub index: u32,
}

impl<'a> Key<'a> {
    /// `None` for a key that no binary would ask for. An archive may have any text as a key.
    pub fn parse(text: &'a str) -> Option<Self> {
        let (name, index) = text.rsplit_once('#')?;
        Some(Self { name, index: index.parse().ok()? })
    }
}

impl fmt::Display for Key<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&kpack_load::loader::key_of(self.name, self.index))
    }
}
