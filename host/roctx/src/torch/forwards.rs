//! The stacks of forward operators, which wait for their backward ones on any thread.

use std::collections::VecDeque;
use std::collections::vec_deque::Drain;

use kpack_base::sys::ForkSafeMutex;

use crate::label::Label;

const SHARDS: usize = 64;
/// So many numbers in a row share a shard. A new shard for each would miss the cache every time.
const RUN: usize = 64;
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

/// A stack in [`Shard::texts`], which is its markers and then its contexts.
struct Waiting {
    id: ForwardId,
    markers_len: usize,
    len: usize,
}

/// Each queue has its oldest first. A backward pass runs in reverse, so searches start at the newest.
struct Shard {
    waiting: VecDeque<Waiting>,
    /// An allocation for each stack would fragment the heap, and slow down torch's own.
    texts: VecDeque<u8>,
    used: VecDeque<(ForwardId, Label)>,
}

static STACKS: [ForkSafeMutex<Shard>; SHARDS] = [const {
    ForkSafeMutex::new(Shard {
        waiting: VecDeque::new(),
        texts: VecDeque::new(),
        used: VecDeque::new(),
    })
}; SHARDS];

fn shard_of(id: ForwardId) -> &'static ForkSafeMutex<Shard> {
    &STACKS[(id.number as usize / RUN).wrapping_add(id.thread as usize) % SHARDS]
}

impl Shard {
    /// Removes the waiting stack at `index`, and gives its text and the length of its markers.
    fn remove(&mut self, index: usize) -> Option<(Drain<'_, u8>, usize)> {
        let after: usize = self.waiting.range(index + 1..).map(|stack| stack.len).sum();
        let (stack, end) = (self.waiting.remove(index)?, self.texts.len() - after);
        Some((self.texts.drain(end - stack.len..end), stack.markers_len))
    }

    fn take_waiting(&mut self, id: ForwardId) -> Option<Label> {
        let index = self.waiting.iter().rposition(|stack| stack.id == id)?;
        let (text, markers_len) = self.remove(index)?;
        let text = String::from_utf8(text.collect()).ok()?;
        let (markers, contexts) = text.split_at(markers_len);
        Some(Label::of(markers, contexts))
    }

    fn take_used(&mut self, id: ForwardId) -> Option<Label> {
        let index = self.used.iter().rposition(|(used, _)| *used == id)?;
        Some(self.used.remove(index)?.1)
    }
}

/// Several operators may see one number. The last of them makes the node, so it replaces the others.
pub(super) fn save(id: ForwardId, stack: &Label) {
    let (markers, contexts) = (stack.markers(), stack.contexts());
    shard_of(id).with(|shard| {
        // A thread never returns to a number, so only its last stack can have this one.
        let last = shard.waiting.iter().rposition(|stack| stack.id.thread == id.thread);
        if let Some(index) = last.filter(|&index| shard.waiting[index].id == id) {
            shard.remove(index);
        } else if shard.waiting.len() == STACKS_PER_SHARD
            && let Some(oldest) = shard.waiting.pop_front()
        {
            shard.texts.drain(..oldest.len);
        }
        let len = markers.len() + contexts.len();
        shard.waiting.push_back(Waiting { id, markers_len: markers.len(), len });
        shard.texts.extend(markers.as_bytes());
        shard.texts.extend(contexts.as_bytes());
    });
}

pub(super) fn find(id: ForwardId) -> Option<Label> {
    shard_of(id).with(|shard| {
        let stack = shard.take_waiting(id).or_else(|| shard.take_used(id))?;
        if shard.used.len() == USED_PER_SHARD {
            shard.used.pop_front();
        }
        shard.used.push_back((id, stack.clone()));
        Some(stack)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_shard_forgets_its_oldest_stack_and_used_ones_go_sooner() {
        let id = |index: usize| ForwardId { thread: 1, number: (index * SHARDS * RUN) as u64 };
        let stack = |index: usize| Label::of(&index.to_string(), "#1");
        (0..=STACKS_PER_SHARD).for_each(|index| save(id(index), &stack(index)));
        assert!(
            find(id(0)).is_none()
                && find(ForwardId { thread: 1 + SHARDS as u64, ..id(1) }).is_none()
        );
        for index in [1, 1].into_iter().chain(2..=USED_PER_SHARD + 1) {
            assert_eq!(find(id(index)).unwrap().markers(), index.to_string());
        }
        assert!(find(id(1)).is_none() && find(id(STACKS_PER_SHARD)).is_some());
    }

    #[test]
    fn the_last_stack_for_a_number_wins_among_those_of_other_threads() {
        // All of these are in one shard.
        let id = |thread, number| ForwardId { thread: thread * SHARDS as u64, number };
        let saved = [(1, 1, "early"), (2, 1, "à"), (1, 1, ""), (2, 5, "long/one"), (1, 5, "z")];
        for (thread, number, markers) in saved {
            save(id(thread, number), &Label::of(markers, &format!("#{thread}")));
        }
        // The second pass finds them among the used ones.
        for (thread, number, markers) in [2, 4, 1, 3, 2, 1].map(|index| saved[index]) {
            let found = find(id(thread, number)).unwrap();
            assert_eq!(found.text(), format!("{markers}:#{thread}"));
        }
    }
}
