//! Lowest-fit allocation in one span of addresses, virtual or physical.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::ops::Range;

use super::gaps::Gaps;
use super::{Error, Result, power_of_two};

#[derive(Clone, Debug)]
pub(super) struct Ranges {
    span: Range<u64>,
    /// Start to end. What lies between them is free, so free neighbours are merged by nature.
    taken: BTreeMap<u64, u64>,
    /// One for each alignment ever asked for. A single tree of sizes would have to visit every
    /// gap that is large enough but badly aligned.
    indexes: Vec<Index>,
}

/// What is left of each gap once its start is aligned.
#[derive(Clone, Debug)]
struct Index {
    alignment: u64,
    gaps: Gaps,
}

impl Index {
    fn aligned_start(&self, gap: &Range<u64>) -> Option<u64> {
        gap.start.checked_next_multiple_of(self.alignment).filter(|start| *start < gap.end)
    }

    fn insert(&mut self, gap: Range<u64>) {
        if let Some(start) = self.aligned_start(&gap) {
            self.gaps.insert(start, gap.end - start);
        }
    }

    fn remove(&mut self, gap: Range<u64>) {
        if let Some(start) = self.aligned_start(&gap) {
            self.gaps.remove(start);
        }
    }
}

impl Ranges {
    pub fn new(span: Range<u64>) -> Self {
        Self { span, taken: BTreeMap::new(), indexes: Vec::new() }
    }

    /// The start of the range taken, or `None` if none is free.
    pub fn allocate(&mut self, size: u64, alignment: u64) -> Result<Option<u64>> {
        if size == 0 {
            return Err(Error::ZeroSize);
        }
        let Some(start) = self.lowest(size, power_of_two(alignment)?) else { return Ok(None) };
        let (gap, end) = (self.gap_around(start), start + size);
        for index in &mut self.indexes {
            index.remove(gap.clone());
            index.insert(gap.start..start);
            index.insert(end..gap.end);
        }
        self.taken.insert(start, end);
        Ok(Some(start))
    }

    pub fn free(&mut self, start: u64) -> Result<()> {
        let end = self.taken.remove(&start).ok_or(Error::NotAllocated(start))?;
        let gap = self.gap_around(start);
        for index in &mut self.indexes {
            index.remove(gap.start..start);
            index.remove(end..gap.end);
            index.insert(gap.clone());
        }
        Ok(())
    }

    pub fn is_allocated(&self, start: u64) -> bool {
        self.taken.contains_key(&start)
    }

    pub fn free_ranges(&self) -> impl Iterator<Item = Range<u64>> {
        let starts = [self.span.start].into_iter().chain(self.taken.values().copied());
        let ends = self.taken.keys().copied().chain([self.span.end]);
        starts.zip(ends).map(|(start, end)| start..end).filter(|gap| !gap.is_empty())
    }

    fn lowest(&mut self, size: u64, alignment: u64) -> Option<u64> {
        if let Some(index) = self.indexes.iter().find(|index| index.alignment == alignment) {
            return index.gaps.lowest(size);
        }
        let mut index = Index { alignment, gaps: Gaps::default() };
        self.free_ranges().for_each(|gap| index.insert(gap));
        let start = index.gaps.lowest(size);
        self.indexes.push(index);
        start
    }

    fn gap_around(&self, free: u64) -> Range<u64> {
        let start = self.taken.range(..free).next_back().map_or(self.span.start, |(_, end)| *end);
        start..self.taken.range(free..).next().map_or(self.span.end, |(start, _)| *start)
    }
}
