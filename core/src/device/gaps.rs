//! An AVL tree of free ranges that finds the lowest one of a size in logarithmic time.

use alloc::boxed::Box;
use core::cmp::Ordering;

/// Disjoint ranges, ordered by their start.
#[derive(Clone, Debug, Default)]
pub(super) struct Gaps(Option<Box<Node>>);

#[derive(Clone, Debug)]
struct Node {
    start: u64,
    size: u64,
    /// The largest size in this subtree.
    largest: u64,
    height: u8,
    left: Gaps,
    right: Gaps,
}

impl Gaps {
    /// The start of the lowest range with at least `size` bytes, which is not zero.
    pub fn lowest(&self, size: u64) -> Option<u64> {
        let mut node = self.0.as_deref()?;
        loop {
            node = if node.left.largest() >= size {
                node.left.0.as_deref()?
            } else if node.size >= size {
                return Some(node.start);
            } else {
                node.right.0.as_deref()?
            };
        }
    }

    pub fn insert(&mut self, start: u64, size: u64) {
        match &mut self.0 {
            Some(node) if start < node.start => node.left.insert(start, size),
            Some(node) => node.right.insert(start, size),
            None => {
                let (left, right) = Default::default();
                self.0 =
                    Some(Box::new(Node { start, size, largest: size, height: 1, left, right }));
            }
        }
        self.balance();
    }

    pub fn remove(&mut self, start: u64) {
        let Some(node) = &mut self.0 else { return };
        match start.cmp(&node.start) {
            Ordering::Less => node.left.remove(start),
            Ordering::Greater => node.right.remove(start),
            Ordering::Equal => match node.right.pop_first() {
                Some(next) => (node.start, node.size) = next,
                None => self.0 = node.left.0.take(),
            },
        }
        self.balance();
    }

    fn pop_first(&mut self) -> Option<(u64, u64)> {
        let node = self.0.as_mut()?;
        let first = node.left.pop_first();
        let own = (node.start, node.size);
        if first.is_none() {
            self.0 = node.right.0.take();
        }
        self.balance();
        first.or(Some(own))
    }

    fn largest(&self) -> u64 {
        self.0.as_ref().map_or(0, |node| node.largest)
    }

    fn height(&self) -> u8 {
        self.0.as_ref().map_or(0, |node| node.height)
    }

    /// How much taller the right side is.
    fn lean(&self) -> i16 {
        self.0.as_ref().map_or(0, |it| i16::from(it.right.height()) - i16::from(it.left.height()))
    }

    /// Restores the root's balance and summary after a change below it.
    fn balance(&mut self) {
        let lean = self.lean();
        let Some(node) = &mut self.0 else { return };
        if lean.abs() < 2 {
            return node.summarize();
        }
        let right = lean > 0;
        let taller = node.child(right);
        if taller.lean() * lean < 0 {
            taller.lift(!right);
        }
        self.lift(right);
    }

    /// Rotates the right or the left child into the root's place.
    fn lift(&mut self, right: bool) {
        let Some(root) = &mut self.0 else { return };
        let Some(mut child) = root.child(right).0.take() else { return };
        root.child(right).0 = child.child(!right).0.take();
        root.summarize();
        child.child(!right).0 = self.0.take();
        child.summarize();
        self.0 = Some(child);
    }
}

impl Node {
    fn child(&mut self, right: bool) -> &mut Gaps {
        if right { &mut self.right } else { &mut self.left }
    }

    fn summarize(&mut self) {
        self.height = 1 + self.left.height().max(self.right.height());
        self.largest = self.size.max(self.left.largest()).max(self.right.largest());
    }
}
