//! `libkpack_hip.so` as bytes, so that `--any-hip` works however the command was installed.

/// The shim for the machine that this was built for. It is empty where there is none.
pub static BYTES: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libkpack_hip.so"));
