//! Writing the relocated image of one code object.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use kpack_base::input::{check_object_size, reserve};
use kpack_base::output::named_by_user;
use kpack_base::{Error, ErrorKind, InFile, Progress, Refusal, Result};
use kpack_core::code_object::{self, CodeObject};
use kpack_core::target::Target;
use kpack_install::Install;
use kpack_install::note::comma_separated;
use kpack_install::objects::Object;
use kpack_install::targets::TargetId;
use serde::Serialize;

use crate::change::{Content, Guard, Plan, Stage, access, check_apart};
use crate::flags::{address, definition};

/// Which object to place, and where.
#[derive(Clone, Debug, Default, clap::Args)]
#[non_exhaustive]
pub struct PlaceOptions {
    /// The object's key, if there are several.
    #[arg(long, value_name = "K")]
    pub key: Option<String>,
    /// The GPU, with its features. The object that suits it best is placed.
    #[arg(id = "target", long, visible_alias = "targets", value_name = "T")]
    #[arg(value_parser = TargetId::parse_typed)]
    pub gpu: Option<TargetId>,
    /// The address of the image's first byte, such as 0x100000000.
    #[arg(long, value_name = "ADDR", value_parser = address)]
    pub base: u64,
    /// The address of an external symbol.
    #[arg(id = "define", long, value_name = "NAME=ADDR", value_parser = definition)]
    pub externals: Vec<(String, u64)>,
    /// Also replace files that are in the way, and that kpack did not write or someone has changed.
    #[arg(long)]
    pub force: bool,
    /// Can cancel the work.
    #[arg(skip)]
    pub progress: Progress,
}

/// The object that was placed.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PlaceReport {
    /// Its key.
    pub key: String,
    /// Its target.
    pub target: String,
    /// The address of the image's first byte.
    pub base: u64,
    /// The image's length.
    pub size: u64,
    /// Its kernels.
    pub kernels: Vec<PlacedKernel>,
}

/// Where a kernel is in a placed image.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PlacedKernel {
    /// Its name.
    pub name: String,
    /// The address of its descriptor, which a dispatch names.
    pub descriptor: u64,
    /// The address of its first instruction.
    pub entry: u64,
}

/// An object's key and label.
#[derive(Clone)]
struct Choice {
    key: String,
    target: String,
}

/// The one object that the options mean.
fn choose(
    install: &Install,
    path: &Path,
    key: Option<&str>,
    gpu: Option<&Target<'_>>,
) -> Result<Choice> {
    let mut objects = Vec::new();
    install.objects(&mut |object| {
        if key.is_none_or(|key| key == object.key) {
            objects.push(Choice { key: object.key.to_owned(), target: object.target.to_owned() });
        }
        Ok(())
    })?;
    let keys: BTreeSet<_> = objects.iter().map(|object| &object.key).collect();
    let targets = comma_separated(objects.iter().map(|object| &object.target));
    let error = match (keys.len(), gpu) {
        (0, _) => Error::new(
            ErrorKind::KernelNotFound,
            "no such code object; `kpack list` shows the keys",
        ),
        (count @ 2.., _) => {
            Refusal::Ambiguous.because(format!("it has {count} keys; choose one with --key"))
        }
        (_, None) if objects.len() == 1 => return Ok(objects.remove(0)),
        (_, None) => {
            Refusal::Ambiguous.because(format!("it has code for {targets}; choose with --target"))
        }
        (_, Some(gpu)) => {
            let ranked =
                objects.iter().filter_map(|object| Some((gpu.preference(&object.target)?, object)));
            if let Some((_, best)) = ranked.max_by_key(|&(preference, _)| preference) {
                return Ok(best.clone());
            }
            Error::new(
                ErrorKind::TargetNotFound,
                format!("{gpu} cannot run its code, which is for {targets}"),
            )
        }
    };
    Err(error.in_file(path))
}

fn relocate(
    object: &Object<'_>,
    bytes: &[u8],
    gpu: &Target<'_>,
    options: &PlaceOptions,
) -> Result<(Vec<u8>, PlaceReport)> {
    let code = CodeObject::parse(bytes)?;
    check_object_size(code.image_size())?;
    let mut image = Vec::new();
    let len = reserve(&mut image, code.image_size())?;
    image.resize(len, 0);
    let base = options.base;
    options.progress.check()?;
    let externals: HashMap<_, _> = options.externals.iter().cloned().collect();
    let placed = code.place(gpu, base, &mut image, |name| externals.get(name).copied());
    placed.map_err(|error| match error {
        code_object::Error::UnresolvedSymbol(name) => {
            Refusal::Inconsistent.because(format!("{error}; give it one with --define {name}=ADDR"))
        }
        _ => error.into(),
    })?;
    let mut kernels = Vec::new();
    for kernel in code.metadata()?.kernels() {
        let descriptor = code.descriptor(kernel.symbol)?;
        kernels.push(PlacedKernel {
            name: kernel.name.to_owned(),
            descriptor: base + descriptor.offset,
            entry: base + descriptor.entry,
        });
    }
    let report = PlaceReport {
        key: object.key.to_owned(),
        target: object.target.to_owned(),
        base,
        size: len as u64,
        kernels,
    };
    Ok((image, report))
}

/// Plans to write the image of one object of `path` to `file`, ready to be copied to its base.
pub fn plan_place(path: &Path, file: &Path, options: &PlaceOptions) -> Result<Plan<PlaceReport>> {
    check_apart(path, file)?;
    let gpu = options.gpu.as_ref().map(|gpu| Target::parse(gpu.as_str())).transpose()?;
    let install = Install::open(path, 0, &Default::default())?;
    let choice = choose(&install, path, options.key.as_deref(), gpu.as_ref())?;
    // With no GPU named, the object is compared with its own label.
    let label = || {
        Target::parse(&choice.target)
            .map_err(|error| Error::caused_by(ErrorKind::InvalidFormat, error))
    };
    let gpu = gpu.map_or_else(label, Ok).in_file(path)?;
    let mut guard = Guard::new(options.force, &options.progress);
    guard.reads(path);
    let mut placed = None;
    let mut readers = Default::default();
    install.objects(&mut |object| {
        if placed.is_none() && object.key == choice.key && object.target == choice.target {
            let bytes = (object.read)()?;
            readers = access::readers_within(path, object.file);
            placed = Some(
                relocate(&object, &bytes, &gpu, options).map_err(|error| object.blame(error))?,
            );
        }
        Ok(())
    })?;
    let (image, report) = placed
        .ok_or_else(|| Refusal::Busy.because("it changed while it was read"))
        .in_file(path)?;
    let file = named_by_user(file)?;
    guard.writes(file.clone(), Content::Named);
    guard.approve(move |change| change.write(&file, readers, &image, Stage::Main).map(|()| report))
}
