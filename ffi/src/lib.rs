//! The C API of `librocm_kpack`.
