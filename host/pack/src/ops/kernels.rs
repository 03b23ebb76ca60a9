//! Each kernel's registers, memory and arguments.

use std::path::Path;

use kpack_base::{Progress, Result};
use kpack_core::code_object::{Argument, CodeObject, Kernel};
use kpack_install::Install;
use kpack_install::note::{NoteKind, Notes};
use kpack_install::targets::{TargetId, TargetKind};
use serde::Serialize;

use crate::filter::{Filter, Pattern};
use crate::kernel_sizes::FunctionSizes;

/// Which [`kernels`] to read.
#[derive(Clone, Debug, Default, clap::Args)]
#[non_exhaustive]
pub struct KernelsOptions {
    /// Which objects. Selecting none is an error.
    #[command(flatten)]
    pub filter: Filter,
    /// Only the kernels whose name, mangled or not, matches this pattern with * and ?.
    #[arg(long, value_name = "GLOB")]
    pub name: Option<String>,
    /// Is told how many bytes are done, and can cancel the work.
    #[arg(skip)]
    pub progress: Progress,
}

/// The kernels of one code object.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ObjectKernels<'a> {
    /// The object's key.
    pub key: &'a str,
    /// The object's target.
    pub target: &'a str,
    /// In the order of its metadata.
    pub kernels: Vec<KernelInfo<'a>>,
}

/// One kernel. The fields are those of the metadata note, without their leading dot.
#[derive(Clone, Debug, Serialize)]
#[serde(rename = "Kernel")]
#[non_exhaustive]
pub struct KernelInfo<'a> {
    /// Its name in the source, mangled.
    pub name: &'a str,
    /// The symbol of its descriptor.
    pub symbol: &'a str,
    /// `normal`, `init` or `fini`.
    pub kind: &'a str,
    /// Scalar registers for each wavefront.
    pub sgpr_count: u32,
    /// Vector registers for each work-item.
    pub vgpr_count: u32,
    /// Accumulation registers for each work-item.
    pub agpr_count: u32,
    /// Bytes of LDS for each group.
    pub group_segment_fixed_size: u32,
    /// Bytes of scratch for each work-item.
    pub private_segment_fixed_size: u32,
    /// Bytes of arguments.
    pub kernarg_segment_size: u32,
    /// Their alignment.
    pub kernarg_segment_align: u32,
    /// Work-items in a wavefront.
    pub wavefront_size: u32,
    /// The most work-items in a group.
    pub max_flat_workgroup_size: u32,
    /// Its arguments, the hidden ones too.
    pub args: Vec<ArgumentInfo<'a>>,
    /// The bytes of its instructions: its symbol's size, or else all up to the next function.
    pub code_size: u64,
}

impl KernelInfo<'_> {
    /// Its name as the source spells it.
    pub fn demangled(&self) -> String {
        crate::kernel_names::demangled(self.name)
    }
}

/// One argument of a kernel.
#[derive(Clone, Debug, Serialize)]
#[serde(rename = "Argument")]
#[non_exhaustive]
pub struct ArgumentInfo<'a> {
    /// Where it is among the arguments' bytes.
    pub offset: u32,
    /// Its length.
    pub size: u32,
    /// Such as `by_value` or `global_buffer`.
    pub value_kind: &'a str,
    /// Its name, if the compiler kept that.
    pub name: Option<&'a str>,
    /// Its type, if the compiler kept that.
    pub type_name: Option<&'a str>,
    /// Where a pointer leads.
    pub address_space: Option<&'a str>,
}

fn describe<'a>(
    kernel: Kernel<'a>,
    code: &CodeObject<'_>,
    sizes: &FunctionSizes<'_>,
) -> KernelInfo<'a> {
    let args =
        kernel.arguments().map(
            |Argument { offset, size, value_kind, name, type_name, address_space, .. }| {
                ArgumentInfo { offset, size, value_kind, name, type_name, address_space }
            },
        );
    KernelInfo {
        name: kernel.name,
        symbol: kernel.symbol,
        kind: kernel.kind,
        sgpr_count: kernel.sgpr_count,
        vgpr_count: kernel.vgpr_count,
        agpr_count: kernel.agpr_count,
        group_segment_fixed_size: kernel.group_size,
        private_segment_fixed_size: kernel.private_size,
        kernarg_segment_size: kernel.kernarg_size,
        kernarg_segment_align: kernel.kernarg_alignment,
        wavefront_size: kernel.wavefront_size,
        max_flat_workgroup_size: kernel.max_workgroup_size,
        args: args.collect(),
        code_size: code
            .symbol(kernel.symbol.strip_suffix(".kd").unwrap_or(kernel.name))
            .map_or(0, |symbol| sizes.of(&symbol)),
    }
}

/// `-fgpu-rdc` leaves LLVM's bitcode in object files.
fn is_bitcode(bytes: &[u8]) -> bool {
    bytes.starts_with(b"BC\xc0\xde")
}

/// Shows `visit` the kernels of each object in turn, since a large library has a million.
///
/// ```
/// # let library = concat!(env!("CARGO_MANIFEST_DIR"), "/../../test_assets/hip/libfat.so");
/// let mut names = Vec::new();
/// kpack_host::ops::kernels(library.as_ref(), &Default::default(), |object| {
///     names.extend(object.kernels.iter().map(|kernel| kernel.name.to_owned()));
///     Ok(())
/// })?;
/// assert_eq!(names[0], "saxpy");
/// # Ok::<(), kpack_host::Error>(())
/// ```
pub fn kernels(
    path: &Path,
    options: &KernelsOptions,
    visit: impl FnMut(ObjectKernels<'_>) -> Result<()>,
) -> Result<Notes> {
    kernels_in(&Install::open(path, 0, &options.progress)?, options, visit)
}

pub(super) fn kernels_in(
    install: &Install,
    options: &KernelsOptions,
    mut visit: impl FnMut(ObjectKernels<'_>) -> Result<()>,
) -> Result<Notes> {
    let mut notes = Notes::default();
    let (pattern, mut any_matched) = (Pattern::new(options.name.as_deref()), false);
    let mut done = 0;
    let mut total = 0_u64;
    if options.progress.has_listener() {
        options.filter.visit(install, |object| {
            total = total.saturating_add(object.size);
            Ok(())
        })?;
    }
    let of_files = options.filter.visit(install, |object| {
        options.progress.report(done, total.max(done))?;
        done += object.size;
        let bytes = (object.read)()?;
        match CodeObject::parse(&bytes).and_then(|code| Ok((code.metadata()?, code))) {
            Ok((metadata, code)) => {
                let sizes = FunctionSizes::new(&code);
                let kernels = metadata.kernels().filter(|kernel| pattern.matches(kernel.name));
                let kernels = Vec::from_iter(kernels.map(|kernel| describe(kernel, &code, &sizes)));
                any_matched |= !kernels.is_empty();
                if kernels.is_empty() && options.name.is_some() {
                    return Ok(());
                }
                visit(ObjectKernels { key: object.key, target: object.target, kernels })
            }
            Err(_)
                if TargetId::of_label(object.target).kind() == TargetKind::Spirv
                    || is_bitcode(&bytes) =>
            {
                let note = format_args!("{} for {} is not compiled yet", object.key, object.target);
                notes.add(object.file, NoteKind::NotExamined, note);
                Ok(())
            }
            Err(error) => Err(object.blame(error.into())),
        }
    })?;
    pattern.check_matched(any_matched, install)?;
    options.progress.report(done, done)?;
    notes.append(of_files);
    Ok(notes)
}
