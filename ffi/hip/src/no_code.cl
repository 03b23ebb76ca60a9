// A code object that no GPU loads: ROCm never supported its processor. HIP gets it for a module
// that has no code at all, as it crashes on anything less than a whole object.
// `cargo xtask gen-test-data` compiles it to no_code.hsaco.
kernel void kpack_no_code(void) {}
