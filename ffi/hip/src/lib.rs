//! `libkpack_hip.so`: runs split binaries on a HIP runtime that has no kpack support.
//!
//! The shim stands between a binary and HIP. It holds back what a split binary registers. When a
//! call first names one of a module's kernels or variables, it builds an ordinary bundle for the
//! GPUs present and registers that. `docs/any-hip.md` has the rules.
//!
//! Each call is exported twice: under HIP's name, for `LD_PRELOAD`, and with `kpk` in place of
//! `hip`, for the binaries that `--any-hip` has attached it to. Other binaries are redirected.
//!
//! A library whose kernel database is packed also opens its files through the shim.
//!
//! No lock of the shim is held while it starts HIP or calls the dynamic linker. Constructors
//! register under the linker's lock, and HIP calls `dlopen` when it starts.
//!
//! 1. `--any-hip` adds `$ORIGIN/…/libkpack_hip.so` to the binary's `DT_NEEDED` entries.
//! 2. It renames the binary's imports of the wrapped calls, so that `hipLaunchKernel` becomes
//!    `kpkLaunchKernel`. Without that, a HIP that the program links first would get the calls. The
//!    renamed imports are weak, so that GNU ld can link a program against the library although it
//!    does not find the shim.
//! 3. At run time the shim holds back what the binary registers. When a module is needed, it builds
//!    an ordinary bundle for the GPUs present and registers that with HIP. What fat binaries
//!    register passes straight through.
//! 4. A module with no code for a GPU still gets an entry for it, which holds a real object that
//!    the GPU refuses. HIP 5.2 and 6.3 crash on an empty one.
//! 5. For binaries without the shim, it changes HIP's table of symbols in memory, the imports of
//!    libraries that are loaded already, and the static variables in which those keep what `dlsym`
//!    gave them. If HIP was loaded before the binary, it then searches the process's writable
//!    memory once for other copies of those addresses. An `LD_PRELOAD` library that wraps a HIP
//!    call still sees that call.
//! 6. Wrapped calls wait while a module is registered, because HIP after 6.3 looks kernels up with
//!    no lock.
//!
//! The shim wraps every call that takes the host address of a kernel or variable: launches,
//! attributes and occupancy, symbol copies, graph nodes and texture references. It also answers
//! `hipGetProcAddress` and `hipGetDriverEntryPoint` for those calls. The list is in `calls.rs`.

#![cfg(all(target_os = "linux", target_pointer_width = "64", target_endian = "little"))]

mod addresses;
mod binary;
mod bundle;
mod calls;
mod entry_points;
mod files;
mod gate;
mod gpus;
mod image;
mod memory;
mod module;
#[cfg(old_glibc)]
mod old_glibc;
mod readiness;
mod redirect;
mod registration;
mod registry;
mod report;
mod runtime;
mod twins;

// With an unwinder of its own, the shim needs no libgcc_s. No panic leaves it.
#[cfg(target_env = "gnu")]
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle,+whole-archive")]
unsafe extern "C" {}
