//! `cargo xtask gen-test-data`

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use kpack_tests::catalog::LLVM;
use kpack_tests::product::{asset, kpack};
use kpack_tests::{fixtures, hip};
use rmpv::Value;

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
    let (noop, zstd) = (fixtures::noop(), fixtures::zstd());
    let plain = ["--family", "gfx900X", "--compression", "none", "--plain"];
    create(&dir.join("test_noop.kpack"), &plain, &noop)?;
    create(&dir.join("test_zstd.kpack"), &["--family", "gfx110X", "--compression", "zstd"], &zstd)?;
    manifest(dir, "test_noop", "test_noop.kpack", &[("gfx900", 2), ("gfx906", 1)])?;
    manifest(dir, "test_partial", "test_noop.kpack", &[("gfx900", 2)])?;
    manifest(dir, "test_zstd", "test_zstd.kpack", &[("gfx1100", 2), ("gfx1101", 1)])
}

fn create(archive: &Path, flags: &[&str], objects: &[fixtures::Object]) -> Result<()> {
    let inputs = tempfile::tempdir()?;
    let mut create = kpack();
    create.args(["create", "--group", "test"]).args(flags).arg("-o").arg(archive);
    for (number, object) in objects.iter().enumerate() {
        let file = inputs.path().join(number.to_string());
        fs::write(&file, &object.bytes)?;
        create.args([object.key, object.target]).arg(file);
    }
    shell::run(&mut create)
}

fn map<'a>(fields: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    Value::Map(fields.into_iter().map(|(name, value)| (name.into(), value)).collect())
}

/// `counts` are the targets to list, each with its number of kernels.
fn manifest(dir: &Path, name: &str, archive: &str, counts: &[(&str, u32)]) -> Result<()> {
    let size = fs::metadata(dir.join(archive))?.len();
    let file = |count: u32| {
        map([("file", archive.into()), ("size", size.into()), ("kernel_count", count.into())])
    };
    let manifest = map([
        ("format_version", 1.into()),
        ("component_name", name.into()),
        ("prefix", "lib".into()),
        ("kpack_files", map(counts.iter().map(|&(target, count)| (target, file(count))))),
    ]);
    let mut bytes = Vec::new();
    rmpv::encode::write_value(&mut bytes, &manifest)?;
    Ok(fs::write(dir.join(name).with_extension("kpm"), bytes)?)
}
