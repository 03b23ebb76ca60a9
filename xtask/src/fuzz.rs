//! `cargo xtask fuzz`

use std::fs;
use std::path::Path;
use std::process::Command;
use std::thread;

use anyhow::{Context, Result};
use clap::ValueEnum;
use kpack_tests::catalog::{CARGO_FUZZ, CXX, LLVM};
use kpack_tests::code_objects::{Embedded, pointers};
use kpack_tests::files::files;
use kpack_tests::fixtures::{self, marker};
use kpack_tests::hip::{Clang, FIXTURE_TARGETS};
use kpack_tests::product::{asset, root};
use kpack_tests::tools::tool;

use crate::{install, shell};

/// Inputs are kept this small, so that many are tried each second.
const MAX_INPUT: usize = 4096;

/// One line of each event.
const KFD_LINES: &str = "1 2a:task;2 1:2;3 1 cause;4 1;5 1 -7 @10(2) 0->3e8 0:0 1;6 2 -7 @10(2) 0->3e8 1 -12;\
    7 3 -7 @10(3e8) R;8 4 -7 @10(3e8) M;9 5 -7 3e8 0;a 6 -7 3e8 R;b 7 -7 @10(2) 3e8 2;c 2a task;d 2a task;e 8 -7 5";

#[derive(clap::Args)]
pub struct Options {
    /// How long to fuzz each target
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    seconds: u32,
    /// The targets to run, one on each core at a time [default: all]
    targets: Vec<Target>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Target {
    Archive,
    Marker,
    Manifest,
    Bundle,
    CodeObject,
    Elf,
    Pe,
    StaticLibrary,
    PackedFile,
    TensileTable,
    Strip,
    Stamp,
    KfdLine,
    #[value(name = "target")]
    Id,
    RoundTrip,
    Zstd,
    Dense,
    DenseRoundTrip,
    Lz4,
    /// The LZ4 decoder without `safe-decode`, under AddressSanitizer
    Lz4Unsafe,
}

impl Target {
    fn seeds(self) -> Result<Vec<Vec<u8>>> {
        match self {
            Self::Archive => {
                Ok([standard_fixtures("kpack")?, whole(&["released/dense/small.kpack"])?].concat())
            }
            Self::Manifest => standard_fixtures("kpm"),
            Self::Marker => Ok(vec![marker("lib/libfat.so", "../.kpack/fat_@GFXARCH@.kpack")]),
            Self::Bundle => {
                ["hip/libfat.so", "hip/libfat_compressed.so"].into_iter().map(bundle).collect()
            }
            Self::CodeObject | Self::DenseRoundTrip => code_objects(),
            Self::Dense => Ok(code_objects()?
                .iter()
                .map(|object| {
                    [
                        &(object.len() as u16).to_le_bytes()[..],
                        &kpack_core::dense::filter(object).bytes,
                    ]
                    .concat()
                })
                .collect()),
            Self::Elf => Ok([
                whole(&["hip/libfat.so", "hip/libfat_compressed.so", "hip/fat_app"])?,
                compiled(&["plain.o", "rdc.o"])?,
            ]
            .concat()),
            Self::StaticLibrary => compiled(&["both.a"]),
            Self::PackedFile => {
                Ok(files(&asset("released/database/packed")).into_values().collect())
            }
            Self::TensileTable => {
                let files = files(&asset("released/database/plain")).into_iter();
                Ok(files
                    .filter(|(name, _)| name.extension().is_some_and(|it| it == "dat"))
                    .map(|it| it.1)
                    .collect())
            }
            Self::Strip => {
                let dir = tempfile::tempdir()?;
                let unit = Clang::kernel("saxpy", &["gfx900"])
                    .flags(["-g"])
                    .build(dir.path().join("g.o"))?;
                let library =
                    Clang::link([unit]).flags(["-shared"]).build(dir.path().join("g.so"))?;
                Embedded::list(&library)?.iter().map(Embedded::read).collect()
            }
            Self::Stamp => {
                let stamps = [("gfx900", kpack_core::stamp::Stamp::default())];
                Ok(vec![kpack_core::marker::encode_stamped("libk.so", &["k.kpack"], &stamps)])
            }
            Self::KfdLine => Ok(KFD_LINES.split(';').map(Into::into).collect()),
            Self::Id => Ok(FIXTURE_TARGETS
                .iter()
                .chain(&["amdgcn-amd-amdhsa--GFX942-xnack-:sramecc+"])
                .map(|&it| it.into())
                .collect()),
            Self::RoundTrip => Ok(fixtures::noop().map(|object| object.bytes).into()),
            Self::Zstd => frames("zstd", |frame, _| frame.to_vec()),
            Self::Lz4 | Self::Lz4Unsafe => {
                frames("lz4", |block, size| [&(size as u16).to_le_bytes(), block].concat())
            }
            Self::Pe => whole(&["windows/fat.dll"]),
        }
    }

    /// A code object or a binary is useless unless whole, and the smallest have several pages.
    fn max_input(self) -> usize {
        match self {
            Self::CodeObject | Self::Dense | Self::DenseRoundTrip | Self::Strip => 4 * MAX_INPUT,
            Self::Elf | Self::Pe | Self::StaticLibrary => 64 * MAX_INPUT,
            _ => MAX_INPUT,
        }
    }
}

pub fn run(options: &Options) -> Result<()> {
    install::ensure_present(&[CXX, LLVM, CARGO_FUZZ])?;
    if !shell::works(nightly().args(["rustc", "--version"])) {
        shell::run(tool("rustup").args(["toolchain", "install", "nightly", "--profile=minimal"]))?;
    }
    let all = Target::value_variants();
    let targets = if options.targets.is_empty() { all } else { &options.targets };
    shell::share(thread::available_parallelism()?.get(), targets, |mut targets| {
        targets.try_for_each(|&target| fuzz(target, options.seconds))
    })
}

fn fuzz(target: Target, seconds: u32) -> Result<()> {
    let value = target.to_possible_value().context("a target has no name")?;
    let name = value.get_name();
    // The parsers forbid `unsafe`, so a sanitizer would only slow them down.
    let build: &[_] = match target {
        Target::Lz4Unsafe => &["--no-default-features", "--target-dir=fuzz/target/asan", "lz4"],
        _ => &["--sanitizer=none", name],
    };
    let [corpus, findings] =
        ["corpus", "findings"].map(|it| root().join("fuzz").join(it).join(name));
    seed(&corpus, &target.seeds()?)?;
    shell::run(
        nightly()
            .args(["cargo", "fuzz", "run", "--codegen-units=16"])
            .args(build)
            .arg(corpus)
            .args(findings.exists().then_some(&findings))
            .args(["--", "-timeout=5", "-verbosity=0", "-print_final_stats=1", "-print_funcs=0"])
            .arg(format!("-max_len={}", target.max_input()))
            .arg(format!("-max_total_time={seconds}")),
    )
}

/// Some of two object files with GPU code, and a static library of both.
fn compiled(names: &[&str]) -> Result<Vec<Vec<u8>>> {
    let dir = tempfile::tempdir()?;
    let unit = Clang::kernel("saxpy", &["gfx900", "gfx1100"]);
    let objects = [
        unit.build(dir.path().join("plain.o"))?,
        unit.flags(["-fgpu-rdc"]).build(dir.path().join("rdc.o"))?,
    ];
    shell::run(tool("llvm-ar").arg("rcs").arg(dir.path().join("both.a")).args(objects))?;
    names.iter().map(|name| Ok(fs::read(dir.path().join(name))?)).collect()
}

fn nightly() -> Command {
    let mut rustup = tool("rustup");
    rustup.args(["run", "nightly"]).env_remove("CARGO").current_dir(root());
    // libzstd's fast path accepts some damaged frames, so it could not judge another decoder.
    rustup.env("CFLAGS", "-DHUF_DISABLE_FAST_DECODE");
    rustup
}

fn seed(corpus: &Path, seeds: &[Vec<u8>]) -> Result<()> {
    fs::create_dir_all(corpus)?;
    for (number, seed) in seeds.iter().enumerate() {
        fs::write(corpus.join(format!("seed-{number}")), seed)?;
    }
    Ok(())
}

fn whole(assets: &[&str]) -> Result<Vec<Vec<u8>>> {
    assets.iter().map(|name| Ok(fs::read(asset(name))?)).collect()
}

/// A seed from each compressed object of a firmware archive, and its decoded size.
fn frames(scheme: &str, seed: fn(&[u8], u64) -> Vec<u8>) -> Result<Vec<Vec<u8>>> {
    let bytes = fs::read(asset(&format!("archives/firmware_{scheme}.kpack")))?;
    let archive = kpack_core::archive::Archive::from_slice(&bytes)?;
    let located = archive.toc().entries().map(|entry| archive.toc().locate(&entry, &mut &*bytes));
    let frame = |stored: kpack_core::archive::Stored| {
        seed(&bytes[stored.range().start as usize..stored.range().end as usize], stored.size())
    };
    located.map(|stored| Ok(frame(stored?))).collect()
}

fn standard_fixtures(extension: &str) -> Result<Vec<Vec<u8>>> {
    let files = shell::files_in(&asset("archives"))?;
    let wanted = files.iter().filter(|file| file.extension().is_some_and(|is| is == extension));
    wanted.map(|file| Ok(fs::read(file)?)).collect()
}

/// The committed code objects, and one with relocations, which those lack.
fn code_objects() -> Result<Vec<Vec<u8>>> {
    let committed = Embedded::list(&asset("hip/libfat.so"))?;
    committed.iter().map(Embedded::read).chain([Ok(pointers("gfx900", 5))]).collect()
}

/// The start of the first bundle in a fat binary.
fn bundle(binary: &str) -> Result<Vec<u8>> {
    let bytes = fs::read(asset(binary))?;
    let mut tails = (0..bytes.len()).map(|at| &bytes[at..]);
    let has_magic =
        |tail: &&[u8]| tail.starts_with(b"__CLANG_OFFLOAD_BUNDLE__") || tail.starts_with(b"CCOB");
    let found = tails.find(has_magic).context("a fixture has no bundle")?;
    Ok(found[..found.len().min(MAX_INPUT)].to_vec())
}
