//! Code objects for tests: built by clang, or taken from fat binaries.

use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use kpack_core::bundle::Bundle;
use object::{Object, ObjectSection, ReadCache};

use crate::elf::structure::section;
use crate::product::{asset, scratch};
use crate::run::Run;
use crate::tools::tool;

/// `R_AMDGPU_*` relocation types.
#[allow(missing_docs)]
pub mod relocation {
    pub const NONE: u32 = 0;
    pub const ABS32_LO: u32 = 1;
    pub const ABS32_HI: u32 = 2;
    pub const ABS64: u32 = 3;
    pub const ABS32: u32 = 6;
    pub const RELATIVE64: u32 = 13;
}

/// The external symbols of `pointers.cl`, with addresses. Addends carry across the first's halves.
pub const EXTERNALS: [(&str, u64); 2] =
    [("outside", 0x7654_ffff_fff8), ("elsewhere", 0x12_0000_0040)];

/// The address of one of [`EXTERNALS`].
pub fn resolve(name: &str) -> Option<u64> {
    EXTERNALS.iter().find(|(known, _)| *known == name).map(|&(_, address)| address)
}

/// `pointers.cl`, compiled for a target ID and a code object version, but not linked.
pub fn compile_pointers(target: &str, version: u8) -> Vec<u8> {
    let mut clang = tool("clang-19");
    clang.current_dir(asset("src")).args(["--target=amdgcn-amd-amdhsa", "-nogpulib", "-O2"]);
    clang.args([format!("-mcpu={target}"), format!("-mcode-object-version={version}")]);
    clang.args(["-cl-std=CL2.0", "-cl-no-stdinc", "-Duint=unsigned", "-cl-kernel-arg-info"]);
    clang.args(["-fPIC", "-c", "pointers.cl", "-o", "-"]).exits_with(0).stdout
}

/// Links a compiled object with these further flags for lld.
pub fn link(compiled: &[u8], flags: &[&str]) -> Vec<u8> {
    let dir = scratch();
    fs::write(dir.path().join("in.o"), compiled).expect("the object is written");
    tool("ld.lld").current_dir(&dir).args(["-shared", "in.o", "-o", "out"]).args(flags).succeeds();
    fs::read(dir.path().join("out")).expect("the linker wrote its output")
}

/// `pointers.cl`, compiled and linked. Its kernels are `gather` and `rotate`.
pub fn pointers(target: &str, version: u8) -> Vec<u8> {
    link(&compile_pointers(target, version), &[])
}

/// Gives each ABS64 relocation another type, as lld leaves no other kind that has a symbol.
pub fn retype_abs64(file: &[u8], kind: u32) -> Vec<u8> {
    let table = section(file, ".rela.dyn");
    let mut file = file.to_vec();
    for record in file[table].chunks_mut(24) {
        if record[8..12] == relocation::ABS64.to_le_bytes() {
            record[8..12].copy_from_slice(&kind.to_le_bytes());
        }
    }
    file
}

/// A code object in a fat binary.
#[derive(Debug)]
pub struct Embedded {
    /// The target ID that its bundle states.
    pub target: String,
    /// The fat binary.
    pub binary: PathBuf,
    /// Its place there.
    pub range: Range<u64>,
}

impl Embedded {
    /// Lists the code objects of a binary whose bundles are not compressed, without reading them.
    pub fn list(binary: &Path) -> Result<Vec<Self>> {
        let file = File::open(binary)?;
        let cache = ReadCache::new(&file);
        let elf = object::File::parse(&cache)?;
        let Some(section) = elf.section_by_name(".hip_fatbin") else { return Ok(Vec::new()) };
        let (mut at, size) = section.file_range().context("the section has no bytes")?;
        let end = at + size;
        let mut found = Vec::new();
        while at < end {
            let mut head = vec![0; (end - at).min(8192) as usize];
            file.read_exact_at(&mut head, at)?;
            let padding = head.iter().take_while(|&&byte| byte == 0).count();
            if padding > 0 {
                at += padding as u64;
                continue;
            }
            let Bundle::Plain(bundle) = Bundle::parse(&head)? else { bail!("a compressed bundle") };
            found.extend(bundle.entries().filter_map(|entry| {
                let range = at + entry.range.start..at + entry.range.end;
                Some(Self { target: entry.target()?.into(), binary: binary.into(), range })
            }));
            at += bundle.size();
        }
        Ok(found)
    }

    /// Its bytes.
    pub fn read(&self) -> Result<Vec<u8>> {
        let mut bytes = vec![0; (self.range.end - self.range.start) as usize];
        File::open(&self.binary)?.read_exact_at(&mut bytes, self.range.start)?;
        Ok(bytes)
    }
}

/// The size of a binary's `.hip_fatbin`, or 0.
pub fn bundle_section_len(binary: &Path) -> Result<u64> {
    let cache = ReadCache::new(File::open(binary)?);
    Ok(object::File::parse(&cache)?
        .section_by_name(".hip_fatbin")
        .map_or(0, |section| section.size()))
}
