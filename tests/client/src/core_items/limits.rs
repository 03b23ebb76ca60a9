//! `kpack_core::limits`

use kpack_core::limits::{
    ENTRIES, MARKER_BYTES, NESTING, OBJECT_BYTES, TARGET_FEATURES, TOC_BYTES,
};

const _: usize = ENTRIES;

const _: usize = MARKER_BYTES;

const _: usize = NESTING;

const _: u64 = OBJECT_BYTES;

const _: usize = TARGET_FEATURES;

const _: u64 = TOC_BYTES;
