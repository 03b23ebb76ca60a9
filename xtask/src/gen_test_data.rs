//! `cargo xtask gen-test-data`

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use kpack_host::core::archive::Scheme;
use kpack_host::{Archive, ArchiveWriter, WriteOptions, write_manifest};
use kpack_tests::catalog::LLVM;
use kpack_tests::product::asset;
use kpack_tests::{fixtures, hip};

use crate::{install, shell};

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
    write_archives(&committed)?;
    install::ensure_present(&[LLVM])?;
    hip::build_fixtures(&asset("hip"))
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
    Ok(())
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
