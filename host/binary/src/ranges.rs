//! Arithmetic on ranges of offsets and addresses.

use std::ops::Range;

/// Whether two ranges share a byte.
pub(crate) fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

/// Whether all of `inner` is in `outer`.
pub(crate) fn encloses(outer: &Range<u64>, inner: &Range<u64>) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

/// `len` bytes from `start`. An overflow ends at `u64::MAX`, which no bounds check accepts.
pub(crate) fn span(start: u64, len: u64) -> Range<u64> {
    start..start.saturating_add(len)
}

/// The labels of neighbouring ranges that share a byte.
pub(crate) fn overlapping<T: Copy>(ranges: impl Iterator<Item = (T, Range<u64>)>) -> Vec<(T, T)> {
    let mut ranges: Vec<_> = ranges.filter(|(_, range)| !range.is_empty()).collect();
    ranges.sort_by_key(|(_, range)| range.start);
    let pairs = ranges.windows(2).filter(|pair| overlap(&pair[0].1, &pair[1].1));
    pairs.map(|pair| (pair[0].0, pair[1].0)).collect()
}
