//! What takes the place of a binary's bundles, or of its marker.

use crate::bundle::NewBundle;
use crate::rewrite::Piece;
use crate::wrapper;

/// HIP reads this much of a bundle to find its entry table, however short the bundle is.
pub(crate) const TABLE_READ: u64 = 4096;

/// The new contents of the section that the wrappers point into.
#[derive(Debug)]
pub(crate) struct Contents {
    pub pieces: Vec<Piece>,
    pub len: u64,
    /// The offset and length of each bundle. `None` for a marker.
    bundles: Option<Vec<(u64, u64)>>,
}

impl Contents {
    pub fn marker(marker: &[u8]) -> Self {
        Self {
            pieces: vec![Piece::Bytes(marker.to_vec())],
            len: marker.len() as u64,
            bundles: None,
        }
    }

    pub fn bundles(bundles: &[NewBundle]) -> Self {
        let mut pieces = Vec::new();
        let mut places = Vec::new();
        let mut end = 0_u64;
        for bundle in bundles {
            let start = end.next_multiple_of(bundle.alignment);
            pieces.push(Piece::Zeros(start - end));
            pieces.extend(bundle.pieces.iter().cloned());
            places.push((start, bundle.size()));
            end = start + bundle.size();
        }
        Self { pieces, len: end, bundles: Some(places) }
    }

    pub fn is_marker(&self) -> bool {
        self.bundles.is_none()
    }

    /// The offset and length of what stands for the bundle with this index.
    pub fn place_of(&self, index: usize) -> (u64, u64) {
        self.bundles.as_ref().and_then(|places| places.get(index).copied()).unwrap_or((0, self.len))
    }

    /// How many bytes from its start must be mapped. A marker has room to be changed in place.
    pub fn reserve(&self) -> u64 {
        let last_start = self.bundles.iter().flatten().last().map_or(0, |&(start, _)| start);
        self.len.max(last_start + TABLE_READ)
    }

    /// The pointer and the whole wrapper for a bundle, if the section is at `address`.
    pub fn wrapper(&self, address: u64, index: usize) -> (u64, Vec<u8>) {
        let pointer = address.wrapping_add(self.place_of(index).0);
        let bytes = if self.is_marker() {
            wrapper::packed(pointer, index as u64)
        } else {
            wrapper::fat(pointer)
        };
        (pointer, bytes)
    }
}
