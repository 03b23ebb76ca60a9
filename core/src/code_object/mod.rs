//! AMDGPU code objects, versions 4 to 6: what they hold, and their image in memory.
//!
//! Nothing here allocates or copies, but for the image that [`CodeObject::place`] writes.
//!
//! ```
//! use kpack_core::code_object::{CodeObject, Error};
//! use kpack_core::target::Target;
//!
//! /// Returns the address that a dispatch of `saxpy` names.
//! fn load<'a>(file: &'a [u8], gpu: &Target, base: u64, ram: &mut [u8]) -> Result<u64, Error<'a>> {
//!     let object = CodeObject::parse(file)?;
//!     object.place(gpu, base, ram, |_external| None)?;
//!     Ok(base + object.descriptor("saxpy")?.offset)
//! }
//!
//! let gpu = Target::parse("gfx1100").unwrap();
//! assert_eq!(load(b"not ELF", &gpu, 0, &mut []), Err(Error::NotACodeObject));
//! ```

mod descriptor;
mod elf;
mod error;
mod identity;
mod metadata;
mod notes;
mod place;
mod symbols;

pub use descriptor::Descriptor;
use elf::{FileHeader, PT_DYNAMIC, PT_LOAD, ProgramHeader, slice};
pub use error::Error;
use error::Result;
pub use identity::Identity;
pub use metadata::{Argument, Kernel, Metadata};
use notes::MetadataNotes;
use symbols::Dynamic;
pub use symbols::{Location, Symbol};

const ET_DYN: u16 = 3;
/// A kernel's first instruction must lie on such a boundary.
const ENTRY_ALIGNMENT: u64 = 256;

/// A linked code object whose segments and tables have been checked.
#[derive(Clone, Copy, Debug)]
pub struct CodeObject<'a> {
    file: &'a [u8],
    version: u8,
    identity: Identity,
    program_headers: &'a [[u8; ProgramHeader::SIZE]],
    image_size: u64,
    alignment: u64,
    dynamic: Dynamic<'a>,
}

/// A part of the image, and what the GPU may do with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Segment<'a> {
    /// Its offset from the image's base.
    pub address: u64,
    /// Its size in the image. What `data` does not cover is zero.
    pub size: u64,
    /// Its first bytes, before relocation.
    pub data: &'a [u8],
    /// Whether it may be read.
    pub readable: bool,
    /// Whether it may be written.
    pub writable: bool,
    /// Whether it may be executed.
    pub executable: bool,
}

impl<'a> CodeObject<'a> {
    /// Checks the header, the segments and the dynamic section. Metadata waits until asked for.
    pub fn parse(file: &'a [u8]) -> Result<'static, Self> {
        let header = file.get(..64).and_then(|start| FileHeader::parse(start).ok());
        let (_, header) = header.ok_or(Error::NotACodeObject)?;
        if header.kind != ET_DYN {
            return Err(Error::NotLinked);
        }
        if !(2..=4).contains(&header.abi_version) {
            return Err(Error::UnsupportedVersion(u16::from(header.abi_version) + 2));
        }
        if usize::from(header.program_header_size) != ProgramHeader::SIZE {
            return Err(Error::Damaged("program headers"));
        }
        let table_size = u64::from(header.program_header_count) * ProgramHeader::SIZE as u64;
        let table = slice(file, header.program_headers, table_size, "program headers")?;
        let mut object = Self {
            file,
            version: header.abi_version + 2,
            identity: Identity::new(header.flags),
            program_headers: table.as_chunks().0,
            image_size: 0,
            alignment: ENTRY_ALIGNMENT,
            dynamic: Dynamic::default(),
        };
        object.measure()?;
        if let Some(dynamic) = object.headers(PT_DYNAMIC).next() {
            let section = slice(file, dynamic.offset, dynamic.file_size, "dynamic section")?;
            object.dynamic = Dynamic::parse(section, |address| object.file_from(address))?;
        }
        Ok(object)
    }

    /// Finds the image's size and alignment. Segments must ascend, so they cannot overlap.
    fn measure(&mut self) -> Result<'static, ()> {
        for segment in self.headers(PT_LOAD) {
            slice(self.file, segment.offset, segment.file_size, "segment")?;
            let is_sound = segment.address >= self.image_size
                && segment.file_size <= segment.memory_size
                && segment.alignment & segment.alignment.wrapping_sub(1) == 0;
            let end = segment.address.checked_add(segment.memory_size).filter(|_| is_sound);
            self.image_size = end.ok_or(Error::Damaged("segment"))?;
            self.alignment = self.alignment.max(segment.alignment);
        }
        if self.image_size == 0 { Err(Error::Damaged("program headers")) } else { Ok(()) }
    }

    fn headers(&self, kind: u32) -> impl Iterator<Item = ProgramHeader> + use<'a> {
        self.program_headers.iter().map(ProgramHeader::new).filter(move |it| it.kind == kind)
    }

    /// The file's bytes from an address in the image to the end of its segment's data.
    fn file_from(&self, address: u64) -> Option<&'a [u8]> {
        let segment = self.segments().take_while(|segment| segment.address <= address).last()?;
        segment.data.get(usize::try_from(address - segment.address).ok()?..)
    }

    /// The code object version: 4, 5 or 6.
    pub fn version(&self) -> u8 {
        self.version
    }

    /// The processor and features that it was built for.
    pub fn identity(&self) -> Identity {
        self.identity
    }

    /// The bytes that its image takes.
    pub fn image_size(&self) -> u64 {
        self.image_size
    }

    /// What the image's base must be a multiple of.
    pub fn alignment(&self) -> u64 {
        self.alignment
    }

    /// The loaded segments, in ascending order. They do not overlap.
    pub fn segments(&self) -> impl Iterator<Item = Segment<'a>> + use<'a> {
        let file = self.file;
        self.headers(PT_LOAD).map(move |header| Segment {
            address: header.address,
            size: header.memory_size,
            data: slice(file, header.offset, header.file_size, "segment").unwrap_or_default(),
            readable: header.flags & 4 != 0,
            writable: header.flags & 2 != 0,
            executable: header.flags & 1 != 0,
        })
    }

    /// The dynamic symbols, without the null one.
    pub fn symbols(&self) -> impl Iterator<Item = Result<'static, Symbol<'a>>> + use<'a> {
        let dynamic = self.dynamic;
        dynamic.symbols.iter().skip(1).map(move |record| dynamic.symbol(record))
    }

    /// The dynamic symbol with this name.
    pub fn symbol(&self, name: &str) -> Option<Symbol<'a>> {
        self.dynamic.find(name, "")
    }

    /// The descriptor of a kernel, given its name with or without `.kd`.
    pub fn descriptor<'n>(&self, kernel: &'n str) -> Result<'n, Descriptor> {
        let symbol = self.dynamic.find(kernel.strip_suffix(".kd").unwrap_or(kernel), ".kd");
        let Some(Symbol { location: Location::Image(offset), .. }) = symbol else {
            return Err(Error::NoKernel(kernel));
        };
        let bytes = self.file_from(offset).and_then(<[u8]>::first_chunk);
        let is_sound = |it: &Descriptor| {
            let holds_entry = |code: Segment<'_>| it.entry.wrapping_sub(code.address) < code.size;
            offset.is_multiple_of(Descriptor::SIZE as u64)
                && it.entry.is_multiple_of(ENTRY_ALIGNMENT)
                && self.segments().filter(|segment| segment.executable).any(holds_entry)
        };
        let descriptor = bytes.map(|bytes| Descriptor::new(offset, bytes)).filter(is_sound);
        descriptor.ok_or(Error::Damaged("kernel descriptor"))
    }

    /// Finds and checks the kernels' metadata, in however many notes it is.
    pub fn metadata(&self) -> Result<'static, Metadata<'a>> {
        Metadata::parse(MetadataNotes::new(self.file, self.program_headers))
    }
}
