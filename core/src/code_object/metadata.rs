//! The metadata notes: what each kernel needs in order to be launched.

use super::error::{Error, Result};
use super::notes::MetadataNotes;
use crate::Malformed;
use crate::msgpack::{List, Parsed, Reader, required};

/// The checked metadata of a code object.
#[derive(Clone, Debug)]
pub struct Metadata<'a> {
    first: Part<'a>,
    /// The notes after the first. They have been checked, and are parsed again on demand.
    later: MetadataNotes<'a>,
    kernel_count: usize,
    printf_count: usize,
}

/// What one note says.
#[derive(Clone, Debug)]
struct Part<'a> {
    version: List<'a, u64>,
    target: &'a str,
    kernels: List<'a, Kernel<'a>>,
    printf: List<'a, &'a str>,
}

/// One kernel. Sizes are in bytes.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Kernel<'a> {
    /// Its name, as the compiler mangled it.
    pub name: &'a str,
    /// The name of its descriptor: `<name>.kd`.
    pub symbol: &'a str,
    /// `normal`, or `init` or `fini` for one to run after loading or before unloading.
    pub kind: &'a str,
    /// The size of its arguments.
    pub kernarg_size: u32,
    /// Their alignment.
    pub kernarg_alignment: u32,
    /// Fixed LDS per work-group.
    pub group_size: u32,
    /// Fixed scratch per work-item.
    pub private_size: u32,
    /// 32 or 64.
    pub wavefront_size: u32,
    /// Scalar registers per wavefront.
    pub sgpr_count: u32,
    /// Vector registers per work-item.
    pub vgpr_count: u32,
    /// Accumulation registers per work-item.
    pub agpr_count: u32,
    /// The most work-items in a work-group.
    pub max_workgroup_size: u32,
    /// The only work-group shape that it may be launched with.
    pub required_workgroup_size: Option<[u32; 3]>,
    /// Whether it needs more scratch than `private_size`.
    pub uses_dynamic_stack: bool,
    /// Whether its GPU counts the groups along y and z in 16 bits, as gfx12 does.
    pub(crate) has_short_grid: bool,
    arguments: List<'a, Argument<'a>>,
}

/// One argument of a kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Argument<'a> {
    /// Where it lies among the arguments.
    pub offset: u32,
    /// Its size in bytes.
    pub size: u32,
    /// Such as `by_value` or `global_buffer`. The launcher fills those that start with `hidden_`.
    pub value_kind: &'a str,
    /// Its name in the source.
    pub name: Option<&'a str>,
    /// Its type in the source.
    pub type_name: Option<&'a str>,
    /// What a pointer points into, such as `global`.
    pub address_space: Option<&'a str>,
    /// The alignment of what a `dynamic_shared_pointer` points at.
    pub pointee_alignment: Option<u32>,
}

fn number(reader: &mut Reader<'_>) -> Parsed<u32> {
    u32::try_from(reader.uint()?).map_err(|_| Malformed::NotAnInteger)
}

/// The items of one list from each note in turn.
struct Joined<'a, T> {
    current: List<'a, T>,
    later: MetadataNotes<'a>,
    list_of: fn(&Part<'a>) -> List<'a, T>,
    len: usize,
}

impl<T> Iterator for Joined<'_, T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.len = self.len.checked_sub(1)?;
        while self.current.len() == 0 {
            self.current = (self.list_of)(&Part::parse(self.later.try_next().ok()??).ok()?);
        }
        self.current.next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.len, Some(self.len))
    }
}

impl<T> ExactSizeIterator for Joined<'_, T> {}

impl<'a> Part<'a> {
    // One copy for all callers keeps firmware small.
    #[inline(never)]
    fn parse(note: &'a [u8]) -> Parsed<Self> {
        let mut version = List::default();
        let mut printf = List::default();
        let mut target = "";
        let mut kernels = None;
        Reader::new(note).fields(1, |key, reader| {
            match key {
                "amdhsa.version" => version = reader.list(Reader::uint)?,
                "amdhsa.target" => target = reader.str()?,
                "amdhsa.kernels" => kernels = Some(reader.list(Kernel::parse)?),
                "amdhsa.printf" => printf = reader.list(Reader::str)?,
                _ => return Ok(false),
            }
            Ok(true)
        })?;
        Ok(Self { version, target, kernels: required(kernels, "amdhsa.kernels")?, printf })
    }
}

impl<'a> Metadata<'a> {
    pub(super) fn parse(mut notes: MetadataNotes<'a>) -> Result<'static, Self> {
        let mut metadata = None;
        while let Some(note) = notes.try_next()? {
            let part = Part::parse(note).map_err(Error::Metadata)?;
            let (kernels, formats) = (part.kernels.len(), part.printf.len());
            let first =
                || Self { first: part, later: notes.clone(), kernel_count: 0, printf_count: 0 };
            let metadata = metadata.get_or_insert_with(first);
            metadata.kernel_count += kernels;
            metadata.printf_count += formats;
        }
        metadata.ok_or(Error::NoMetadata)
    }

    fn joined<T>(&self, list_of: fn(&Part<'a>) -> List<'a, T>, len: usize) -> Joined<'a, T> {
        Joined { current: list_of(&self.first), later: self.later.clone(), list_of, len }
    }

    /// The metadata's major and minor version: (1, 1) in code object v4, (1, 2) after.
    pub fn version(&self) -> (u64, u64) {
        let mut parts = self.first.version.clone();
        (parts.next().unwrap_or(0), parts.next().unwrap_or(0))
    }

    /// The ISA name, such as `amdgcn-amd-amdhsa--gfx90a:xnack-`.
    pub fn target(&self) -> &'a str {
        self.first.target
    }

    /// Every kernel, in the order of the notes.
    pub fn kernels(&self) -> impl ExactSizeIterator<Item = Kernel<'a>> + use<'a> {
        let has_short_grid = self.target().as_bytes().starts_with(b"amdgcn-amd-amdhsa--gfx12");
        let kernels = self.joined(|part| part.kernels.clone(), self.kernel_count);
        kernels.map(move |kernel| Kernel { has_short_grid, ..kernel })
    }

    /// The format strings of the kernels' `printf` calls.
    pub fn printf_formats(&self) -> impl ExactSizeIterator<Item = &'a str> + use<'a> {
        self.joined(|part| part.printf.clone(), self.printf_count)
    }
}

impl<'a> Kernel<'a> {
    fn parse(reader: &mut Reader<'a>) -> Parsed<Self> {
        let mut kernel = Self { kind: "normal", ..Self::default() };
        reader.fields(3, |key, reader| kernel.read_field(key, reader))?;
        required(kernel.name.bytes().next(), ".name")?;
        required(kernel.symbol.bytes().next(), ".symbol")?;
        Ok(kernel)
    }

    fn read_field(&mut self, key: &str, reader: &mut Reader<'a>) -> Parsed<bool> {
        if let Some(field) = self.number_field(key) {
            *field = number(reader)?;
            return Ok(true);
        }
        match key {
            ".name" => self.name = reader.str()?,
            ".symbol" => self.symbol = reader.str()?,
            ".kind" => self.kind = reader.str()?,
            ".args" => self.arguments = reader.list(Argument::parse)?,
            ".uses_dynamic_stack" => self.uses_dynamic_stack = reader.bool()?,
            ".reqd_workgroup_size" => {
                let mut sizes = reader.list(number)?;
                self.required_workgroup_size = Some([(); 3].map(|()| sizes.next().unwrap_or(1)));
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn number_field(&mut self, key: &str) -> Option<&mut u32> {
        Some(match key {
            ".kernarg_segment_size" => &mut self.kernarg_size,
            ".kernarg_segment_align" => &mut self.kernarg_alignment,
            ".group_segment_fixed_size" => &mut self.group_size,
            ".private_segment_fixed_size" => &mut self.private_size,
            ".wavefront_size" => &mut self.wavefront_size,
            ".sgpr_count" => &mut self.sgpr_count,
            ".vgpr_count" => &mut self.vgpr_count,
            ".agpr_count" => &mut self.agpr_count,
            ".max_flat_workgroup_size" => &mut self.max_workgroup_size,
            _ => return None,
        })
    }

    /// Its arguments in order, the hidden ones too.
    pub fn arguments(&self) -> impl ExactSizeIterator<Item = Argument<'a>> + use<'a> {
        self.arguments.clone()
    }
}

impl<'a> Argument<'a> {
    fn parse(reader: &mut Reader<'a>) -> Parsed<Self> {
        let mut argument = Self::default();
        reader.fields(5, |key, reader| {
            match key {
                ".offset" => argument.offset = number(reader)?,
                ".size" => argument.size = number(reader)?,
                ".value_kind" => argument.value_kind = reader.str()?,
                ".name" => argument.name = Some(reader.str()?),
                ".type_name" => argument.type_name = Some(reader.str()?),
                ".pointee_align" => argument.pointee_alignment = Some(number(reader)?),
                ".address_space" => argument.address_space = Some(reader.str()?),
                _ => return Ok(false),
            }
            Ok(true)
        })?;
        Ok(argument)
    }
}
