//! Laying a code object out at a base address, ready to upload.

use super::CodeObject;
use super::elf::quad;
use super::error::{Error, Result};
use super::symbols::{Location, Record};
use crate::target::Target;

const R_NONE: u32 = 0;
const R_ABS32_LO: u32 = 1;
const R_ABS32_HI: u32 = 2;
const R_ABS64: u32 = 3;
const R_ABS32: u32 = 6;
const R_RELATIVE64: u32 = 13;

type Resolver<'r> = &'r mut dyn FnMut(&str) -> Option<u64>;

impl<'a> CodeObject<'a> {
    /// Fails unless `gpu` can run this code.
    pub(crate) fn check_runs_on(&self, gpu: &Target<'_>) -> Result<'static, ()> {
        if self.identity.runs_on(gpu) { Ok(()) } else { Err(Error::WrongGpu(self.identity)) }
    }

    /// Writes the image that belongs at `base` on `gpu` to the start of `buffer`, and returns it.
    ///
    /// `resolve` gives the address of each external symbol that a relocation names, even a weak
    /// one, and may be asked more than once. After a failure the buffer's contents mean nothing.
    pub fn place<'b>(
        &self,
        gpu: &Target<'_>,
        base: u64,
        buffer: &'b mut [u8],
        mut resolve: impl FnMut(&str) -> Option<u64>,
    ) -> Result<'a, &'b mut [u8]> {
        self.check_runs_on(gpu)?;
        let image = self.fit(base, buffer)?;
        self.fill(image).ok_or(Error::Damaged("segment"))?;
        self.relocate(base, image, &mut resolve)?;
        Ok(image)
    }

    fn fit<'b>(&self, base: u64, buffer: &'b mut [u8]) -> Result<'static, &'b mut [u8]> {
        if base & (self.alignment - 1) != 0 {
            return Err(Error::MisalignedBase(self.alignment));
        }
        base.checked_add(self.image_size).ok_or(Error::BaseTooHigh)?;
        let needed = usize::try_from(self.image_size);
        let needed = needed.map_err(|_| Error::Unaddressable(self.image_size))?;
        buffer.get_mut(..needed).ok_or(Error::BufferTooSmall { needed })
    }

    /// Copies the segments and zeroes the rest, writing each byte once.
    fn fill(&self, image: &mut [u8]) -> Option<()> {
        let mut filled = 0;
        for segment in self.segments() {
            let start = usize::try_from(segment.address).ok()?;
            image.get_mut(filled..start)?.fill(0);
            image.get_mut(start..)?.get_mut(..segment.data.len())?.copy_from_slice(segment.data);
            filled = start + segment.data.len();
        }
        image.get_mut(filled..)?.fill(0);
        Some(())
    }

    fn relocate(&self, base: u64, image: &mut [u8], resolve: Resolver<'_>) -> Result<'a, ()> {
        for relocation in self.dynamic.relocations {
            let (info, addend) = (quad(relocation, 1), quad(relocation, 2));
            let (kind, symbol) = (info as u32, (info >> 32) as usize);
            let origin = match kind {
                R_NONE => continue,
                R_RELATIVE64 => base,
                R_ABS64 | R_ABS32 | R_ABS32_LO | R_ABS32_HI if symbol == 0 => 0,
                R_ABS64 | R_ABS32 | R_ABS32_LO | R_ABS32_HI => {
                    let symbol = self.dynamic.symbols.get(symbol);
                    self.address_of(symbol.ok_or(Error::Damaged("relocation"))?, base, resolve)?
                }
                _ => return Err(Error::UnsupportedRelocation(kind)),
            };
            let value = origin.wrapping_add(addend);
            let place =
                usize::try_from(quad(relocation, 0)).ok().and_then(|at| image.get_mut(at..));
            let written = match kind {
                R_ABS64 | R_RELATIVE64 => store(place, value.to_le_bytes()),
                R_ABS32_HI => store(place, ((value >> 32) as u32).to_le_bytes()),
                _ => store(place, (value as u32).to_le_bytes()),
            };
            written.ok_or(Error::Damaged("relocation"))?;
        }
        Ok(())
    }

    #[inline]
    fn address_of(&self, symbol: &Record, base: u64, resolve: Resolver<'_>) -> Result<'a, u64> {
        match Location::of(symbol) {
            Location::Image(offset) => Ok(base.wrapping_add(offset)),
            Location::Absolute(address) => Ok(address),
            Location::External => {
                let name = self.dynamic.symbol(symbol)?.name;
                resolve(name).ok_or(Error::UnresolvedSymbol(name))
            }
        }
    }
}

fn store<const N: usize>(place: Option<&mut [u8]>, value: [u8; N]) -> Option<()> {
    *place?.first_chunk_mut()? = value;
    Some(())
}
