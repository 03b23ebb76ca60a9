//! Telling what a file is. A new format that holds GPU code starts here.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use kpack_base::input::Input;
use kpack_base::{Error, InFile, Refusal, Result};
use kpack_core::archive::Header;

use crate::bundle::{self, Bundle};
use crate::elf::{self, ObjectFile};
use crate::host_binary::{FatBinary, Format};
use crate::pe::Pe;
use crate::sections::{GpuCode, Sections};
use crate::split_binary::SplitBinary;
use crate::static_library;

/// Enough for every magic.
const START_BYTES: usize = Header::TAGGED_LEN;
/// Enough for the section headers of a Windows object file.
const COFF_HEADERS: u64 = 4096;
/// Where an ELF file states its machine, and the value for AMD's GPUs.
const MACHINE: std::ops::Range<usize> = 18..20;
const EM_AMDGPU: [u8; 2] = object::elf::EM_AMDGPU.0.to_le_bytes();

/// What something in a tree is. Files are told apart by content, never by extension.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// A folder. It comes before what it holds.
    Directory,
    /// A symbolic link with this text.
    Symlink(PathBuf),
    /// An executable or shared library that holds GPU code.
    Fat,
    /// An executable or shared library whose GPU code has moved to archives.
    Split,
    /// A `.kpack` archive.
    Archive,
    /// A kernel database's file in packed form, which its library opens through the shim.
    PackedFile,
    /// An offload bundle that is a file of its own.
    Bundle,
    /// A code object that is a file of its own.
    CodeObject,
    /// An object file that holds GPU code.
    Object,
    /// A static library that holds GPU code.
    StaticLibrary,
    /// It may hold GPU code in a form that kpack does not read. The text says what it is.
    Unexamined(&'static str),
    /// Any other file, or one that cannot be read.
    Other,
    /// A device, FIFO or socket. It is not opened.
    Special,
}

/// What a file is, with what has been read of a host binary.
#[derive(Debug)]
pub enum FileType {
    /// An executable or shared library that holds GPU code.
    Fat(Box<FatBinary>),
    /// One whose GPU code has moved to archives.
    Split(SplitBinary),
    /// Another ELF or PE file, or one too damaged to show that it has GPU code.
    OtherBinary,
    /// Anything else, of which only the kind is known.
    Plain(Kind),
}

impl FileType {
    /// Reads only headers and wrappers.
    pub fn of(input: &Input) -> Result<Self> {
        let mut start = [0; START_BYTES];
        let start = &mut start[..input.len().min(START_BYTES as u64) as usize];
        input.read_exact_at(0, start)?;
        // Text may start with a magic by chance, but has no zero byte.
        let is_binary = start.iter().take(Header::LEN).any(|&byte| byte == 0);
        Ok(match &*start {
            _ if Header::is_of_packed_file(start) => Self::Plain(Kind::PackedFile),
            [0x7f, b'E', b'L', b'F', ..] if start.get(MACHINE) == Some(&EM_AMDGPU) => {
                Self::Plain(Kind::CodeObject)
            }
            [0x7f, b'E', b'L', b'F', ..] => {
                let elf = elf::inspect(input).in_file(input.path())?;
                match Self::of_binary(input, elf, Format::Elf)? {
                    Self::OtherBinary => Self::of_other_elf(input)?,
                    with_code => with_code,
                }
            }
            [b'M', b'Z', ..] => Self::of_binary(input, Pe::read(input)?, Format::Pe)?,
            _ if is_binary && start.starts_with(Header::MAGIC) => Self::Plain(Kind::Archive),
            _ if is_binary && kpack_core::bundle::Bundle::has_magic(start) => {
                Self::Plain(Kind::Bundle)
            }
            _ if start.starts_with(b"!<arch>\ndebian-binary") => {
                Self::Plain(Kind::Unexamined("a Debian package"))
            }
            _ if start.starts_with(&object::archive::MAGIC) => {
                Self::Plain(Self::kind_of_library(input)?)
            }
            _ => Self::Plain(container(start, input.path()).map_or(Kind::Other, Kind::Unexamined)),
        })
    }

    fn of_binary<S: Sections>(
        input: &Input,
        table: Option<S>,
        format: fn(S) -> Format,
    ) -> Result<Self> {
        let Some(table) = table else { return Ok(Self::OtherBinary) };
        Ok(match table.gpu_code(input).in_file(input.path())? {
            Some(GpuCode::Fat(index, section)) => {
                let has_wrappers = table.stored(S::WRAPPERS).next().is_some();
                let format = format(table);
                Self::Fat(Box::new(FatBinary { section, index, has_wrappers, format }))
            }
            Some(GpuCode::Split(split)) => Self::Split(split),
            None => Self::OtherBinary,
        })
    }

    fn of_other_elf(input: &Input) -> Result<Self> {
        Ok(if ObjectFile::read(input)?.is_some() {
            Self::Plain(Kind::Object)
        } else if elf::has_offloading_section(input)? {
            Self::Plain(Kind::Unexamined("a binary with code in .llvm.offloading"))
        } else {
            Self::OtherBinary
        })
    }

    fn kind_of_library(input: &Input) -> Result<Kind> {
        let members = match static_library::members(input) {
            Err(error) if error.raw_os_error().is_none() => {
                return Ok(Kind::Unexamined("a static library that is damaged or past a limit"));
            }
            members => members?,
        };
        let input = Arc::new(input.try_clone()?);
        let mut kind = Kind::Other;
        for member in members {
            let own = input.window(member.range)?;
            match Self::of_other_elf(&own)? {
                Self::Plain(Kind::Object) => return Ok(Kind::StaticLibrary),
                Self::Plain(Kind::Unexamined(_)) => {
                    kind = Kind::Unexamined("a static library with code in .llvm.offloading")
                }
                _ if is_coff_with_bundles(&own.read_start(COFF_HEADERS)?) => {
                    kind = Kind::Unexamined("a Windows static library with GPU code")
                }
                _ => {}
            }
        }
        Ok(kind)
    }
}

/// Whether [`FileType::of`] would read on in a file that starts with these bytes.
pub fn may_hold_code(start: &[u8]) -> bool {
    let magics = [b"\x7fELF", &b"MZ"[..], Header::MAGIC, &object::archive::MAGIC];
    magics.iter().any(|magic| start.starts_with(magic))
        || kpack_core::bundle::Bundle::has_magic(start)
}

/// Whether these are the headers of a Windows object file with a section for bundles.
fn is_coff_with_bundles(start: &[u8]) -> bool {
    start.starts_with(&object::pe::IMAGE_FILE_MACHINE_AMD64.0.to_le_bytes())
        && memchr::memmem::find(start, b".hip_fat").is_some()
}

/// What a package or compressed file is called, if it is one that may hold libraries.
fn container(start: &[u8], path: &Path) -> Option<&'static str> {
    let has_ending =
        |ending: &str| path.as_os_str().as_encoded_bytes().ends_with(ending.as_bytes());
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    let is_digest = name.len() == 64 && name.iter().all(u8::is_ascii_hexdigit);
    match start {
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Some("a zstd file"),
        [0xed, 0xab, 0xee, 0xdb, ..] => Some("an RPM package"),
        [b'P', b'K', 3, 4, ..] if has_ending(".whl") => {
            Some("a wheel, which is read only when it is named itself")
        }
        [b'P', b'K', 3, 4, ..] if has_ending(".conda") => Some("a conda package"),
        [b'P', b'K', 3, 4, ..] if has_ending(".zip") => {
            Some("a zip file, which is read only when it is named itself")
        }
        [0x1f, 0x8b, ..] if is_digest => Some(
            "a layer of an image, which is read only if the image is named itself and is in Docker's or OCI's form",
        ),
        _ if [".tar.xz", ".txz", ".tar.bz2", ".tbz2"].into_iter().any(has_ending) => {
            Some("a tar file, which is read only if it is plain or compressed with gzip or zstd")
        }
        _ => [".tar", ".tar.gz", ".tgz"]
            .into_iter()
            .any(has_ending)
            .then_some("a tar file, which is read only when it is named itself"),
    }
}

/// Whether a host binary holds a code object as plain data, as `.incbin` makes. This reads all of it.
pub fn embeds_code_object(input: &Input) -> Result<bool> {
    const STEP: u64 = 1 << 20;
    const HEADER: usize = 64;
    /// A 64-bit ELF file for AMD's HSA.
    const IDENT: &[u8] = b"\x7fELF\x02\x01\x01\x40";
    /// The shim embeds an empty object for gfx601, and so does every program that embeds the shim.
    const PLACEHOLDER_MACHINE: u8 = 0x21;
    let is_object =
        |header: &[u8; HEADER]| header[MACHINE] == EM_AMDGPU && header[48] != PLACEHOLDER_MACHINE;
    let mut bytes = Vec::new();
    for start in (0..input.len()).step_by(STEP as usize) {
        input.read_reusing(start..input.len().min(start + STEP + HEADER as u64), &mut bytes)?;
        if memchr::memmem::find_iter(&bytes, IDENT)
            .any(|found| bytes[found..].first_chunk().is_some_and(is_object))
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Reads a file that must be a split binary.
pub fn read_split_binary(input: &Input) -> Result<SplitBinary> {
    match FileType::of(input)? {
        FileType::Split(split) => Ok(split),
        _ => Err(Refusal::NothingToDo.because("it is not a split binary").in_file(input.path())),
    }
}

fn bundles_of_object(input: &Arc<Input>, range: std::ops::Range<u64>) -> Result<Vec<Bundle>> {
    let own = input.window(range.clone())?;
    ObjectFile::read(&own)?.map_or(Ok(Vec::new()), |file| file.bundles(&own, input, range.start))
}

/// The bundles of a fat binary, an object file, a static library, or a file that is a bundle.
pub fn read_bundles(input: &Arc<Input>) -> Result<Vec<Bundle>> {
    match FileType::of(input)? {
        FileType::Fat(fat) => bundle::read_all(input, fat.section),
        FileType::Plain(Kind::Bundle) => bundle::read_all(input, 0..input.len()),
        FileType::Plain(Kind::Object) => {
            bundles_of_object(input, 0..input.len()).in_file(input.path())
        }
        FileType::Plain(Kind::StaticLibrary) => {
            let mut bundles = Vec::new();
            for member in static_library::members(input).in_file(input.path())? {
                bundles.extend(bundles_of_object(input, member.range).in_file(input.path())?);
            }
            Ok(bundles)
        }
        FileType::Split(_) => {
            let cause = "it is split and holds no bundles; `kpack extract` follows its marker";
            Err(Refusal::NothingToDo.because(cause).in_file(input.path()))
        }
        _ => Err(Error::malformed("it holds no offload bundle").in_file(input.path())),
    }
}
