//! The stacks of forward operators, which wait for their backward ones on any thread.

use std::collections::{BTreeMap, VecDeque};

use kpack_base::sys::ForkSafeMutex;

use crate::label::Label;

const SHARDS: usize = 64;
const STACKS_PER_SHARD: usize = 10_000;
/// A stack that has been used is kept only for a while, in case its graph is run again.
const USED_PER_SHARD: usize = 256;

/// One node of an autograd graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ForwardId {
    /// The thread that made it, since each counts for itself.
    pub thread: u64,
    /// Its sequence number.
    pub number: u64,
}

struct Shard {
    stacks: BTreeMap<ForwardId, Label>,
    /// Oldest first.
    saved: VecDeque<ForwardId>,
    used: VecDeque<ForwardId>,
}

static STACKS: [ForkSafeMutex<Shard>; SHARDS] = [const {
    ForkSafeMutex::new(Shard {
        stacks: BTreeMap::new(),
        saved: VecDeque::new(),
        used: VecDeque::new(),
    })
}; SHARDS];

fn shard_of(id: ForwardId) -> &'static ForkSafeMutex<Shard> {
    &STACKS[id.number as usize % SHARDS]
}

/// Several operators may see one number. The last of them makes the node, so it replaces the others.
pub(super) fn save(id: ForwardId, stack: Label) {
    shard_of(id).with(|shard| {
        if shard.stacks.insert(id, stack).is_none() {
            enqueue(id, &mut shard.saved, STACKS_PER_SHARD, &mut shard.stacks);
        }
    });
}

pub(super) fn find(id: ForwardId) -> Option<Label> {
    shard_of(id).with(|shard| {
        let stack = shard.stacks.get(&id)?.clone();
        enqueue(id, &mut shard.used, USED_PER_SHARD, &mut shard.stacks);
        Some(stack)
    })
}

/// Forgets the oldest stack of a queue that is full.
fn enqueue(
    id: ForwardId,
    queue: &mut VecDeque<ForwardId>,
    limit: usize,
    stacks: &mut BTreeMap<ForwardId, Label>,
) {
    queue.push_back(id);
    if queue.len() > limit
        && let Some(oldest) = queue.pop_front()
    {
        stacks.remove(&oldest);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_shard_forgets_its_oldest_stack_and_used_ones_go_sooner() {
        let id = |index: usize| ForwardId { thread: 1, number: (index * SHARDS) as u64 };
        let stack = |index: usize| {
            Label::default().with(&index.to_string(), &["#1"], "", &mut String::new())
        };
        (0..=STACKS_PER_SHARD).for_each(|index| save(id(index), stack(index)));
        assert!(find(id(0)).is_none() && find(ForwardId { thread: 2, ..id(1) }).is_none());
        for index in [1, 1].into_iter().chain(2..=USED_PER_SHARD + 1) {
            assert_eq!(find(id(index)).unwrap().markers(), index.to_string());
        }
        assert!(find(id(1)).is_none() && find(id(STACKS_PER_SHARD)).is_some());
    }
}
