//! `--smallest`: whether a binary is smaller packed or slimmed.

use std::sync::Arc;

use kpack_base::Result;
use kpack_base::input::Input;
use kpack_core::archive::Scheme;
use kpack_install::Found;

use crate::stripping::stripped;
use crate::writer::{Encoder, WriteOptions};

/// More than an object's lines in a table of contents take.
const ENTRY_BYTES: i64 = 256;
/// More than a marker and the shim's name add to a binary.
const MARKER_BYTES: i64 = 16 << 10;

/// Whether packing the code that is kept saves more than `shim_bytes`. It compresses only as many
/// objects as it takes to tell, each alone, so the real archives are no larger.
pub(super) fn packing_pays(
    binary: &Found,
    keeps: impl Fn(&str) -> bool,
    options: &WriteOptions,
    shim_bytes: u64,
) -> Result<bool> {
    let input = Arc::new(Input::open(&binary.path())?);
    let encoder = &mut Encoder::default();
    let mut saved = -MARKER_BYTES - shim_bytes as i64;
    for bundle in binary.bundles()? {
        let mut reader = bundle.reader(&input);
        for (_, payload) in bundle.code().filter(|(label, _)| keeps(label)) {
            let object = stripped(reader.read(payload)?);
            let mut size = |options| {
                encoder.encode_alone(&object, options).map(|encoded| encoded.len() as i64)
            };
            let zstd = &WriteOptions::of(Scheme::Zstd);
            saved += match bundle.compression_version() {
                Some(_) => size(zstd)? - size(options)?,
                None => object.len() as i64 - size(zstd)?,
            } - ENTRY_BYTES;
            if saved > 0 {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
