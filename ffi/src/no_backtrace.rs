//! Keeps the standard library's DWARF symbolizer, a third of the code, out of the shipped library.
//!
//! The library prints no panic, so it needs no backtrace. Once link-time optimization sees that a
//! walk of the stack never calls back, it drops everything that would have named the frames.
//!
//! Only `cargo xtask dist` sets `cfg(sealed)`. It makes this symbol local, and a build that did not
//! would take the place of the host program's own.

use std::ffi::{c_int, c_void};

#[unsafe(no_mangle)]
extern "C" fn _Unwind_Backtrace(_visit: *const c_void, _state: *mut c_void) -> c_int {
    const END_OF_STACK: c_int = 5;
    END_OF_STACK
}
