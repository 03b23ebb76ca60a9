//! `.kpm` manifests, which say which archive serves each target.

use crate::archive::Header;
use crate::msgpack::{List, Parsed, Reader, required};
use crate::{Error, Result};

/// A checked manifest.
///
/// ```
/// use kpack_core::manifest::Manifest;
///
/// # let bytes = include_bytes!("../../test_assets/archives/test_partial.kpm");
/// let manifest = Manifest::parse(bytes)?;
/// let archive = manifest.archives().next().unwrap();
/// assert_eq!((archive.target, archive.file), ("gfx900", "test_noop.kpack"));
/// # Ok::<(), kpack_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Manifest<'a> {
    component: &'a str,
    prefix: &'a str,
    archives: List<'a, Listed<'a>>,
}

/// The archive that a manifest lists for one target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Listed<'a> {
    /// The target ID.
    pub target: &'a str,
    /// The archive's path, relative to the manifest.
    pub file: &'a str,
    /// The archive's length.
    pub size: Option<u64>,
    /// How many entries the archive has for the target.
    pub kernel_count: Option<u64>,
}

fn listed<'a>(reader: &mut Reader<'a>) -> Parsed<Listed<'a>> {
    let target = reader.str()?;
    let (mut file, mut size, mut kernel_count) = (None, None, None);
    reader.fields(3, |field, reader| {
        match field {
            "file" => file = Some(reader.str()?),
            "size" => size = Some(reader.uint()?),
            "kernel_count" => kernel_count = Some(reader.uint()?),
            _ => return Ok(false),
        }
        Ok(true)
    })?;
    Ok(Listed { target, file: required(file, "file")?, size, kernel_count })
}

impl<'a> Manifest<'a> {
    /// Parses a whole manifest file.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let (manifest, version) = Self::parse_map(Reader::new(bytes)).map_err(Error::Manifest)?;
        if version != Header::VERSION.into() {
            return Err(Error::UnsupportedVersion(version));
        }
        Ok(manifest)
    }

    fn parse_map(mut reader: Reader<'a>) -> Parsed<(Self, u64)> {
        let (mut component, mut prefix, mut archives) = ("", "", None);
        let mut version = Header::VERSION.into();
        reader.fields(1, |field, reader| {
            match field {
                "format_version" => version = reader.uint()?,
                "component_name" => component = reader.str()?,
                "prefix" => prefix = reader.str()?,
                "kpack_files" => {
                    let len = reader.map()?;
                    archives = Some(reader.items(len, listed)?);
                }
                _ => return Ok(false),
            }
            Ok(true)
        })?;
        Ok((Self { component, prefix, archives: required(archives, "kpack_files")? }, version))
    }

    /// The name of the component that the archives belong to.
    pub fn component(&self) -> &'a str {
        self.component
    }

    /// The install prefix that the component was built for.
    pub fn prefix(&self) -> &'a str {
        self.prefix
    }

    /// Each target with its archive, in file order.
    pub fn archives(&self) -> impl ExactSizeIterator<Item = Listed<'a>> + use<'a> {
        self.archives.clone()
    }
}
