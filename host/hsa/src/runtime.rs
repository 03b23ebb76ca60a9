//! The started runtime and its GPUs.

use std::path::Path;

use kpack_base::{Error, ErrorKind, Result};
use kpack_core::target::{TRIPLE, Target};

use super::bindings::*;
use super::device;
use super::library::{INSTALL_HINT, Library, call, collect};
use super::queue::Queue;

/// The HSA runtime, from `hsa_init` until it is dropped. Threads may share it.
///
/// The runtime counts its users, so this may exist beside HIP or another `Runtime`.
#[derive(Debug)]
pub struct Runtime {
    pub(super) library: Library,
}

/// A GPU that the runtime can use.
#[derive(Clone, Debug)]
pub struct Gpu<'runtime> {
    pub(super) runtime: &'runtime Runtime,
    pub(super) agent: hsa_agent_t,
    name: String,
    /// Never empty.
    isas: Vec<String>,
}

fn text_before_nul(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}

impl Runtime {
    /// Finds `libhsa-runtime64.so.1` and starts it.
    ///
    /// It takes the copy that the process already has, or else looks in `ROCM_PATH`, on the
    /// linker's path, in `/opt/rocm` and in pip's ROCm. A failure says what is missing.
    pub fn start() -> Result<Self> {
        kpack_load::profiling::configure_from_env();
        let mut tried = Vec::new();
        let started = Library::find(&mut tried).map(Self::start_with);
        let error = match started {
            Some(Ok(runtime)) => return Ok(runtime),
            Some(Err(error)) => error,
            None => {
                let tried: String = tried.iter().map(|line| format!("\n  tried {line}")).collect();
                let cause = format!("no HSA runtime was found; {INSTALL_HINT}{tried}");
                Error::new(ErrorKind::FileNotFound, cause)
            }
        };
        // The runtime calls a missing driver a lack of resources.
        let Err(driver) = device::probe(device::KFD) else { return Err(error) };
        let mut cause = format!("{}; {}", driver.error, driver.hint);
        if error.kind() == ErrorKind::FileNotFound {
            cause = format!("{cause}\n  also, {error}");
        }
        Err(Error::new(driver.error.kind(), cause))
    }

    #[doc(hidden)]
    pub fn start_with(library: Library) -> Result<Self> {
        // SAFETY: it has no preconditions, and `drop` balances it.
        unsafe { call!(library, hsa_init()) }.map_err(|error| error.in_file(&library.path))?;
        Ok(Self { library })
    }

    /// The library's file.
    pub fn path(&self) -> &Path {
        &self.library.path
    }

    /// The GPUs, in the runtime's order. `ROCR_VISIBLE_DEVICES` may hide some or all.
    pub fn gpus(&self) -> Result<Vec<Gpu<'_>>> {
        let mut agents = Vec::<hsa_agent_t>::new();
        // SAFETY: the callback gets the list that it expects, and only during the call.
        unsafe {
            call!(self.library, hsa_iterate_agents(Some(collect), (&raw mut agents).cast()))
        }?;
        agents.into_iter().filter_map(|agent| self.gpu(agent).transpose()).collect()
    }

    fn gpu(&self, agent: hsa_agent_t) -> Result<Option<Gpu<'_>>> {
        let library = &self.library;
        let mut kind = HSA_DEVICE_TYPE_CPU;
        let into = (&raw mut kind).cast();
        // SAFETY: the agent is the runtime's, and this attribute is an `hsa_device_type_t`.
        unsafe { call!(library, hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, into)) }?;
        if kind != HSA_DEVICE_TYPE_GPU {
            return Ok(None);
        }
        let mut name = [0_u8; 64];
        let mut isas = Vec::<hsa_isa_t>::new();
        // SAFETY: a product name is 64 bytes, and the callback gets the list that it expects.
        unsafe {
            let into = name.as_mut_ptr().cast();
            call!(library, hsa_agent_get_info(agent, HSA_AMD_AGENT_INFO_PRODUCT_NAME, into))?;
            call!(library, hsa_agent_iterate_isas(agent, Some(collect), (&raw mut isas).cast()))?;
        }
        let isas = isas.into_iter().map(|isa| self.isa_name(isa)).collect::<Result<Vec<_>>>()?;
        let name = text_before_nul(&name);
        Ok((!isas.is_empty()).then_some(Gpu { runtime: self, agent, name, isas }))
    }

    fn isa_name(&self, isa: hsa_isa_t) -> Result<String> {
        let mut length = 0_u32;
        let into = (&raw mut length).cast();
        // SAFETY: the ISA is the runtime's, and this attribute is a `uint32_t`.
        unsafe { call!(self.library, hsa_isa_get_info_alt(isa, HSA_ISA_INFO_NAME_LENGTH, into)) }?;
        let mut name = vec![0_u8; length as usize + 1];
        let into = name.as_mut_ptr().cast();
        // SAFETY: there is room for the name and a NUL, whether or not the length counts one.
        unsafe { call!(self.library, hsa_isa_get_info_alt(isa, HSA_ISA_INFO_NAME, into)) }?;
        Ok(text_before_nul(&name))
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        // SAFETY: this balances our `hsa_init`, and whatever borrowed the runtime is gone.
        unsafe { (self.library.api.hsa_shut_down)() };
    }
}

impl<'runtime> Gpu<'runtime> {
    /// Makes a queue, on which this GPU's kernels are launched.
    pub fn queue(&self) -> Result<Queue<'runtime>> {
        Queue::new(&self.runtime.library, self.agent)
    }

    /// The product's name. It may be empty.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The runtime's names for what it runs, such as `amdgcn-amd-amdhsa--gfx90a:sramecc+:xnack-`.
    /// Newer runtimes list a generic ISA second.
    pub fn isas(&self) -> &[String] {
        &self.isas
    }

    /// Its target ID, which states each feature that it has: `gfx90a:sramecc+:xnack-`.
    pub fn target(&self) -> &str {
        self.isas[0].strip_prefix(TRIPLE).unwrap_or(&self.isas[0])
    }

    /// What HIP asks a loader for: its own target, and then the generic one that covers it.
    pub(super) fn wanted_targets(&self) -> Result<Vec<String>> {
        let own = Target::parse(self.target())?;
        Ok([own].into_iter().chain(own.generic_in_hip()).map(|target| target.to_string()).collect())
    }
}
