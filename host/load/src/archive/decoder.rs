//! Reading and decoding one object, straight into the buffer that the caller gets.

use std::fmt;

use kpack_base::input::{Input, reserve};
use kpack_base::sys::{self, ForkSafeMutex};
use kpack_base::{Error, ErrorKind, Result, ranges};
use kpack_core::archive::{Scheme, Stored};
use zstd::zstd_safe::{self, DCtx, WriteBuf};

/// Bounds on what stays allocated between fetches, in someone else's process.
const IDLE_DECODERS: usize = 8;
const IDLE_FRAME_BYTES: usize = 4 << 20;

/// Idle decoders. No lock is held while one works.
#[derive(Default)]
pub(crate) struct Decoders(ForkSafeMutex<Vec<Decoder>>);

#[derive(Default)]
pub(crate) struct Decoder {
    zstd: Option<DCtx<'static>>,
    frame: Vec<u8>,
}

impl Decoders {
    pub fn with<T>(&self, work: impl FnOnce(&mut Decoder) -> T) -> T {
        let mut decoder = self.0.with(Vec::pop).unwrap_or_default();
        let result = work(&mut decoder);
        if decoder.frame.capacity() > IDLE_FRAME_BYTES {
            decoder.frame = Vec::new();
        }
        self.0.with(|idle| {
            if idle.len() < IDLE_DECODERS {
                idle.push(decoder);
            }
        });
        result
    }
}

impl fmt::Debug for Decoders {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Decoders").finish_non_exhaustive()
    }
}

fn step<T>(name: &str, input: &Input, work: impl FnOnce() -> T) -> T {
    let _range = ranges::enter(name, input.path().display());
    work()
}

fn allocate(stored: &Stored) -> Result<Vec<u8>> {
    let mut object = Vec::new();
    // Even an empty object needs an address that `free` accepts.
    reserve(&mut object, stored.size().max(1))?;
    sys::prefault(&mut object);
    Ok(object)
}

impl Decoder {
    pub fn decode(&mut self, input: &Input, stored: &Stored) -> Result<Vec<u8>> {
        let mut object;
        match stored.scheme() {
            Scheme::Zstd => {
                let self_checking = self.read_zstd(input, stored)?;
                object = allocate(stored)?;
                step("decode", input, || self.decode_zstd(stored, self_checking, &mut object))?;
            }
            Scheme::None => {
                object = allocate(stored)?;
                step("read", input, || input.read_reusing(stored.range(), &mut object))?;
                step("decode", input, || stored.verify(&object))?;
            }
            _ => {
                object = allocate(stored)?;
                object.resize(stored.size() as usize, 0);
                self.decode_into(input, stored, &mut object)?;
            }
        }
        Ok(object)
    }

    pub fn decode_into(
        &mut self,
        input: &Input,
        stored: &Stored,
        buffer: &mut [u8],
    ) -> Result<usize> {
        let object = stored.fit(buffer)?;
        match stored.scheme() {
            Scheme::Zstd => {
                let self_checking = self.read_zstd(input, stored)?;
                step("decode", input, || self.decode_zstd(stored, self_checking, object))?;
            }
            Scheme::Lz4 => {
                self.read_frame(input, stored)?;
                step("decode", input, || stored.decode(&self.frame, object).map(drop))?;
            }
            _ => {
                step("read", input, || input.read_exact_at(stored.range().start, object))?;
                step("decode", input, || stored.verify(object))?;
            }
        }
        Ok(object.len())
    }

    fn read_frame(&mut self, input: &Input, stored: &Stored) -> Result<()> {
        step("read", input, || input.read_reusing(stored.range(), &mut self.frame))
    }

    /// Reads a frame, and tells whether libzstd's own check covers the entry's checksum.
    fn read_zstd(&mut self, input: &Input, stored: &Stored) -> Result<bool> {
        self.read_frame(input, stored)?;
        Ok(stored.check_zstd_frame(&self.frame)?
            && zstd_safe::find_frame_compressed_size(&self.frame) == Ok(self.frame.len()))
    }

    fn decode_zstd(
        &mut self,
        stored: &Stored,
        self_checking: bool,
        object: &mut (impl WriteBuf + ?Sized),
    ) -> Result<()> {
        let context = match &mut self.zstd {
            Some(context) => context,
            None => self.zstd.insert(DCtx::try_create().ok_or(kpack_core::Error::OutOfMemory)?),
        };
        let len = context.decompress(object, &self.frame).map_err(|code| {
            let cause = format!("the object is damaged ({})", zstd_safe::get_error_name(code));
            Error::new(ErrorKind::DecompressionFailed, cause)
        });
        // A context that has failed is not trusted again.
        let len = len.inspect_err(|_| self.zstd = None)?;
        if !(self_checking && len as u64 == stored.size()) {
            stored.verify(&object.as_slice()[..len])?;
        }
        Ok(())
    }
}
