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
