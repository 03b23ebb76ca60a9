//! One translation unit of a split binary: what it registered, and handing that to HIP.

use std::ffi::{c_int, c_uint, c_void};
use std::mem;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use kpack_base::{InFile, Result};
use kpack_core::wrapper::Wrapper;
use kpack_load::loader::{Chosen, Loaded};

use crate::binary::{Binary, marker_at};
use crate::bundle::Bundle;
use crate::gate;
use crate::gpus::Gpus;
use crate::readiness::{Readiness, ReadinessMap};
use crate::runtime::{self, Function, function};

/// A pointer that the shim only keeps and passes on.
pub(crate) type Pointer = usize;

/// The readiness of each address that a split binary has registered.
pub(crate) static ADDRESSES: ReadinessMap = ReadinessMap::new();

pub(crate) static REGISTER_BUNDLE: Function = function!("__", "RegisterFatBinary");
pub(crate) static UNREGISTER_BUNDLE: Function = function!("__", "UnregisterFatBinary");
pub(crate) type RegisterBundle = unsafe extern "C" fn(*const c_void) -> Pointer;
pub(crate) type UnregisterBundle = unsafe extern "C" fn(Pointer);

/// The arguments of one `__hipRegister*` call, after the module.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Arguments {
    /// The names, the thread limit, and five pointers that clang leaves null.
    Kernel([Pointer; 2], c_uint, [Pointer; 5]),
    /// The names, whether it is external, its size, and two flags.
    Variable([Pointer; 2], c_int, usize, [c_int; 2]),
    /// The names, its type, and whether it is external.
    Surface([Pointer; 2], [c_int; 2]),
    /// The names, its type, and whether it is normalized and external.
    Texture([Pointer; 2], [c_int; 3]),
    /// Its first value, its name, its size and its alignment.
    Managed(Pointer, Pointer, usize, c_uint),
}

/// One `__hipRegister*` call, which can be made later.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Registration {
    /// The address of the function that takes these arguments.
    pub function: Pointer,
    /// The kernel's or variable's host address.
    pub address: Pointer,
    pub arguments: Arguments,
}

impl Registration {
    /// # Safety
    /// `module` is a handle of the library that has the function, and the binary is still loaded.
    pub unsafe fn make(&self, module: Pointer) {
        macro_rules! call {
            ($($value:ident),*) => {{
                let function: unsafe extern "C" fn(Pointer, Pointer, $(call!(@type $value)),*) =
                    mem::transmute(self.function);
                function(module, self.address, $($value),*)
            }};
            (@type $value:ident) => { _ };
        }
        // SAFETY: each variant holds the arguments, with their types, that its function was given.
        unsafe {
            match self.arguments {
                Arguments::Kernel([host, device], limit, [thread, group, block, grid, wave]) => {
                    call!(host, device, limit, thread, group, block, grid, wave);
                }
                Arguments::Variable([host, device], external, size, [constant, global]) => {
                    call!(host, device, external, size, constant, global);
                }
                Arguments::Surface([host, device], [kind, external]) => {
                    call!(host, device, kind, external)
                }
                Arguments::Texture([host, device], [kind, normalized, external]) => {
                    call!(host, device, kind, normalized, external);
                }
                Arguments::Managed(value, name, size, alignment) => {
                    call!(value, name, size, alignment)
                }
            }
        }
    }
}

#[derive(Debug)]
pub(crate) struct Module {
    pub binary: Arc<Binary>,
    marker: Pointer,
    index: u32,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    registrations: Vec<Registration>,
    /// Present once HIP has the module.
    registered: Option<Registered>,
}

#[derive(Debug)]
struct Registered {
    handle: Pointer,
    /// HIP reads these two until the module is unregistered.
    bundle: Bundle,
    _wrapper: Box<[u64; 3]>,
}

impl Registered {
    fn add(&self, registration: &Registration) {
        // SAFETY: the handle is HIP's, and the promise made to `Module::new`.
        unsafe { registration.make(self.handle) };
        self.announce(registration);
    }

    fn announce(&self, registration: &Registration) {
        let is_kernel = matches!(registration.arguments, Arguments::Kernel(..));
        let may_fail = is_kernel && !self.bundle.missing.is_empty();
        let readiness = match may_fail {
            _ if self.bundle.guessed.is_some() => Readiness::Guessed,
            true => Readiness::NotOnEveryGpu,
            false => Readiness::Ready,
        };
        ADDRESSES.set(registration.address, readiness);
    }

    fn unregister(self) {
        // SAFETY: this is the function's type, and the handle is HIP's and is not used again.
        unsafe {
            UNREGISTER_BUNDLE
                .get::<UnregisterBundle>()
                .inspect(|unregister| unregister(self.handle))
        };
    }
}

impl Module {
    /// # Safety
    /// `marker` points at a marker that stays readable until [`Module::unregister`], and so do
    /// the pointers of every registration that is added.
    pub unsafe fn new(binary: Arc<Binary>, marker: Pointer, index: u32) -> Self {
        Self { binary, marker, index, state: Mutex::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Passes a registration on, or holds it back until the module loads.
    pub fn add(&self, registration: Registration) {
        let mut state = self.state();
        state.registrations.push(registration);
        if let Some(registered) = &state.registered {
            registered.add(&registration);
        }
    }

    fn fetch(&self, targets: &[&str], held: &[Loaded]) -> Result<Chosen> {
        // SAFETY: the promise made to `new`.
        let marker = unsafe { marker_at(self.marker) }.in_file(&self.binary.path)?;
        self.binary.loader.load_labelled(marker, &self.binary.path, self.index, targets, held)
    }

    /// Gives HIP the module while its binary registers, without starting HIP.
    pub fn load_early(&self) {
        if self.state().registered.is_none() {
            // HIP cannot be given a module with a managed variable again, if the guess is wrong.
            let others = if self.binary.has_managed { &self.binary.targets[..] } else { &[] };
            self.register(self.build(&Gpus::before_hip_starts(others)), |register| register());
        }
    }

    /// Gives HIP the module for the GPUs that it really has, since a call names something in it.
    pub fn load_for_call(&self) {
        let gpus = Gpus::from_hip();
        let mut state = self.state();
        let State { registrations, registered } = &mut *state;
        if let Some(registered) = registered {
            let Some(guessed) = &registered.bundle.guessed else { return };
            let is_guessed = |gpu: &String| guessed.contains(gpu.split(':').next().unwrap_or(gpu));
            if self.binary.has_managed || gpus.targets.iter().all(is_guessed) {
                let bundle = &mut registered.bundle;
                bundle.guessed = None;
                bundle
                    .missing
                    .retain(|(name, _)| gpus.targets.iter().any(|gpu| gpu.starts_with(name)));
                return registrations
                    .iter()
                    .for_each(|registration| registered.announce(registration));
            }
        }
        drop(state);
        // Threads that race each decode the code, which spares them a lock meanwhile.
        self.register(self.build(&gpus), |register| gate::close(register));
    }

    fn build(&self, gpus: &Gpus) -> Bundle {
        Bundle::build(gpus, |targets, held| self.fetch(targets, held))
    }

    /// HIP gets a bundle without code too, so that a call fails inside HIP, which then has the error
    /// for `hipGetLastError`. It takes the place of one that was only guessed.
    fn register(&self, bundle: Bundle, exclusively: fn(Box<dyn FnOnce() + '_>)) {
        // SAFETY: this is the function's type.
        let Some(register) = (unsafe { REGISTER_BUNDLE.get::<RegisterBundle>() }) else { return };
        // No function is looked up under the lock.
        UNREGISTER_BUNDLE.address();
        let wrapper = Box::new(Wrapper::Fat { pointer: bundle.bytes.as_ptr() as u64 }.words());
        // Otherwise the first call registers it, unless the guess of the GPUs turns out wrong.
        let must_explain = !bundle.has_code
            && (bundle.guessed.is_none()
                || self.binary.has_managed
                || !self.binary.sees_every_call);

        let mut state = self.state();
        let is_better = |old: &Registered| old.bundle.guessed.is_some() && bundle.guessed.is_none();
        if !state.registered.as_ref().is_none_or(is_better) {
            return;
        }
        exclusively(Box::new(|| {
            state.registered.take().into_iter().for_each(Registered::unregister);
            // SAFETY: the wrapper and its bundle are kept until HIP is told to let go of them.
            let handle = unsafe { register(wrapper.as_ptr().cast()) };
            let registered = Registered { handle, bundle, _wrapper: wrapper };
            state.registrations.iter().for_each(|registration| registered.add(registration));
            state.registered = Some(registered);
        }));
        drop(state);
        if must_explain {
            self.explain();
        }
    }

    /// Says which GPUs have no code, and why.
    pub fn explain(&self) {
        let missing =
            self.state().registered.as_ref().map(|registered| registered.bundle.missing.clone());
        for (gpu, error) in missing.unwrap_or_default() {
            self.binary.explain(&gpu, &error);
        }
    }

    /// Whether HIP would abort if it were told to unregister the module: it looks up each managed
    /// variable on every GPU.
    pub fn must_stay(&self) -> bool {
        let state = self.state();
        let is_managed =
            |registration: &Registration| matches!(registration.arguments, Arguments::Managed(..));
        state.registered.as_ref().is_some_and(|registered| !registered.bundle.missing.is_empty())
            && state.registrations.iter().any(is_managed)
    }

    /// Keeps the binary in the process, so that no other comes to have its addresses.
    pub fn pin_binary(&self) {
        runtime::keep_loaded(&self.binary.image.name);
    }

    /// Takes the module from HIP, if it has it. Returns the addresses that it had registered.
    pub fn unregister(&self) -> Vec<Pointer> {
        let State { registrations, registered } = mem::take(&mut *self.state());
        registered.into_iter().for_each(Registered::unregister);
        registrations.iter().map(|registration| registration.address).collect()
    }
}
