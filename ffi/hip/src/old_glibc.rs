//! Needing only glibc 2.17, whichever one the shim is linked against.
//!
//! `build.rs` has the linker send each function that has a newer version to `__wrap_NAME`, which
//! jumps to the first version. Those that 2.17 lacks are weak imports, and stay null.

use std::arch::global_asm;
use std::ffi::{c_int, c_void};

use crate::image::Image;

macro_rules! wrap {
    ($($name:literal $version:literal $(as $old:literal)? [$($instruction:literal),*];)*) => {$(
        global_asm!(
            concat!(".symver kpack_old_", $name, ", ", wrap!(@old $name $($old)?), "@GLIBC_", $version),
            concat!(".pushsection .text.__wrap_", $name, ",\"ax\",@progbits"),
            concat!(".globl __wrap_", $name),
            concat!(".hidden __wrap_", $name),
            concat!("__wrap_", $name, ":"),
            $($instruction,)*
            concat!("jmp kpack_old_", $name, "@PLT"),
            ".popsection",
        );
    )*};
    (@old $name:literal) => { $name };
    (@old $name:literal $old:literal) => { $old };
}

wrap! {
    "dlclose" "2.2.5" [];
    "dlerror" "2.2.5" [];
    "dlopen" "2.2.5" [];
    "dlsym" "2.2.5" [];
    "pthread_getspecific" "2.2.5" [];
    "pthread_key_create" "2.2.5" [];
    "pthread_key_delete" "2.2.5" [];
    "pthread_once" "2.2.5" [];
    "pthread_setspecific" "2.2.5" [];
    "__pthread_key_create" "2.2.5" [];
    // These took the version of their struct as a first argument.
    "stat64" "2.2.5" as "__xstat64" ["mov rdx, rsi", "mov rsi, rdi", "mov edi, 1"];
    "fstat64" "2.2.5" as "__fxstat64" ["mov rdx, rsi", "mov rsi, rdi", "mov edi, 1"];
    "lstat64" "2.2.5" as "__lxstat64" ["mov rdx, rsi", "mov rsi, rdi", "mov edi, 1"];
}

global_asm!(
    ".globl __wrap__dl_find_object",
    ".hidden __wrap__dl_find_object",
    "__wrap__dl_find_object:",
    "jmp {}",
    sym find_object,
);

/// The start of glibc's `struct dl_find_object`.
#[repr(C)]
struct FoundObject {
    flags: u64,
    start: usize,
    end: usize,
    link_map: usize,
    unwind_tables: usize,
}

/// How a newer GCC's unwinder finds the tables for an address. It reads only those.
unsafe extern "C" fn find_object(address: *const c_void, found: *mut FoundObject) -> c_int {
    let Some(unwind_tables) =
        Image::containing(address.addr()).and_then(|image| image.unwind_tables())
    else {
        return -1;
    };
    // SAFETY: the unwinder gives a place for the result.
    unsafe { found.write(FoundObject { flags: 0, start: 0, end: 0, link_map: 0, unwind_tables }) };
    0
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_panic_still_unwinds() {
        assert_eq!(crate::report::guard(|| -> u8 { panic!("on purpose") }), None);
    }
}
