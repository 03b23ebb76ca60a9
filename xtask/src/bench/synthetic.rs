//! Fat libraries of any number of bundles, made with the C compiler's assembler.

use kpack_tests::fixtures::noise;
use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::{BufWriter, Write as _};
use std::path::{Path, PathBuf};

use anyhow::Result;
use kpack_tests::tools::tool;

use super::harness::measure;

/// The one target of every bundle.
pub const TARGET: &str = "gfx90a:xnack-";
const ALIGNMENT: usize = 4096;

/// Distinct for each `seed`, and about half as large once compressed. All share their first
/// quarter and seven kinds their second, so that dense has bases to choose.
fn object(seed: u64, size: usize) -> impl Iterator<Item = u8> {
    let parts = [noise(0, size / 4), noise(1 + seed % 7, size / 4), noise(8 + seed, size / 2)];
    parts.concat().into_iter().map(|byte| byte >> 4)
}

fn bundle(seed: u64, object_size: usize) -> Vec<u8> {
    let id = format!("hipv4-amdgcn-amd-amdhsa--{TARGET}");
    let fields = [1, 56 + id.len(), object_size, id.len()].map(|n| (n as u64).to_le_bytes());
    let mut bytes = [b"__CLANG_OFFLOAD_BUNDLE__", fields.as_flattened(), id.as_bytes()].concat();
    bytes.extend(object(seed, object_size));
    bytes.resize(bytes.len().next_multiple_of(ALIGNMENT), 0);
    bytes
}

/// Writes `dir/libfat.so`, with one wrapper for each bundle.
pub fn fat_library(dir: &Path, bundles: u64, object_size: usize) -> Result<PathBuf> {
    fs::create_dir_all(dir)?;
    let mut section = BufWriter::new(File::create(dir.join("bundles"))?);
    let mut source = format!(
        ".section .hip_fatbin,\"a\"\n.balign {ALIGNMENT}\nbundles: .incbin \"bundles\"\n\
         .section .note.GNU-stack,\"\"\n.section .hipFatBinSegment,\"aw\"\n.balign 8\n"
    );
    let mut offset = 0;
    for seed in 0..bundles {
        let bundle = bundle(seed, object_size);
        section.write_all(&bundle)?;
        writeln!(source, ".long 0x48495046, 1\n.quad bundles + {offset}, 0")?;
        offset += bundle.len();
    }
    section.flush()?;
    fs::write(dir.join("fat.s"), source)?;
    let library = dir.join("libfat.so");
    measure(tool("cc").args(["-shared", "fat.s", "-o"]).arg(&library).current_dir(dir), &library)?;
    Ok(library)
}
