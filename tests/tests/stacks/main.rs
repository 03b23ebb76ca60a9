//! Whole ROCm installs from Debian, slimmed, dispatch what their originals do.

mod slimming;
mod stack;
