//! What one file of a Tensile database holds, if its library could load it at all.

use std::collections::BTreeSet;

use kpack_base::{Error, ErrorKind, Result};
use kpack_binary::{TensileTable, code_object_sections};
use kpack_core::archive::checksum;
use kpack_core::bundle::Bundle;
use kpack_core::code_object::{self, CodeObject};

use crate::found::Found;
use crate::targets::TargetId;

/// A kernel's name. A database has hundreds of thousands, of a kilobyte each.
pub(crate) type NameHash = u32;

#[derive(Clone, Debug)]
pub(crate) struct Table {
    pub has_library: bool,
    pub parts: Vec<String>,
    pub processors: BTreeSet<String>,
    pub kernels: BTreeSet<NameHash>,
}

/// One code object.
#[derive(Clone, Debug)]
pub(crate) struct Code {
    /// What its bundle files it under, if it is in one.
    pub label: Option<TargetId>,
    /// What its ELF flags say.
    pub target: TargetId,
    pub version: u8,
    pub kernels: BTreeSet<NameHash>,
    /// Whether some kernel is no matrix product, all of which name their macro tile.
    pub has_helpers: bool,
}

#[derive(Debug)]
pub(crate) enum Loadable {
    Table(Table),
    Code {
        objects: Vec<Code>,
        /// The version of the compressed bundle that HIP is given, if it is one.
        compression: Option<u16>,
    },
}

impl Loadable {
    /// An error of the kind `NotImplemented` means that this release cannot tell.
    pub fn read(file: &Found, is_table: bool) -> Result<Self> {
        if file.len == 0 {
            return Err(Error::malformed("it is empty"));
        }
        let (bytes, compression) = file.decode()?;
        if is_table {
            let TensileTable { has_library, parts, processors, kernels } =
                TensileTable::parse(&bytes)?;
            return Ok(Self::Table(Table {
                has_library,
                parts: parts.into_iter().map(str::to_owned).collect(),
                processors: processors.into_iter().map(str::to_owned).collect(),
                kernels: kernels.into_iter().map(|name| checksum(name.as_bytes())).collect(),
            }));
        }
        let objects = match Bundle::parse(&bytes) {
            Ok(Bundle::Plain(bundle)) => {
                let entries =
                    bundle.entries().filter_map(|entry| Some((entry.target()?, entry.range)));
                let code = |(label, range): (&str, std::ops::Range<u64>)| {
                    let object = bytes.get(range.start as usize..range.end as usize);
                    Code::parse(object.ok_or(kpack_core::Error::BundleTruncated)?, Some(label))
                };
                entries.map(code).collect::<Result<_>>()?
            }
            _ => vec![Code::parse(&bytes, None)?],
        };
        Ok(Self::Code { objects, compression: compression.filter(|_| !file.is_packed_file()) })
    }
}

impl Code {
    fn parse(bytes: &[u8], label: Option<&str>) -> Result<Self> {
        let unknown = || {
            Error::new(
                ErrorKind::NotImplemented,
                "its code is of a version, or for a GPU, that this release does not know",
            )
        };
        let object = match CodeObject::parse(bytes) {
            Err(code_object::Error::UnsupportedVersion(_)) => return Err(unknown()),
            object => object?,
        };
        object.identity().processor().ok_or_else(unknown)?;
        let sections =
            code_object_sections(bytes).ok_or_else(|| Error::malformed("it is cut short"))?;
        if !sections.iter().any(|(name, _)| *name == ".symtab") {
            return Err(Error::malformed(
                "it has no .symtab, in which the HSA runtime looks for kernels",
            ));
        }
        let names = Vec::from_iter(object.metadata()?.kernels().map(|kernel| kernel.name));
        Ok(Self {
            label: label.map(TargetId::of_label),
            target: TargetId::of_label(&object.identity().to_string()),
            version: object.version(),
            has_helpers: names.iter().any(|name| !name.contains("_MT")),
            kernels: names.iter().map(|name| checksum(name.as_bytes())).collect(),
        })
    }
}
