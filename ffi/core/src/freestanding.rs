//! What the static library needs in order to stand alone.

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    // SAFETY: nothing defines it. `cargo xtask dist` refuses a library that still refers to it,
    // so none that ships has a path to a panic.
    unsafe extern "C" {
        safe fn kpack_core_can_panic() -> !;
    }
    kpack_core_can_panic()
}

// On Arm, LLVM calls the memory routines by names that only some C libraries have. These local
// symbols lead them to the standard ones.
#[cfg(target_arch = "arm")]
core::arch::global_asm!(
    ".section .text.kpack_core_memory_routines, \"ax\", %progbits",
    ".irp name, memcpy, memcpy4, memcpy8, memmove, memmove4, memmove8",
    ".type __aeabi_\\name, %function",
    ".endr",
    ".irp name, memset, memset4, memset8, memclr, memclr4, memclr8",
    ".type __aeabi_\\name, %function",
    ".endr",
    "__aeabi_memcpy: __aeabi_memcpy4: __aeabi_memcpy8:",
    "push {{r4, lr}}; bl memcpy; pop {{r4, pc}}",
    "__aeabi_memmove: __aeabi_memmove4: __aeabi_memmove8:",
    "push {{r4, lr}}; bl memmove; pop {{r4, pc}}",
    "__aeabi_memclr: __aeabi_memclr4: __aeabi_memclr8:",
    "movs r2, #0",
    // These take the size before the value.
    "__aeabi_memset: __aeabi_memset4: __aeabi_memset8:",
    "push {{r4, lr}}; mov r3, r1; mov r1, r2; mov r2, r3; bl memset; pop {{r4, pc}}",
);
