//! `libkpack_hip.so` as a file, and the names by which a binary is attached to it.

use std::borrow::Cow;
use std::collections::HashSet;

use kpack_base::{Error, Result};
use object::read::elf::ElfFile64;
use object::{LittleEndian as LE, Object, ObjectSection, ObjectSymbol};

/// What the shim's file name starts with.
pub const SHIM_STEM: &str = "libkpack_hip";
/// What a `DT_NEEDED` on the shim starts with.
pub const ORIGIN: &str = "$ORIGIN/";
/// The function that every binary with GPU code calls, as the shim names it.
pub(crate) const REGISTER: &str = "__kpkRegisterFatBinary";

/// What a library's import starts with once it opens files through the shim.
pub const FILE_PREFIX: &str = "kpkFile_";

/// The shim's name for a function of HIP, which is as long as HIP's.
pub fn name_in_shim(name: &str) -> Option<String> {
    let rest = name.trim_start_matches('_');
    Some(format!("{}kpk{}", &name[..name.len() - rest.len()], rest.strip_prefix("hip")?))
}

/// Whether an import is one that only the shim has.
pub fn is_from_shim(name: &str) -> bool {
    let rest = name.trim_start_matches('_').strip_prefix("kpk");
    rest.is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_uppercase()))
}

/// The path from a binary's folder to the shim, if this `DT_NEEDED` names one.
pub fn path_to_shim(needed: &str) -> Option<&str> {
    let path = needed.strip_prefix(ORIGIN)?;
    path.rsplit('/').next()?.starts_with(SHIM_STEM).then_some(path)
}

/// The highest of the numbers that follow `prefix` in a table of names.
pub(crate) fn newest_version(names: &[u8], prefix: &str) -> Option<Vec<u32>> {
    let version = |name: &[u8]| {
        let numbers = str::from_utf8(name.strip_prefix(prefix.as_bytes())?).ok()?.split('.');
        numbers.map(|number| number.parse().ok()).collect::<Option<Vec<u32>>>()
    };
    names.split(|&byte| byte == 0).filter_map(version).max()
}

/// A shim that binaries can be attached to.
#[derive(Debug)]
pub struct Shim {
    /// The whole file.
    pub bytes: Cow<'static, [u8]>,
    /// Its `e_machine`.
    pub machine: u16,
    /// The oldest glibc that can load it.
    pub glibc: Option<Vec<u32>>,
    exports: HashSet<String>,
}

impl Shim {
    /// Refuses a file that is not a shim.
    pub fn parse(bytes: Cow<'static, [u8]>) -> Result<Self> {
        let not_a_shim = || Error::malformed(format!("it is not a {SHIM_STEM}.so"));
        let file = ElfFile64::<LE>::parse(&*bytes).map_err(|_| not_a_shim())?;
        let defined = file.dynamic_symbols().filter(|symbol| !symbol.is_undefined());
        let exports: HashSet<_> =
            defined.filter_map(|symbol| Some(symbol.name().ok()?.to_owned())).collect();
        if !exports.contains(REGISTER) {
            return Err(not_a_shim());
        }
        let names = file.section_by_name(".dynstr").and_then(|section| section.data().ok());
        let glibc = names.and_then(|names| newest_version(names, "GLIBC_"));
        Ok(Self { machine: file.elf_header().e_machine.get(LE).0, glibc, exports, bytes })
    }

    /// Whether it has a twin of this function that opens packed files.
    pub fn catches(&self, name: &str) -> bool {
        self.exports(&format!("{FILE_PREFIX}{name}"))
    }

    /// Whether it defines this symbol.
    pub fn exports(&self, name: &str) -> bool {
        self.exports.contains(name)
    }
}
