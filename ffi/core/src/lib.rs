//! `libkpack_core.a`: [`kpack_core`] for firmware in C.
//!
//! `rocm_kpack/kpack_core.h` documents the functions, and what makes a call safe.

#![no_std]
#![warn(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod archive;
mod dispatch;
#[cfg(sealed)]
mod freestanding;
mod object;
mod opaque;
mod pointers;
mod status;
