//! Decoding a compressed bundle from front to back, in bounded memory.

use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::sync::Arc;

use flate2::bufread::ZlibDecoder;
use kpack_base::input::{Cursor, Input};
use kpack_base::{Error, Result};
use kpack_core::bundle::{Compressed, Method};

/// LLVM compresses with long-distance matching, whose windows pass libzstd's default bound.
const ZSTD_WINDOW_LOG: u32 = if cfg!(target_pointer_width = "64") { 31 } else { 30 };

/// In the byte behind a frame's magic.
const ZSTD_HAS_CHECKSUM: u8 = 1 << 2;

/// The unread part of a range of a file.
type Unread = io::Take<Cursor>;

enum Codec {
    Zlib(ZlibDecoder<BufReader<Unread>>),
    Zstd(zstd::Decoder<'static, BufReader<Unread>>),
}

pub(super) struct Stream {
    codec: Codec,
    plain_size: u64,
    /// Whether the stream ends with a checksum, which LLVM leaves out of zstd's.
    pub has_checksum: bool,
    /// How much of the plain bundle has been decoded.
    pub position: u64,
}

fn damaged(error: io::Error) -> Error {
    match error.downcast::<Error>() {
        Ok(from_the_file) => from_the_file,
        Err(error) if error.kind() == io::ErrorKind::OutOfMemory => error.into(),
        Err(error) => Error::malformed(format!("its compressed stream is damaged ({error})")),
    }
}

impl Stream {
    /// `bundle` starts at the magic, and ends where the stream must have ended.
    pub fn open(input: &Arc<Input>, header: &Compressed, bundle: Range<u64>) -> Result<Self> {
        let position = bundle.start + header.header_size;
        let unread = Cursor { input: input.clone(), position }.take(bundle.end - position);
        let reader = BufReader::with_capacity(64 << 10, unread);
        let codec = if header.method == Method::Zlib {
            Codec::Zlib(ZlibDecoder::new(reader))
        } else {
            let mut decoder = zstd::Decoder::with_buffer(reader)?.single_frame();
            decoder.window_log_max(ZSTD_WINDOW_LOG)?;
            Codec::Zstd(decoder)
        };
        let descriptor = input.read(position + 4..position + 5).unwrap_or_default();
        let has_checksum = header.method == Method::Zlib
            || descriptor.first().is_none_or(|byte| byte & ZSTD_HAS_CHECKSUM != 0);
        Ok(Self { codec, has_checksum, plain_size: header.plain_size, position: 0 })
    }

    fn next(&mut self, len: u64) -> io::Take<&mut dyn Read> {
        let decoder: &mut dyn Read = match &mut self.codec {
            Codec::Zlib(decoder) => decoder,
            Codec::Zstd(decoder) => decoder,
        };
        decoder.take(len)
    }

    fn advance(&mut self, got: io::Result<u64>, wanted: u64) -> Result<()> {
        if got.map_err(damaged)? != wanted {
            let cause = format!("it decodes to less than the {} bytes stated", self.plain_size);
            return Err(Error::malformed(cause));
        }
        self.position += wanted;
        Ok(())
    }

    /// Appends the next `len` bytes. Memory grows with the bytes that really come.
    pub fn append(&mut self, len: u64, bytes: &mut Vec<u8>) -> Result<()> {
        let got = self.next(len).read_to_end(bytes);
        self.advance(got.map(|got| got as u64), len)
    }

    pub fn skip_to(&mut self, position: u64) -> Result<()> {
        let len = position - self.position;
        let got = io::copy(&mut self.next(len), &mut io::sink());
        self.advance(got, len)
    }

    /// Decodes the rest, so that the stream's own checksum is verified. Returns its end in the file.
    pub fn finish(mut self) -> Result<u64> {
        self.skip_to(self.plain_size)?;
        if self.next(1).read(&mut [0]).map_err(damaged)? > 0 {
            let cause = format!("it decodes to more than the {} bytes stated", self.plain_size);
            return Err(Error::malformed(cause));
        }
        let reader = match &self.codec {
            Codec::Zlib(decoder) => decoder.get_ref(),
            Codec::Zstd(decoder) => decoder.get_ref(),
        };
        Ok(reader.get_ref().get_ref().position - reader.buffer().len() as u64)
    }
}
