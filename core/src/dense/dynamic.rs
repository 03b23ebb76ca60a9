//! Building `.dynsym`, `.dynstr`, `.gnu.hash` and `.hash` from `.symtab`, as lld does.

use alloc::vec::Vec;

use super::symbols::{Names, SYMBOL_LEN, Symbol};
use crate::{Error, Result};

/// The second bit of a name in the Bloom filter comes from its hash shifted by this.
const BLOOM_SHIFT: u32 = 26;

struct Exported<'a> {
    /// With the name's offset in `.dynstr`.
    symbol: Symbol,
    name: &'a [u8],
    gnu_hash: u32,
    elf_hash: u32,
}

/// The symbols that are not local, in the order of `.dynsym`.
pub(super) struct Tables<'a> {
    symbols: Vec<Exported<'a>>,
    undefined: usize,
    strings_len: usize,
}

/// The GNU and System V hashes of a name, before the second is cut to 28 bits.
#[derive(Clone, Copy)]
struct Hashes<'a> {
    name: &'a [u8],
    gnu: u32,
    elf: u32,
}

impl<'a> Hashes<'a> {
    const EMPTY: Self = Self { name: &[], gnu: 5381, elf: 0 };

    /// A descriptor's name is its kernel's and `.kd`, so half of all names go on from the last.
    fn next(self, name: &'a [u8]) -> Self {
        let (Self { mut gnu, mut elf, .. }, rest) =
            name.strip_prefix(self.name).map_or((Self::EMPTY, name), |rest| (self, rest));
        for &byte in rest {
            gnu = gnu.wrapping_mul(33).wrapping_add(byte.into());
            elf = (elf << 4).wrapping_add(byte.into());
            elf ^= elf >> 24 & 0xf0;
        }
        Self { name, gnu, elf }
    }
}

fn put(words: &mut [[u8; 4]], index: usize, value: u32) -> Option<()> {
    words.get_mut(index).map(|word| *word = value.to_le_bytes())
}

impl<'a> Tables<'a> {
    pub fn of(table: &[[u8; SYMBOL_LEN]], mut names: Names<'a>) -> Result<Self> {
        let exported = || table.iter().map(Symbol::parse).filter(|symbol| !symbol.is_local());
        let mut symbols = Vec::new();
        symbols.try_reserve_exact(exported().count()).map_err(|_| Error::OutOfMemory)?;
        let mut strings_len = 1;
        let mut hashes = Hashes::EMPTY;
        for symbol in exported() {
            let name = names.get(symbol.name).ok_or(Error::BadFrame)?;
            let offset = u32::try_from(strings_len).map_err(|_| Error::BadFrame)?;
            hashes = hashes.next(name);
            symbols.push(Exported {
                symbol: Symbol { name: offset, ..symbol },
                name,
                gnu_hash: hashes.gnu,
                elf_hash: hashes.elf & 0x0fff_ffff,
            });
            strings_len += name.len() + 1;
        }
        let undefined = symbols.iter().filter(|it| it.symbol.section() == 0).count();
        let mut tables = Self { symbols, undefined, strings_len };
        let buckets = tables.gnu_buckets();
        let bucket = |it: &Exported<'_>| {
            if it.symbol.section() == 0 { 0 } else { 1 + u64::from(it.gnu_hash % buckets) }
        };
        tables.symbols.sort_unstable_by_key(|it| bucket(it) << 32 | u64::from(it.symbol.name));
        Ok(tables)
    }

    fn defined(&self) -> &[Exported<'a>] {
        self.symbols.get(self.undefined..).unwrap_or_default()
    }

    fn gnu_buckets(&self) -> u32 {
        (self.defined().len() / 4).max(1) as u32
    }

    fn bloom_words(&self) -> usize {
        (self.defined().len() * 12 / 64 + 1).next_power_of_two()
    }

    /// Of `.dynsym`, `.dynstr`, `.gnu.hash` and `.hash`.
    pub fn sizes(&self) -> [usize; 4] {
        let count = 1 + self.symbols.len();
        let gnu_words =
            4 + 2 * self.bloom_words() + self.gnu_buckets() as usize + self.defined().len();
        [count * SYMBOL_LEN, self.strings_len, 4 * gnu_words, 4 * (2 + 2 * count)]
    }

    /// Fills those of the four that are not empty. Each must have its size.
    pub fn write(&self, sections: [&mut [u8]; 4]) -> Option<()> {
        let writers =
            [Self::write_symbols, Self::write_strings, Self::write_gnu_hash, Self::write_hash];
        for ((section, size), write) in sections.into_iter().zip(self.sizes()).zip(writers) {
            if !section.is_empty() {
                (section.len() == size).then(|| section.fill(0))?;
                write(self, section)?;
            }
        }
        Some(())
    }

    fn write_symbols(&self, section: &mut [u8]) -> Option<()> {
        for (bytes, exported) in
            section.as_chunks_mut().0.get_mut(1..)?.iter_mut().zip(&self.symbols)
        {
            exported.symbol.write(bytes);
        }
        Some(())
    }

    fn write_strings(&self, section: &mut [u8]) -> Option<()> {
        for Exported { symbol, name, .. } in &self.symbols {
            section.get_mut(symbol.name as usize..)?.get_mut(..name.len())?.copy_from_slice(name);
        }
        Some(())
    }

    fn write_gnu_hash(&self, section: &mut [u8]) -> Option<()> {
        let (bucket_count, first) = (self.gnu_buckets(), 1 + self.undefined as u32);
        let (header, rest) = section.split_at_mut_checked(16)?;
        let (bloom, rest) = rest.split_at_mut_checked(8 * self.bloom_words())?;
        let bloom = bloom.as_chunks_mut().0;
        let (buckets, chains) =
            rest.as_chunks_mut().0.split_at_mut_checked(bucket_count as usize)?;
        for (index, value) in
            [bucket_count, first, bloom.len() as u32, BLOOM_SHIFT].into_iter().enumerate()
        {
            put(header.as_chunks_mut().0, index, value)?;
        }
        // Backwards, so that each bucket ends up with its first symbol.
        let mut later_bucket = None;
        for (index, &Exported { gnu_hash: hash, .. }) in self.defined().iter().enumerate().rev() {
            let word = bloom.get_mut((hash / 64) as usize & (bloom.len() - 1))?;
            *word = (u64::from_le_bytes(*word) | 1 << (hash % 64) | 1 << (hash >> BLOOM_SHIFT))
                .to_le_bytes();
            let bucket = hash % bucket_count;
            let ends_chain = later_bucket.replace(bucket) != Some(bucket);
            put(chains, index, hash & !1 | u32::from(ends_chain))?;
            put(buckets, bucket as usize, first + index as u32)?;
        }
        Some(())
    }

    fn write_hash(&self, section: &mut [u8]) -> Option<()> {
        let count = 1 + self.symbols.len() as u32;
        let (header, rest) = section.as_chunks_mut().0.split_at_mut_checked(2)?;
        let (buckets, chains) = rest.split_at_mut_checked(count as usize)?;
        header.fill(count.to_le_bytes());
        for (exported, index) in self.symbols.iter().zip(1_u32..) {
            let bucket = buckets.get_mut((exported.elf_hash % count) as usize)?;
            *chains.get_mut(index as usize)? = core::mem::replace(bucket, index.to_le_bytes());
        }
        Some(())
    }
}
