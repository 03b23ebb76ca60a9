//! The image checksum: a one's complement sum of 16-bit words, plus the file's length.

use std::io::{self, Write};

/// Sums what is written to it, which must have zeros in its checksum field.
#[derive(Default)]
pub(super) struct Checksum {
    sum: u64,
    len: u64,
}

impl Checksum {
    pub fn finish(mut self) -> u32 {
        while self.sum > 0xffff {
            self.sum = (self.sum & 0xffff) + (self.sum >> 16);
        }
        (self.sum + self.len) as u32
    }
}

impl Write for Checksum {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for &byte in bytes {
            self.sum += u64::from(byte) << (self.len % 2 * 8);
            self.len += 1;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
