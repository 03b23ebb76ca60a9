//! Reading a layer from its start to its end: decompressed on a thread of its own, and hashed.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread::{self, JoinHandle};

use kpack_base::input::Input;
use kpack_base::{Error, InFile, Progress, Result};
use sha2::{Digest, Sha256};

const CHUNK_BYTES: usize = 1 << 20;
const CHUNKS_AHEAD: usize = 8;

/// How a layer or a tar file is compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    /// It is not.
    None,
    /// With gzip.
    Gzip,
    /// With zstd.
    Zstd,
}

impl Compression {
    /// Goes by a file's first bytes.
    pub fn of(input: &Input) -> Result<Self> {
        Ok(match input.read_start(4)?[..] {
            [0x1f, 0x8b, ..] => Self::Gzip,
            [0x28, 0xb5, 0x2f, 0xfd] => Self::Zstd,
            _ => Self::None,
        })
    }

    pub(super) fn decoder<'a>(self, source: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Self::None => Box::new(source),
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(source)),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(source)?),
        })
    }
}

/// A reader or writer that counts and hashes what passes through it.
#[derive(Debug)]
pub struct Hashing<T> {
    inner: T,
    hasher: Sha256,
    /// How many bytes have passed.
    pub len: u64,
}

impl<T> Hashing<T> {
    /// Starts with no bytes.
    pub fn new(inner: T) -> Self {
        Self { inner, hasher: Sha256::new(), len: 0 }
    }

    /// Such as `sha256:e3b0…`.
    pub fn digest(&self) -> String {
        let bytes = self.hasher.clone().finalize();
        format!("sha256:{}", String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}"))))
    }

    fn add(&mut self, bytes: &[u8]) -> usize {
        self.hasher.update(bytes);
        self.len += bytes.len() as u64;
        bytes.len()
    }
}

impl<T: Read> Read for Hashing<T> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.inner.read(buffer)?;
        Ok(self.add(&buffer[..len]))
    }
}

impl<T: Write> Write for Hashing<T> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let len = self.inner.write(bytes)?;
        Ok(self.add(&bytes[..len]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

/// An input from its start.
pub(super) struct Sequential {
    input: Arc<Input>,
    position: u64,
    progress: Progress,
}

impl Sequential {
    pub fn new(input: Arc<Input>, progress: &Progress) -> Self {
        Self { input, position: 0, progress: progress.clone() }
    }
}

impl Read for Sequential {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = (buffer.len() as u64).min(self.input.len() - self.position) as usize;
        self.input.read_exact_at(self.position, &mut buffer[..len]).map_err(io::Error::other)?;
        self.position += len as u64;
        self.progress.report(self.position, self.input.len()).map_err(io::Error::other)?;
        Ok(len)
    }
}

/// The tar file in a layer.
#[derive(Debug)]
pub struct LayerReader {
    chunks: Receiver<io::Result<Vec<u8>>>,
    chunk: io::Cursor<Vec<u8>>,
    /// Gives the digest of the layer as it is stored.
    decoder: JoinHandle<String>,
}

impl LayerReader {
    /// `progress` is told of the stored bytes that have been read.
    pub fn open(input: &Arc<Input>, progress: &Progress) -> Result<Self> {
        let compression = Compression::of(input)?;
        let mut stored = Hashing::new(Sequential::new(input.clone(), progress));
        let (sender, chunks) = sync_channel(CHUNKS_AHEAD);
        let decode = move || {
            let mut send_all = || {
                let mut plain =
                    compression.decoder(BufReader::with_capacity(CHUNK_BYTES, &mut stored))?;
                loop {
                    let mut chunk = Vec::with_capacity(CHUNK_BYTES);
                    plain.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut chunk)?;
                    if chunk.is_empty() || sender.send(Ok(chunk)).is_err() {
                        return Ok(());
                    }
                }
            };
            if let Err(error) = send_all() {
                let _ = sender.send(Err(error));
            }
            stored.digest()
        };
        let decoder = thread::Builder::new().spawn(decode).in_file(input.path())?;
        Ok(Self { chunks, chunk: io::Cursor::default(), decoder })
    }

    /// Reads the rest, and returns the digest of the layer as it is stored.
    pub fn finish(mut self) -> Result<String> {
        io::copy(&mut self, &mut io::sink()).map_err(damaged)?;
        self.decoder.join().map_err(|_| Error::malformed("decoding it failed"))
    }
}

impl Read for LayerReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.chunk.position() == self.chunk.get_ref().len() as u64 {
            self.chunk = io::Cursor::new(self.chunks.recv().unwrap_or(Ok(Vec::new()))?);
        }
        self.chunk.read(buffer)
    }
}

/// An error of a decoder or of the tar reader is about the layer. One of the system is not.
pub(super) fn damaged(error: io::Error) -> Error {
    match error.downcast::<Error>() {
        Ok(own) => own,
        Err(error) if error.raw_os_error().is_some() => error.into(),
        Err(error) => Error::malformed(format!("it is cut short or damaged ({error})")),
    }
}
