//! `cargo xtask gen-test-data`

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use kpack_host::core::archive::Scheme;
use kpack_host::ops::write_manifest;
use kpack_host::{Archive, ArchiveWriter, WriteOptions};
use kpack_tests::catalog::LLVM;
use kpack_tests::product::{asset, root};
use kpack_tests::tools::tool;
use kpack_tests::{fixtures, hip};

use crate::{install, shell};

const FIRMWARE_TARGETS: [&str; 3] = ["gfx90a:xnack-", "gfx1100", "gfx11-generic"];

#[derive(clap::Args)]
pub struct Options {
    /// Write nothing, and fail if the committed archives and manifests are out of date
    #[arg(long)]
    check: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let (committed, fresh) = (asset("archives"), tempfile::tempdir()?);
    if options.check {
        // The HIP binaries depend on the exact clang and C library, so they are not compared.
        write_archives(fresh.path())?;
        return compare(&committed, fresh.path());
    }
    fs::create_dir_all(&committed)?;
    install::ensure_present(&[LLVM])?;
    hip::build_fixtures(&asset("hip"))?;
    FIRMWARE_TARGETS.into_iter().try_for_each(|target| {
        build_kernel(&asset("src/firmware.cl"), target, 6, &firmware_kernel(target))
    })?;
    let shim = root().join("ffi/hip/src");
    build_kernel(&shim.join("no_code.cl"), "gfx601", 4, &shim.join("no_code.hsaco"))?;
    write_archives(&committed)
}

fn firmware_kernel(target: &str) -> PathBuf {
    asset(&format!("hip/firmware_{}.hsaco", target.replace(':', "-")))
}

/// Clang runs in the source's folder, so that the output does not hold the checkout's path.
fn build_kernel(source: &Path, target: &str, version: u8, output: &Path) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let object = scratch.path().join("kernel.o");
    let mut clang = tool("clang");
    clang.args(["--target=amdgcn-amd-amdhsa", &format!("-mcpu={target}"), "-nogpulib", "-O2"]);
    clang.args(["-cl-std=CL2.0", &format!("-mcode-object-version={version}"), "-w", "-c"]);
    clang.args(source.file_name()).arg("-o").arg(&object);
    shell::run(clang.current_dir(source.with_file_name("")))?;
    shell::run(tool("ld.lld").arg("-shared").arg(object).arg("-o").arg(output))
}

/// The one named `zstd` has AMD's plain layout, which firmware must read too.
fn write_firmware_archives(dir: &Path) -> Result<()> {
    let read = |target| {
        Ok(fixtures::Object {
            key: "firmware#0",
            target,
            bytes: fs::read(firmware_kernel(target))?,
        })
    };
    let objects = FIRMWARE_TARGETS.into_iter().map(read).collect::<Result<Vec<_>>>()?;
    for (name, scheme, plain) in [
        ("default", Scheme::default(), false),
        ("lz4", Scheme::Lz4, false),
        ("zstd", Scheme::Zstd, true),
    ] {
        let mut options = WriteOptions::default();
        (options.scheme, options.plain) = (scheme, plain);
        create(&dir.join(format!("firmware_{name}.kpack")), "mixed", &options, &objects)?;
    }
    Ok(())
}

fn compare(committed: &Path, fresh: &Path) -> Result<()> {
    let files = [shell::files_in(committed)?, shell::files_in(fresh)?].concat();
    for name in files.iter().filter_map(|file| file.file_name()) {
        let path = committed.join(name);
        ensure!(
            fs::read(&path).ok() == fs::read(fresh.join(name)).ok(),
            "{} is not what `cargo xtask gen-test-data` writes; run that, or delete a stray file",
            path.display()
        );
    }
    println!("The archives and manifests in {} are current.", committed.display());
    Ok(())
}

fn write_archives(dir: &Path) -> Result<()> {
    let mut plain = WriteOptions::default();
    (plain.scheme, plain.plain) = (Scheme::None, true);
    let noop = create(&dir.join("test_noop.kpack"), "gfx900X", &plain, &fixtures::noop())?;
    let zstd =
        create(&dir.join("test_zstd.kpack"), "gfx110X", &Default::default(), &fixtures::zstd())?;
    let manifests = [("test_noop", &noop, 2), ("test_partial", &noop, 1), ("test_zstd", &zstd, 2)];
    for (name, archive, count) in manifests {
        let targets = archive.targets().take(count).map(|target| (target, archive));
        write_manifest(&dir.join(name).with_extension("kpm"), "lib", targets)?;
    }
    write_firmware_archives(dir)
}

fn create(
    path: &Path,
    family: &str,
    options: &WriteOptions,
    objects: &[fixtures::Object],
) -> Result<Archive> {
    let mut writer = ArchiveWriter::create(path, "test", family, options)?;
    for object in objects {
        writer.add(object.key, object.target, &object.bytes)?;
    }
    writer.finish()?;
    Ok(Archive::open(path)?)
}
