//! Measuring how much stack some work takes.

use core::arch::asm;

const PAINT: u32 = 0xc0de_57ac;
const PAINTED_WORDS: usize = 16 << 10;

/// Runs `work`, and also returns the most bytes of stack that it used.
#[inline(never)]
pub fn measure<T>(work: impl FnOnce() -> T) -> (T, usize) {
    #[inline(never)]
    fn in_its_own_frame<T>(work: impl FnOnce() -> T) -> T {
        work()
    }
    let top: *mut u32;
    // SAFETY: only reads the stack pointer.
    unsafe { asm!("mov {}, sp", out(reg) top, options(nomem, nostack)) };
    let word = |depth: usize| top.wrapping_sub(depth);
    for depth in 1..=PAINTED_WORDS {
        // SAFETY: RAM below the stack pointer is unused, and no interrupt is enabled.
        unsafe { word(depth).write_volatile(PAINT) };
    }
    let result = in_its_own_frame(work);
    let mut depth = PAINTED_WORDS;
    // SAFETY: the same words, which `work` has left again.
    while depth > 0 && unsafe { word(depth).read_volatile() } == PAINT {
        depth -= 1;
    }
    (result, depth * 4)
}
