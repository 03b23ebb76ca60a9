//! A code object in host memory, and choosing one for a GPU.

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use kpack_base::{Error, ErrorKind, InFile, Result};
use kpack_core::code_object::{CodeObject, Identity, Kernel};
use kpack_core::marker::Marker;
use kpack_core::search;
use kpack_core::target::Target;
use kpack_load::loader::key_of;
use kpack_load::{Archive, Loader};

use super::{Gpu, sections};

/// A code object whose headers and tables have been checked, ready for [`Gpu::load`].
///
/// ```
/// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../test_assets/hip/firmware_gfx1100.hsaco");
/// let code = kpack_host::hsa::Code::new("firmware", std::fs::read(path)?)?;
/// assert_eq!(code.identity().to_string(), "gfx1100");
/// # Ok::<(), kpack_host::Error>(())
/// ```
pub struct Code {
    name: String,
    /// Shared, so that a leaked executable can keep them.
    pub(super) bytes: Arc<Vec<u8>>,
    identity: Identity,
    pub(super) version: u8,
    pub(super) externals: Vec<String>,
    /// The `init` kernels and the `fini` kernels, each in the order in which they run.
    pub(super) init: Vec<String>,
    pub(super) fini: Vec<String>,
}

impl Code {
    /// Checks a code object. `name` stands for it in errors and ranges.
    ///
    /// The checks catch a truncated or misdirected file. They do not make hostile code harmless:
    /// the runtime trusts what it is given, as a dynamic linker does.
    pub fn new(name: impl Into<String>, bytes: Vec<u8>) -> Result<Self> {
        let name = name.into();
        let about_code =
            |error: kpack_core::code_object::Error<'_>| Error::from(error).about(&name);
        let object = CodeObject::parse(&bytes).map_err(about_code)?;
        let (mut init, mut fini) = (Vec::new(), Vec::new());
        for kernel in object.metadata().map_err(about_code)?.kernels() {
            match kernel.kind {
                "init" => init.push(name_of(&kernel).to_owned()),
                "fini" => fini.push(name_of(&kernel).to_owned()),
                _ => {}
            }
        }
        fini.reverse();
        let externals = sections::check(&bytes, &object).map_err(about_code)?;
        let (identity, version) = (object.identity(), object.version());
        Ok(Self { name, bytes: Arc::new(bytes), identity, version, externals, init, fini })
    }

    /// The entry of `key` that suits the GPU best: its own processor's before a generic target's,
    /// and then the one that states more features.
    pub fn from_archive(archive: &Archive, key: &str, gpu: &Gpu<'_>) -> Result<Self> {
        let own = Target::parse(gpu.target())?;
        let index = archive.index();
        let candidates = search::candidates([own].into_iter().chain(own.generic()));
        let best = candidates
            .map(|target| target.to_string())
            .find(|target| index.find(key, target).is_some());
        if let Some(target) = best {
            return Self::new(key, archive.fetch(key, &target)?).in_file(archive.path());
        }
        let present: BTreeSet<_> =
            index.entries().filter(|entry| entry.key == key).map(|entry| entry.target).collect();
        let error = if present.is_empty() {
            Error::new(ErrorKind::KernelNotFound, format!("there is no key {key}"))
        } else {
            no_code(key, gpu, present)
        };
        Err(error.in_file(archive.path()))
    }

    /// What HIP would load for bundle `index` of a split binary, given its marker.
    pub fn from_marker(
        loader: &Loader,
        marker: &[u8],
        binary: &Path,
        index: u32,
        gpu: &Gpu<'_>,
    ) -> Result<Self> {
        let targets = gpu.wanted_targets()?;
        let targets: Vec<_> = targets.iter().map(String::as_str).collect();
        let bytes = loader.load(marker, binary, index, &targets)?;
        let key = key_of(Marker::parse(marker).in_file(binary)?.kernel_name(), index);
        Self::new(key, bytes).in_file(binary)
    }

    /// Its key, or the name that it was given.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The object as a file.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The target that its own header states.
    pub fn identity(&self) -> Identity {
        self.identity
    }

    /// The names of its kernels.
    pub fn kernels(&self) -> Vec<&str> {
        self.metadata().map(|kernel| name_of(&kernel)).collect()
    }

    /// The metadata of the kernel with this name, with or without `.kd`.
    pub(super) fn kernel(&self, name: &str) -> Result<Kernel<'_>> {
        let name = name.strip_suffix(".kd").unwrap_or(name);
        let kernel = self.metadata().find(|kernel| name_of(kernel) == name);
        let cause = || format!("{} has no kernel {name}", self.name);
        kernel.ok_or_else(|| Error::new(ErrorKind::KernelNotFound, cause()))
    }

    fn metadata(&self) -> impl Iterator<Item = Kernel<'_>> {
        let metadata = CodeObject::parse(&self.bytes).and_then(|object| object.metadata());
        metadata.into_iter().flat_map(|metadata| metadata.kernels())
    }
}

fn name_of<'a>(kernel: &Kernel<'a>) -> &'a str {
    kernel.symbol.strip_suffix(".kd").unwrap_or(kernel.symbol)
}

/// Says that `key` has code only for other GPUs.
pub fn no_code<'a>(key: &str, gpu: &Gpu<'_>, present: impl IntoIterator<Item = &'a str>) -> Error {
    let own = gpu.target();
    let present = Vec::from_iter(present).join(", ");
    let cause = format!("{key} has no code for {own}, only for {present}");
    Error::new(ErrorKind::TargetNotFound, cause)
}

impl fmt::Debug for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Code({} for {}, {} bytes)", self.name, self.identity, self.bytes.len())
    }
}
