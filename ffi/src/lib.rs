//! The C API of `librocm_kpack`: a thin layer over [`kpack_load`].
//!
//! The headers in `include/rocm_kpack` are the contract. Each exported function trusts its caller
//! to keep it: a pointer is null or valid for its type, a string ends in NUL, and a handle is live.

mod archive;
mod arguments;
mod loader;
mod memory;
#[cfg(sealed)]
mod no_backtrace;
mod status;
