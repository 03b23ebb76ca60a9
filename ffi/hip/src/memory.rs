//! Searching this process's memory for a word.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

/// The bits of a page's entry in `pagemap` that say that it is present or swapped.
const WAS_TOUCHED: u64 = 3 << 62;
const WORD: usize = size_of::<usize>();
const PAGES_AT_ONCE: usize = 64;

/// Whether any private, writable memory has a word for which `is_wanted(place, word)` holds.
///
/// The part of this thread's stack below `stack_in_use` is left out. Memory is read through the
/// kernel, so another thread may unmap it meanwhile.
pub(crate) fn holds(
    stack_in_use: usize,
    is_wanted: impl Fn(usize, usize) -> bool,
) -> io::Result<bool> {
    // SAFETY: takes no pointer.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let (memory, pagemap) = (File::open("/proc/self/mem")?, File::open("/proc/self/pagemap")?);
    let mut buffer = vec![0; page];
    let own = buffer.as_ptr().addr()..buffer.as_ptr().addr() + page;
    let mut entries = [0; 8 * PAGES_AT_ONCE];
    for mapping in fs::read("/proc/self/maps")?.split(|&byte| byte == b'\n').filter_map(writable) {
        let start = if mapping.contains(&stack_in_use) { stack_in_use } else { mapping.start };
        let pages = start / page..mapping.end / page;
        for first in pages.clone().step_by(PAGES_AT_ONCE) {
            let entries = &mut entries[..8 * PAGES_AT_ONCE.min(pages.end - first)];
            pagemap.read_exact_at(entries, 8 * first as u64)?;
            for (number, entry) in (first..).zip(entries.as_chunks().0) {
                let address = number * page;
                if u64::from_ne_bytes(*entry) & WAS_TOUCHED == 0
                    || memory.read_exact_at(&mut buffer, address as u64).is_err()
                {
                    continue;
                }
                for (place, word) in (address..).step_by(WORD).zip(buffer.as_chunks().0) {
                    if is_wanted(place, usize::from_ne_bytes(*word))
                        && place >= start
                        && !own.contains(&place)
                    {
                        return Ok(true);
                    }
                }
            }
        }
    }
    Ok(false)
}

/// The addresses in a line of `maps`, if they are private and writable.
fn writable(line: &[u8]) -> Option<Range<usize>> {
    let mut fields = line.split(|&byte| byte == b' ');
    let (start, end) = str::from_utf8(fields.next()?).ok()?.split_once('-')?;
    let address = |digits| usize::from_str_radix(digits, 16).ok();
    matches!(fields.next()?, [b'r', b'w', _, b'p']).then_some(address(start)?..address(end)?)
}
