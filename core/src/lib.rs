//! Formats that a loader reads.
#![no_std]
