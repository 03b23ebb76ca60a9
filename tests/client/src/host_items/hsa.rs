//! `kpack_host::hsa`

use std::fmt::Debug;
use std::path::Path;

use kpack_core::code_object::Identity;
use kpack_host::hsa::{Code, Executable, FrozenExecutable, Gpu, Kernel, Runtime};
use kpack_host::{Archive, Loader, Result};

use crate::AutoTraits;

implements!(Code: AutoTraits, Debug);

pub fn code_new(name: impl Into<String>, bytes: Vec<u8>) -> Result<Code> {
    Code::new(name, bytes)
}

pub fn code_from_archive(archive: &Archive, key: &str, gpu: &Gpu<'_>) -> Result<Code> {
    Code::from_archive(archive, key, gpu)
}

pub fn code_from_marker(
    loader: &Loader,
    marker: &[u8],
    binary: &Path,
    index: u32,
    gpu: &Gpu<'_>,
) -> Result<Code> {
    Code::from_marker(loader, marker, binary, index, gpu)
}

pub fn code_name(code: &Code) -> &str {
    Code::name(code)
}

pub fn code_bytes(code: &Code) -> &[u8] {
    Code::bytes(code)
}

pub fn code_identity(code: &Code) -> Identity {
    Code::identity(code)
}

pub fn code_kernels(code: &Code) -> Vec<&str> {
    Code::kernels(code)
}

implements!(Executable<'static>: AutoTraits, Debug);

pub fn executable_freeze<'a>(executable: Executable<'a>) -> Result<FrozenExecutable<'a>> {
    Executable::freeze(executable)
}

implements!(FrozenExecutable<'static>: AutoTraits, Debug);

pub fn frozen_executable_kernel<'s>(
    executable: &'s FrozenExecutable<'_>,
    name: &str,
) -> Result<Kernel<'s>> {
    FrozenExecutable::kernel(executable, name)
}

pub fn frozen_executable_variable_address(
    executable: &FrozenExecutable<'_>,
    name: &str,
) -> Result<u64> {
    FrozenExecutable::variable_address(executable, name)
}

implements!(Gpu<'static>: AutoTraits, Clone, Debug);

pub fn gpu_load<'runtime, 'a>(gpu: &Gpu<'runtime>, code: &'a Code) -> Result<Executable<'a>>
where
    'runtime: 'a,
{
    Gpu::load(gpu, code)
}

pub fn gpu_load_with_externals<'runtime, 'a>(
    gpu: &Gpu<'runtime>,
    code: &'a Code,
    externals: &[(&str, u64)],
) -> Result<Executable<'a>>
where
    'runtime: 'a,
{
    Gpu::load_with_externals(gpu, code, externals)
}

pub fn gpu_name<'s>(gpu: &'s Gpu<'_>) -> &'s str {
    Gpu::name(gpu)
}

pub fn gpu_isas<'s>(gpu: &'s Gpu<'_>) -> &'s [String] {
    Gpu::isas(gpu)
}

pub fn gpu_target<'s>(gpu: &'s Gpu<'_>) -> &'s str {
    Gpu::target(gpu)
}

implements!(Kernel<'static>: AutoTraits, Copy, Debug, Eq);

pub fn kernel_fields<'executable>(kernel: Kernel<'executable>) {
    let Kernel { address, kernarg_size, kernarg_alignment, group_size, private_size, .. } = kernel;
    let _: u64 = address;
    let _: u32 = kernarg_size;
    let _: u32 = kernarg_alignment;
    let _: u32 = group_size;
    let _: u32 = private_size;
}

implements!(Runtime: AutoTraits, Debug);

pub fn runtime_start() -> Result<Runtime> {
    Runtime::start()
}

pub fn runtime_path(runtime: &Runtime) -> &Path {
    Runtime::path(runtime)
}

pub fn runtime_gpus(runtime: &Runtime) -> Result<Vec<Gpu<'_>>> {
    Runtime::gpus(runtime)
}
