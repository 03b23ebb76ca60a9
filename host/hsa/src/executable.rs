//! A code object on a GPU: loading it, freezing it, and finding and launching its kernels.

use std::ffi::CString;
use std::marker::PhantomData;
use std::sync::Arc;
use std::{mem, ptr};

use kpack_base::{Error, ErrorKind, Refusal, Result, ranges};
use kpack_core::code_object::Error as CodeError;
use kpack_core::dispatch::Launch;
use kpack_core::target::Target;

use super::bindings::*;
use super::library::{Library, call};
use super::{Code, Gpu, InitOptions, Queue};

/// Code that is loaded for a GPU, and not yet uploaded. Dropping it unloads it.
#[derive(Debug)]
pub struct Executable<'a> {
    // Fields are dropped in this order, and the reader must outlive the executable.
    handle: ExecutableHandle<'a>,
    reader: CodeReader<'a>,
    agent: hsa_agent_t,
    code: &'a Code,
}

/// Code in a GPU's memory, whose addresses are final. Dropping it runs its `fini` kernels and
/// unloads it, as [`FrozenExecutable::unload`] does.
#[derive(Debug)]
pub struct FrozenExecutable<'a> {
    loaded: Executable<'a>,
    /// Shared with each queue that has not yet seen one of its kernels end.
    claim: Arc<()>,
    /// How to run the `fini` kernels, while they are due.
    fini: Option<InitOptions>,
}

/// What a dispatch packet needs to know of a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Kernel<'executable> {
    /// The kernel object: the address of its descriptor on the GPU.
    pub address: u64,
    /// The bytes of its arguments.
    pub kernarg_size: u32,
    /// What their address must be a multiple of.
    pub kernarg_alignment: u32,
    /// The LDS bytes of each work-group, apart from those that a launch adds.
    pub group_size: u32,
    /// The scratch bytes of each work-item.
    pub private_size: u32,
    executable: PhantomData<&'executable ()>,
}

#[derive(Debug)]
struct ExecutableHandle<'a> {
    library: &'a Library,
    raw: hsa_executable_t,
    is_leaked: bool,
}

impl<'a> ExecutableHandle<'a> {
    fn new(library: &'a Library) -> Result<Self> {
        let mut raw = hsa_executable_t { handle: 0 };
        let rounding = HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT;
        // SAFETY: the options may be null.
        unsafe {
            call!(
                library,
                hsa_executable_create_alt(HSA_PROFILE_FULL, rounding, ptr::null(), &mut raw)
            )
        }?;
        Ok(Self { library, raw, is_leaked: false })
    }
}

impl Drop for ExecutableHandle<'_> {
    fn drop(&mut self) {
        if !self.is_leaked {
            // SAFETY: the handle is ours, and the runtime that we borrow is still up.
            unsafe { (self.library.api.hsa_executable_destroy)(self.raw) };
        }
    }
}

#[derive(Debug)]
struct CodeReader<'a> {
    library: &'a Library,
    raw: hsa_code_object_reader_t,
    is_leaked: bool,
}

impl<'a> CodeReader<'a> {
    fn new(library: &'a Library, bytes: &'a [u8]) -> Result<Self> {
        let mut raw = hsa_code_object_reader_t { handle: 0 };
        let start = bytes.as_ptr().cast();
        // SAFETY: the reader does not copy the bytes, which are borrowed for as long as it lives.
        unsafe {
            call!(library, hsa_code_object_reader_create_from_memory(start, bytes.len(), &mut raw))
        }?;
        Ok(Self { library, raw, is_leaked: false })
    }
}

impl Drop for CodeReader<'_> {
    fn drop(&mut self) {
        if !self.is_leaked {
            // SAFETY: the handle is ours, and its executable is gone.
            unsafe { (self.library.api.hsa_code_object_reader_destroy)(self.raw) };
        }
    }
}

/// No symbol's name holds a NUL.
fn symbol_name(name: &str) -> Result<CString> {
    CString::new(name).map_err(|_| Error::new(ErrorKind::InvalidArgument, "a name holds a NUL"))
}

impl<'runtime> Gpu<'runtime> {
    /// Loads code for this GPU. Code whose own header names another target is refused, and never
    /// reaches the runtime.
    pub fn load<'a>(&self, code: &'a Code) -> Result<Executable<'a>>
    where
        'runtime: 'a,
    {
        self.load_with_externals(code, &[])
    }

    /// The same, with an address on the GPU for each variable that the code does not define.
    pub fn load_with_externals<'a>(
        &self,
        code: &'a Code,
        externals: &[(&str, u64)],
    ) -> Result<Executable<'a>>
    where
        'runtime: 'a,
    {
        self.check_loadable(code, externals)
            .and_then(|()| self.load_checked(code, externals))
            .map_err(|error| error.about(format_args!("{} on {}", code.name(), self.target())))
    }

    fn check_loadable(&self, code: &Code, externals: &[(&str, u64)]) -> Result<()> {
        if !code.identity().runs_on(&Target::parse(self.target())?) {
            return Err(CodeError::WrongGpu(code.identity()).into());
        }
        let is_missing = |name: &&String| !externals.iter().any(|(given, _)| given == name);
        if let Some(name) = code.externals.iter().find(is_missing) {
            return Err(CodeError::UnresolvedSymbol(name).into());
        }
        Ok(())
    }

    fn load_checked<'a>(&self, code: &'a Code, externals: &[(&str, u64)]) -> Result<Executable<'a>>
    where
        'runtime: 'a,
    {
        let _range = ranges::enter("HSA load", code.name());
        let library = &self.runtime.library;
        let agent = self.agent;
        let reader = CodeReader::new(library, code.bytes())?;
        let handle = ExecutableHandle::new(library)?;
        for &(name, address) in externals {
            let name = symbol_name(name)?;
            let at = ptr::without_provenance_mut(address as usize);
            // SAFETY: the name is a C string. The address is written into the image, not followed.
            unsafe {
                call!(
                    library,
                    hsa_executable_agent_global_variable_define(
                        handle.raw,
                        agent,
                        name.as_ptr(),
                        at
                    )
                )
            }?;
        }
        let options = ptr::null();
        let loaded = ptr::null_mut();
        // SAFETY: the handles are live, the object's tables were checked, and both may be null.
        let status = unsafe {
            (library.api.hsa_executable_load_agent_code_object)(
                handle.raw, agent, reader.raw, options, loaded,
            )
        };
        let checked = library.check("hsa_executable_load_agent_code_object", status);
        checked.map_err(|error| with_hint(error, status, code))?;
        Ok(Executable { handle, reader, agent, code })
    }
}

/// A runtime that is older than a sound object says only that it is invalid.
fn with_hint(error: Error, status: hsa_status_t, code: &Code) -> Error {
    let too_new = match status {
        HSA_STATUS_ERROR_INVALID_CODE_OBJECT | HSA_STATUS_ERROR_INVALID_ISA_NAME => {
            format!("code object version {} for {}", code.version, code.identity())
        }
        _ => return error,
    };
    let cause = format!("{}; this HSA runtime may be too old for {too_new}", error.cause());
    Error::new(error.kind(), cause)
}

impl<'a> Executable<'a> {
    /// Uploads the code and runs its `init` kernels, after which its kernels can be found.
    pub fn freeze(self) -> Result<FrozenExecutable<'a>> {
        // SAFETY: the default services name no memory.
        unsafe { self.freeze_with(&InitOptions::default()) }
    }

    /// The same, with other services or another time limit for the `init` and `fini` kernels.
    ///
    /// # Safety
    ///
    /// The services must be what those kernels expect, and stay valid until the last has ended.
    pub unsafe fn freeze_with(self, options: &InitOptions) -> Result<FrozenExecutable<'a>> {
        let _range = ranges::enter("freeze", self.code.name());
        let ExecutableHandle { library, raw, .. } = self.handle;
        // SAFETY: the handle is live, and the options may be null.
        unsafe { call!(library, hsa_executable_freeze(raw, ptr::null())) }
            .map_err(|error| error.about(self.code.name()))?;
        let mut frozen = FrozenExecutable { loaded: self, claim: Arc::default(), fini: None };
        frozen.run_each(&frozen.loaded.code.init, options)?;
        frozen.fini = Some(*options);
        Ok(frozen)
    }

    /// Leaves the code on the GPU for good, with all that the runtime keeps for it.
    fn leak(&mut self) {
        self.handle.is_leaked = true;
        self.reader.is_leaked = true;
        mem::forget(Arc::clone(&self.code.bytes));
        self.handle.library.keep_started();
    }
}

impl Drop for FrozenExecutable<'_> {
    fn drop(&mut self) {
        // Only `unload` has anyone to tell of a failure.
        let _ = self.run_fini();
        if self.is_in_use() {
            self.loaded.leak();
        }
    }
}

impl FrozenExecutable<'_> {
    /// The kernel with this mangled name, with or without `.kd`.
    pub fn kernel(&self, name: &str) -> Result<Kernel<'_>> {
        let name = name.strip_suffix(".kd").unwrap_or(name);
        let symbol = self.symbol(&format!("{name}.kd"), HSA_SYMBOL_KIND_KERNEL)?;
        let symbol = symbol.ok_or_else(|| self.missing_symbol("kernel", name))?;
        let size = |attribute| self.attribute(symbol, attribute).map(|value| value as u32);
        Ok(Kernel {
            address: self.attribute(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT)?,
            kernarg_size: size(HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_SIZE)?,
            kernarg_alignment: size(HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_ALIGNMENT)?,
            group_size: size(HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_GROUP_SEGMENT_SIZE)?,
            private_size: size(HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_PRIVATE_SEGMENT_SIZE)?,
            executable: PhantomData,
        })
    }

    /// The address on the GPU of a variable that is not hidden.
    pub fn variable_address(&self, name: &str) -> Result<u64> {
        let symbol = self.symbol(name, HSA_SYMBOL_KIND_VARIABLE)?;
        let symbol = symbol.ok_or_else(|| self.missing_symbol("variable", name))?;
        self.attribute(symbol, HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS)
    }

    /// Starts a kernel, given the bytes of each argument that is not hidden. [`Queue::wait`] waits
    /// for it, and [`Queue`] has an example.
    ///
    /// The queue supplies the completion signal, scratch, its own address and the apertures, in
    /// place of those in `launch`. Any other service is the caller's to supply.
    ///
    /// # Safety
    ///
    /// A kernel can write this process's memory. The arguments, the grid and the services must be
    /// right for it, and all that it reaches must stay valid until a wait has seen it end.
    pub unsafe fn launch(
        &self,
        queue: &mut Queue<'_>,
        kernel: &str,
        launch: &Launch,
        arguments: &[&[u8]],
    ) -> Result<()> {
        let Executable { code, agent, .. } = self.loaded;
        let about_kernel = |error: Error| error.about(format_args!("{kernel} in {}", code.name()));
        if queue.agent.handle != agent.handle {
            let error = Error::new(ErrorKind::InvalidArgument, "the queue is on another GPU");
            return Err(about_kernel(error));
        }
        let (metadata, address) = (code.kernel(kernel)?, self.kernel(kernel)?.address);
        // SAFETY: the kernel is on the queue's GPU, and the caller answers for what it reaches.
        unsafe { queue.start(&metadata, address, launch, arguments, Arc::clone(&self.claim)) }
            .map_err(about_kernel)
    }

    /// Runs the `fini` kernels, last first, and unloads the code.
    ///
    /// If a kernel may still be running, this fails and the code stays on the GPU for good.
    pub fn unload(mut self) -> Result<()> {
        self.run_fini()
    }

    fn is_in_use(&self) -> bool {
        Arc::strong_count(&self.claim) > 1
    }

    fn run_fini(&mut self) -> Result<()> {
        let Some(options) = self.fini.take() else { return Ok(()) };
        let code = self.loaded.code;
        if self.is_in_use() {
            let cause = format!("{} stays loaded, as a kernel may still be running", code.name());
            return Err(Refusal::Busy.because(cause));
        }
        self.run_each(&code.fini, &options)
    }

    /// Runs `init` or `fini` kernels, up to the first that fails.
    fn run_each(&self, kernels: &[String], options: &InitOptions) -> Result<()> {
        if kernels.is_empty() {
            return Ok(());
        }
        let about_code = |error: Error| error.about(self.loaded.code.name());
        let queue = Queue::new(self.loaded.handle.library, self.loaded.agent);
        let mut queue = queue.map_err(about_code)?;
        for kernel in kernels {
            // SAFETY: it gets no arguments, and whoever froze the code answers for the services.
            unsafe { self.launch(&mut queue, kernel, &options.launch(), &[]) }?;
            queue.wait(options.time_limit).map_err(about_code)?;
        }
        Ok(())
    }

    fn missing_symbol(&self, kind: &str, name: &str) -> Error {
        let code = self.loaded.code;
        let cause = if kind == "kernel" && code.kernels().contains(&name) {
            format!("{}: the runtime does not find {name}; was its .symtab stripped?", code.name())
        } else {
            format!("{} has no {kind} {name}", code.name())
        };
        Error::new(ErrorKind::KernelNotFound, cause)
    }

    fn symbol(
        &self,
        name: &str,
        kind: hsa_symbol_kind_t,
    ) -> Result<Option<hsa_executable_symbol_t>> {
        let ExecutableHandle { library, raw, .. } = &self.loaded.handle;
        let agent = &self.loaded.agent;
        let name = symbol_name(name)?;
        let mut symbol = hsa_executable_symbol_t { handle: 0 };
        // SAFETY: the handles are live, and the name is a C string.
        let found = unsafe {
            call!(
                library,
                hsa_executable_get_symbol_by_name(*raw, name.as_ptr(), agent, &mut symbol)
            )
        };
        match found {
            Err(error) if error.kind() == ErrorKind::KernelNotFound => return Ok(None),
            other => other?,
        }
        let own_kind = self.attribute(symbol, HSA_EXECUTABLE_SYMBOL_INFO_TYPE)?;
        Ok((own_kind == u64::from(kind)).then_some(symbol))
    }

    /// Only for attributes that are integers.
    fn attribute(
        &self,
        symbol: hsa_executable_symbol_t,
        attribute: hsa_executable_symbol_info_t,
    ) -> Result<u64> {
        let library = self.loaded.handle.library;
        let mut value = 0_u64;
        let into = (&raw mut value).cast();
        // SAFETY: the symbol is this executable's, and the attribute has four or eight bytes.
        // The runtime's hosts are little-endian, so either width reads back.
        unsafe { call!(library, hsa_executable_symbol_get_info(symbol, attribute, into)) }?;
        Ok(value)
    }
}
