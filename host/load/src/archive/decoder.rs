//! Reading and decoding one object, straight into the buffer that the caller gets.

use std::fmt;

use kpack_base::sys::ForkSafeMutex;
use kpack_base::{Error, ErrorKind, Result};
use kpack_core::archive::Scheme;

use super::codec::zstd::ZstdDecoder;
use super::codec::{dense, lz4, none};
use super::destination::Destination;
use super::fetch::Fetch;

/// Bounds on what stays allocated between fetches, in someone else's process.
const IDLE_DECODERS: usize = 8;
const IDLE_BUFFER_BYTES: usize = 4 << 20;

/// Idle decoders. No lock is held while one works.
#[derive(Default)]
pub(crate) struct Decoders(ForkSafeMutex<Vec<Decoder>>);

#[derive(Default)]
struct Decoder {
    zstd: ZstdDecoder,
    frame: Vec<u8>,
    filtered: Vec<u8>,
}

impl Decoders {
    pub(super) fn decode(
        &self,
        fetch: Fetch<'_>,
        object: &mut (impl Destination + ?Sized),
    ) -> Result<()> {
        let mut decoder = self.0.with(Vec::pop).unwrap_or_default();
        let result = decoder.decode(fetch, object);
        for buffer in [&mut decoder.frame, &mut decoder.filtered] {
            if buffer.capacity() > IDLE_BUFFER_BYTES {
                *buffer = Vec::new();
            }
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

impl Decoder {
    fn decode(&mut self, fetch: Fetch<'_>, object: &mut (impl Destination + ?Sized)) -> Result<()> {
        match fetch.stored.scheme() {
            Scheme::None => none::decode(fetch, object),
            Scheme::Zstd => self.zstd.decode(fetch, &mut self.frame, object),
            Scheme::Lz4 => lz4::decode(fetch, &mut self.frame, object),
            Scheme::Dense => {
                dense::decode(fetch, &mut self.zstd, &mut self.frame, &mut self.filtered, object)
            }
            unknown => {
                let cause = format!("this release cannot decode {}", unknown.name());
                Err(Error::new(ErrorKind::NotImplemented, cause))
            }
        }
    }
}
