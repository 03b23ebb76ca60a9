//! Choosing which object each one is compressed behind.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use kpack_core::dense::may_be_base;

/// A hash is kept if these top bits are zero: one in 64.
const SAMPLE_BITS: u32 = 6;
/// An object is compared with this many others on each side that have a sample, by size. It keeps
/// the work linear where thousands share one.
const NEIGHBOURS: usize = 12;
/// The best bases that an object remembers.
const CANDIDATES: usize = 16;

/// A pseudo-random number for each byte, from SplitMix64.
const GEARS: [u64; 256] = {
    let mut gears = [0; 256];
    let mut byte = 0;
    while byte < gears.len() {
        let mut mixed = (byte as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        mixed = (mixed ^ mixed >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        gears[byte] = mixed ^ mixed >> 31;
        byte += 1;
    }
    gears
};

/// What is known of an object when bases are chosen.
#[derive(Clone, Debug)]
pub(crate) struct Sketch {
    size: u64,
    pub(super) filtered_size: u64,
    /// Some hashes of 32 bytes each, sorted. Two objects that share bytes share these.
    samples: Vec<u32>,
}

impl Sketch {
    pub fn of(filtered: &[u8], size: u64) -> Self {
        let mut samples = Vec::new();
        let mut hash = 0_u64;
        for &byte in filtered {
            // Each step shifts by two, so a byte has left the hash after 32 of them.
            hash = (hash << 2).wrapping_add(GEARS[usize::from(byte)]);
            if hash >> (64 - SAMPLE_BITS) == 0 {
                samples.push((hash >> (32 - SAMPLE_BITS)) as u32);
            }
        }
        samples.sort_unstable();
        samples.dedup();
        samples.shrink_to_fit();
        Self { size, filtered_size: filtered.len() as u64, samples }
    }
}

/// An object that could use some base, and how many samples they share.
#[derive(Clone, Copy)]
struct User {
    object: usize,
    shared: u64,
}

/// For each object, those that could use it as their base.
fn users(sketches: &[Sketch]) -> Vec<Vec<User>> {
    let mut by_size = Vec::from_iter(0..sketches.len());
    by_size.sort_by_key(|&object| sketches[object].filtered_size);
    // The high bits of each item are a sample, and the low bits the rank of an object that has it.
    let mut holders = Vec::with_capacity(sketches.iter().map(|sketch| sketch.samples.len()).sum());
    for (&object, rank) in by_size.iter().zip(0_u64..) {
        holders
            .extend(sketches[object].samples.iter().map(|&sample| u64::from(sample) << 32 | rank));
    }
    holders.sort_unstable();
    let rank_of = |holder: u64| holder as u32 as usize;
    // Where each object is among the holders of the samples that it shares.
    let mut places = vec![Vec::new(); sketches.len()];
    let mut start = 0;
    for group in holders.chunk_by(|a, b| a >> 32 == b >> 32) {
        for (place, &holder) in (start..).zip(group).filter(|_| group.len() > 1) {
            places[rank_of(holder)].push(place);
        }
        start += group.len();
    }

    let mut users = vec![Vec::new(); sketches.len()];
    let mut shared = vec![0_u64; sketches.len()];
    for (rank, places) in places.into_iter().enumerate() {
        let mut others = Vec::new();
        for place in places {
            let near = &holders
                [place.saturating_sub(NEIGHBOURS)..holders.len().min(place + NEIGHBOURS + 1)];
            let sample = holders[place] >> 32;
            for other in
                near.iter().filter(|&&holder| holder >> 32 == sample).map(|&holder| rank_of(holder))
            {
                if shared[other] == 0 {
                    others.push(other);
                }
                shared[other] += 1;
            }
        }
        let object = by_size[rank];
        let Sketch { size, filtered_size, .. } = sketches[object];
        let counted = others
            .into_iter()
            .map(|other| (Reverse(std::mem::take(&mut shared[other])), by_size[other]));
        let fits = |base: usize| {
            base != object && may_be_base(sketches[base].filtered_size, filtered_size, size)
        };
        let mut candidates: Vec<_> = counted.filter(|&(_, base)| fits(base)).collect();
        candidates.sort_unstable();
        for &(Reverse(shared), base) in candidates.iter().take(CANDIDATES) {
            users[base].push(User { object, shared });
        }
    }
    users
}

/// Each object's base. A base has none.
///
/// Again and again, the object that would save most as a base becomes one.
pub(super) fn choose(sketches: &[Sketch]) -> Vec<Option<usize>> {
    let users = users(sketches);
    let mut bases = vec![None; sketches.len()];
    let mut is_base = vec![false; sketches.len()];
    let mut saved = vec![0_u64; sketches.len()];
    let mut queue: BinaryHeap<_> =
        (0..sketches.len()).map(|object| (u64::MAX, Reverse(object))).collect();
    // Gains only fall, so one that is still the highest when it is worked out again is the best.
    while let Some((earlier_gain, Reverse(base))) = queue.pop() {
        let free = || users[base].iter().filter(|user| !is_base[user.object]);
        let gained: u64 = free().map(|user| user.shared.saturating_sub(saved[user.object])).sum();
        let gain = gained.saturating_sub(saved[base]);
        if gain == 0 {
            continue;
        }
        if gain < earlier_gain {
            queue.push((gain, Reverse(base)));
            continue;
        }
        for user in free() {
            if user.shared > saved[user.object] {
                saved[user.object] = user.shared;
                bases[user.object] = Some(base);
            }
        }
        bases[base] = None;
        is_base[base] = true;
    }
    bases
}
