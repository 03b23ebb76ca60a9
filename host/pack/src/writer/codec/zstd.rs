//! One zstd frame for each object.

use kpack_base::input::reserve;
use kpack_base::{Error, ErrorKind, Result};
use zstd::zstd_safe::zstd_sys::{ZSTD_EndDirective, ZSTD_ErrorCode};
use zstd::zstd_safe::{self, CCtx, CParameter, DCtx, InBuffer, OutBuffer, ResetDirective};

use crate::writer::options::WriteOptions;

/// 128 MiB, the most that streaming decoders take unless told otherwise. libzstd lowers it to the
/// size of a smaller object.
const WINDOW_LOG: u32 = 27;
/// Up to this size, level 3 finds as much with half its usual tables.
const SMALL_OBJECT: usize = 4 << 20;
const SMALL_PREFIX: usize = 1 << 20;

/// One thread's compression context, made on first use.
#[derive(Default)]
pub(crate) struct Zstd(Option<CCtx<'static>>);

fn failure(code: usize) -> Error {
    let is_memory = code.wrapping_neg() == ZSTD_ErrorCode::ZSTD_error_memory_allocation as usize;
    let kind = if is_memory { ErrorKind::OutOfMemory } else { ErrorKind::Io };
    Error::new(kind, format!("zstd failed: {}", zstd_safe::get_error_name(code)))
}

fn configure(context: &mut CCtx<'_>, parameters: &[CParameter]) -> Result<()> {
    context.reset(ResetDirective::SessionAndParameters).map_err(failure)?;
    for &parameter in [CParameter::WindowLog(WINDOW_LOG)].iter().chain(parameters) {
        context.set_parameter(parameter).map_err(failure)?;
    }
    Ok(())
}

impl Zstd {
    fn context(&mut self) -> Result<&mut CCtx<'static>> {
        Ok(match &mut self.0 {
            Some(context) => context,
            absent => absent.insert(CCtx::try_create().ok_or(kpack_core::Error::OutOfMemory)?),
        })
    }

    /// Compresses into `room`, and returns the part of it that was filled.
    pub fn compress<'a>(
        &mut self,
        object: &[u8],
        options: &WriteOptions,
        room: &'a mut Vec<u8>,
    ) -> Result<&'a [u8]> {
        // Smaller tables stay in the cache. 0 is a level's own size.
        let (hash_log, chain_log) =
            if options.level() == 3 && object.len() <= SMALL_OBJECT { (16, 15) } else { (0, 0) };
        let context = self.context()?;
        let parameters = [
            CParameter::CompressionLevel(options.level()),
            CParameter::ChainLog(chain_log),
            CParameter::HashLog(hash_log),
            CParameter::ChecksumFlag(!options.plain),
        ];
        configure(context, &parameters)?;
        room.clear();
        reserve(room, zstd_safe::compress_bound(object.len()) as u64)?;
        context.compress2(room, object).map_err(failure)?;
        Ok(room)
    }

    /// Sets the level and the prefix of the calls of [`Self::compress_streams`] that follow. The
    /// prefix is indexed once for all of them.
    pub fn start_streams(&mut self, level: i32, prefix: &[u8]) -> Result<()> {
        // At dense's usual level this is half as fast again, and 1 or 2% larger. A long prefix
        // would not fit the smaller table.
        let (hash_log, search_log) =
            if level == 9 && prefix.len() <= SMALL_PREFIX { (19, 3) } else { (0, 0) };
        let context = self.context()?;
        configure(
            context,
            &[
                CParameter::CompressionLevel(level),
                CParameter::HashLog(hash_log),
                CParameter::SearchLog(search_log),
            ],
        )?;
        // No filtered form starts with the magic number of a trained dictionary.
        context.load_dictionary(prefix).map_err(failure).map(drop)
    }

    /// Makes `frame` one frame of `bytes`, with a new block after each of `ends`.
    pub fn compress_streams(
        &mut self,
        bytes: &[u8],
        ends: &[usize],
        frame: &mut Vec<u8>,
    ) -> Result<()> {
        let context = self.context()?;
        context.reset(ResetDirective::SessionOnly).map_err(failure)?;
        context.set_pledged_src_size(Some(bytes.len() as u64)).map_err(failure)?;
        frame.clear();
        // A block's header has three bytes.
        reserve(frame, (zstd_safe::compress_bound(bytes.len()) + 3 * ends.len()) as u64)?;
        let mut output = OutBuffer::around(frame);
        let flushes = ends.iter().map(|&end| (end, ZSTD_EndDirective::ZSTD_e_flush));
        let mut start = 0;
        for (end, directive) in flushes.chain([(bytes.len(), ZSTD_EndDirective::ZSTD_e_end)]) {
            let mut input = InBuffer::around(&bytes[start..end]);
            if context.compress_stream2(&mut output, &mut input, directive).map_err(failure)? != 0 {
                return Err(Error::new(ErrorKind::Io, "zstd wrote more than its own bound"));
            }
            start = end;
        }
        Ok(())
    }
}

/// Decodes a frame of [`Zstd::compress_streams`].
pub(crate) fn decompress(frame: &[u8], prefix: &[u8], size: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reserve(&mut bytes, size)?;
    let mut context = DCtx::try_create().ok_or(kpack_core::Error::OutOfMemory)?;
    context.ref_prefix(prefix).map_err(failure)?;
    context.decompress(&mut bytes, frame).map_err(failure)?;
    Ok(bytes)
}
