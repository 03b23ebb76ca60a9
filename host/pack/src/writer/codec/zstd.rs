//! One zstd frame for each object.

use kpack_base::input::reserve;
use kpack_base::{Error, ErrorKind, Result};
use zstd::zstd_safe::zstd_sys::ZSTD_ErrorCode;
use zstd::zstd_safe::{self, CCtx, CParameter};

use crate::writer::options::WriteOptions;

/// One thread's compression context, made on first use.
#[derive(Default)]
pub(crate) struct Zstd(Option<CCtx<'static>>);

fn failure(code: usize) -> Error {
    let is_memory = code.wrapping_neg() == ZSTD_ErrorCode::ZSTD_error_memory_allocation as usize;
    let kind = if is_memory { ErrorKind::OutOfMemory } else { ErrorKind::Io };
    Error::new(kind, format!("zstd failed: {}", zstd_safe::get_error_name(code)))
}

impl Zstd {
    /// Compresses into `room`, and returns the part of it that was filled.
    pub fn compress<'a>(
        &mut self,
        object: &[u8],
        options: &WriteOptions,
        room: &'a mut Vec<u8>,
    ) -> Result<&'a [u8]> {
        let context = match &mut self.0 {
            Some(context) => context,
            None => self.0.insert(CCtx::try_create().ok_or(kpack_core::Error::OutOfMemory)?),
        };
        // At half their usual size, level 3's tables stay in the cache. 0 is a level's own size.
        let (hash_log, chain_log) = if options.level == 3 { (16, 15) } else { (0, 0) };
        for parameter in [
            CParameter::CompressionLevel(options.level),
            CParameter::ChainLog(chain_log),
            CParameter::HashLog(hash_log),
            CParameter::ChecksumFlag(!options.plain),
        ] {
            context.set_parameter(parameter).map_err(failure)?;
        }
        room.clear();
        reserve(room, zstd_safe::compress_bound(object.len()) as u64)?;
        context.compress2(room, object).map_err(failure)?;
        Ok(room)
    }
}
