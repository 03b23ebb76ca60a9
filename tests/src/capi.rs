//! Calling `librocm_kpack` as a C program does.
