//! `kpack place`

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use kpack_base::input::{check_object_size, reserve};
use kpack_base::{Error, ErrorKind, Result};
use kpack_core::code_object::{self, CodeObject};
use kpack_core::target::Target;
use kpack_pack::{mirror, normalize_target};

use super::arguments::write_named;
use super::contents::{self, Object};
use super::terminal;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A code object, an archive, a bundle, or a fat or split binary
    path: PathBuf,
    /// The object's key, if there are several
    #[arg(long, value_name = "K")]
    key: Option<String>,
    /// The GPU, with its features; the object that suits it best is placed
    #[arg(long, value_name = "T")]
    target: Option<String>,
    /// The address of the image's first byte, such as 0x100000000
    #[arg(long, value_name = "ADDR", value_parser = address)]
    base: u64,
    /// The address of an external symbol
    #[arg(long, value_name = "NAME=ADDR", value_parser = definition)]
    define: Vec<(String, u64)>,
    /// The file for the image
    #[arg(short, long, value_name = "IMAGE")]
    output: PathBuf,
}

fn address(typed: &str) -> Result<u64, String> {
    let digits = typed.trim().replace('_', "").to_ascii_lowercase();
    let parsed = digits
        .strip_prefix("0x")
        .map_or_else(|| digits.parse(), |hex| u64::from_str_radix(hex, 16));
    parsed.map_err(|_| "expected a 64-bit address, in decimal or after 0x".to_owned())
}

pub(super) fn definition(typed: &str) -> Result<(String, u64), String> {
    let (name, value) = typed.rsplit_once('=').ok_or("expected NAME=ADDR")?;
    Ok((name.to_owned(), address(value)?))
}

/// The key and target of the one object that the flags mean.
fn choose(path: &Path, key: Option<&str>, gpu: Option<&Target<'_>>) -> Result<(String, String)> {
    let mut objects = Vec::new();
    contents::visit_all(path, &mut |object| {
        if key.is_none_or(|key| key == object.key) {
            objects.push((object.key.to_owned(), object.target.to_owned()));
        }
        Ok(())
    })?;
    let keys: BTreeSet<_> = objects.iter().map(|(key, _)| key).collect();
    let targets = objects.iter().map(|(_, target)| &**target).collect::<Vec<_>>().join(", ");
    let (kind, cause) = match (keys.len(), gpu) {
        (0, _) => {
            (ErrorKind::KernelNotFound, "no such code object; `kpack list` shows the keys".into())
        }
        (count @ 2.., _) => {
            (ErrorKind::Refused, format!("it has {count} keys; choose one with --key"))
        }
        (_, None) if objects.len() == 1 => return Ok(objects.remove(0)),
        (_, None) => {
            (ErrorKind::Refused, format!("it has code for {targets}; choose with --target"))
        }
        (_, Some(gpu)) => {
            let ranked = objects.iter().filter_map(|it| Some((gpu.preference(&it.1)?, it)));
            if let Some((_, best)) = ranked.max_by_key(|&(preference, _)| preference) {
                return Ok(best.clone());
            }
            (
                ErrorKind::TargetNotFound,
                format!("{gpu} cannot run its code, which is for {targets}"),
            )
        }
    };
    Err(Error::new(kind, cause).in_file(path))
}

fn place(arguments: &Arguments, object: &Object<'_>, bytes: &[u8], gpu: &Target<'_>) -> Result<()> {
    let code = CodeObject::parse(bytes)?;
    check_object_size(code.image_size())?;
    let mut image = Vec::new();
    let len = reserve(&mut image, code.image_size())?;
    image.resize(len, 0);
    let defined: HashMap<_, _> = arguments.define.iter().cloned().collect();
    let base = arguments.base;
    code.place(gpu, base, &mut image, |name| defined.get(name).copied()).map_err(|error| {
        match error {
            code_object::Error::UnresolvedSymbol(name) => {
                Error::refused(format!("{error}; give it one with --define {name}=ADDR"))
            }
            _ => error.into(),
        }
    })?;
    let mut rows = Vec::new();
    for kernel in code.metadata()?.kernels() {
        let descriptor = code.descriptor(kernel.symbol)?;
        let [at, entry] =
            [descriptor.offset, descriptor.entry].map(|it| format!("{:#x}", base + it));
        rows.push([at, entry, kernel.name.to_owned()]);
    }
    write_named(&arguments.output, &image)?;
    let (key, target, table) =
        (object.key, object.target, terminal::table(["descriptor", "entry", "kernel"], rows));
    terminal::print(format_args!("Placed {key} for {target} at {base:#x}: {len} bytes\n\n{table}"))
}

pub(super) fn run(arguments: Arguments) -> Result<()> {
    mirror::check_apart(&arguments.path, &arguments.output)?;
    let typed = arguments.target.as_deref().map(normalize_target).transpose()?;
    let gpu = typed.as_deref().map(Target::parse).transpose()?;
    let (key, target) = choose(&arguments.path, arguments.key.as_deref(), gpu.as_ref())?;
    // The object is held against its own label when no GPU is named.
    let gpu = gpu.map_or_else(|| Target::parse(&target), Ok)?;
    let mut placed = false;
    contents::visit_all(&arguments.path, &mut |object| {
        if (object.key, object.target) != (&key, &target) || std::mem::replace(&mut placed, true) {
            return Ok(());
        }
        let bytes = (object.read)()?;
        place(&arguments, &object, &bytes, &gpu).map_err(|error| object.blame(error))
    })
}
