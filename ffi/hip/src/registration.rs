//! The calls that clang's constructors and destructors make. A fat binary's go straight on.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::Arc;

use kpack_core::wrapper::{self, Wrapper};

use crate::binary::Binary;
use crate::gpus::Gpus;
use crate::module::{
    Arguments, Module, Pointer, REGISTER_BUNDLE, RegisterBundle, Registration, UNREGISTER_BUNDLE,
    UnregisterBundle,
};
use crate::report::{self, guard};
use crate::runtime::{self, Function, export, function};
use crate::{calls, registry};

export!("__", "RegisterFatBinary", register_bundle(wrapper: *const c_void) -> Pointer);
export!("__", "UnregisterFatBinary", unregister_bundle(handle: Pointer) -> ());

/// # Safety
/// `wrapper` is a wrapper in a loaded binary.
unsafe fn register_bundle(wrapper: *const c_void) -> Pointer {
    // SAFETY: this is the function's type.
    let Some(register) = (unsafe { REGISTER_BUNDLE.get::<RegisterBundle>() }) else {
        report::print("no HIP runtime is loaded, so GPU code cannot be registered");
        return 0;
    };
    // SAFETY: the caller's promise.
    let record = unsafe { wrapper.cast::<[u8; wrapper::SIZE]>().read() };
    match Wrapper::parse(&record) {
        Ok(Wrapper::Packed { marker, index }) if !runtime::is_follower() => {
            // SAFETY: the caller's promise.
            guard(|| unsafe { hold(wrapper.addr(), marker as Pointer, index) })
                .flatten()
                .unwrap_or(0)
        }
        // SAFETY: the caller's promise.
        _ => unsafe { register(wrapper) },
    }
}

/// # Safety
/// The arguments are a wrapper's address and contents. Its binary unregisters before it goes.
unsafe fn hold(wrapper: Pointer, marker: Pointer, index: u32) -> Option<Pointer> {
    let binary = match registry::binary_holding(wrapper) {
        Some(binary) => binary,
        // SAFETY: the caller's promise.
        None => registry::add_binary(unsafe { Binary::holding(wrapper, calls::is_wrapped) }?),
    };
    // SAFETY: the caller's promise.
    let module = Arc::new(unsafe { Module::new(binary, marker, index) });
    let handle = registry::add_module(&module);
    if module.binary.is_eager {
        module.load(Gpus::before_hip_starts);
    }
    Some(handle)
}

/// # Safety
/// `handle` came from [`register_bundle`], and is not used again.
unsafe fn unregister_bundle(handle: Pointer) {
    match guard(|| registry::module(handle)) {
        Some(Some(module)) if module.must_stay() => {}
        Some(Some(module)) => {
            guard(|| registry::remove_module(handle, &module.unregister()));
        }
        Some(None) if handle != 0 => {
            // SAFETY: this is the function's type.
            if let Some(unregister) = unsafe { UNREGISTER_BUNDLE.get::<UnregisterBundle>() } {
                // SAFETY: the handle is not the shim's, so it is that function's.
                unsafe { unregister(handle) };
            }
        }
        _ => {}
    }
}

/// # Safety
/// `handle` came from [`register_bundle`], `function` takes these arguments, and `name` is a C
/// string.
unsafe fn register(
    function: &Function,
    handle: Pointer,
    address: Pointer,
    name: Pointer,
    arguments: Arguments,
) {
    let Some(function) = function.address().filter(|_| handle != 0) else { return };
    let registration = Registration { function: function.addr().get(), address, arguments };
    match guard(|| registry::module(handle)) {
        Some(Some(module)) => {
            // SAFETY: the caller's promise.
            let name = unsafe { CStr::from_ptr(name as *const c_char) };
            guard(|| add(&module, registration, name.to_bytes()));
        }
        // SAFETY: the handle is not the shim's, so it is that function's.
        Some(None) => unsafe { registration.make(handle) },
        None => {}
    }
}

fn add(module: &Arc<Module>, registration: Registration, name: &[u8]) {
    // The host reads and writes a managed variable with no call at all.
    let is_managed = matches!(registration.arguments, Arguments::Managed(..));
    let cannot_wait =
        is_managed || module.binary.is_eager || module.binary.exports(registration.address, name);
    let owner = match registry::claim(registration.address, module) {
        // Each module's copy of a managed variable needs its address filled in.
        Err(owner) if !is_managed => owner,
        _ => {
            if cannot_wait {
                module.load(Gpus::before_hip_starts);
            }
            module.add(registration);
            if is_managed && module.must_stay() {
                module.pin_binary();
            }
            return;
        }
    };
    if cannot_wait {
        owner.load(Gpus::before_hip_starts);
    }
}

/// Defines and exports one `__hipRegister*` call. `$name` is the argument that names the thing in
/// the GPU's code.
macro_rules! registration {
    ($rest:literal($($argument:ident: $kind:ty),*), $name:ident, $arguments:expr) => {
        const _: () = {
            #[allow(clippy::too_many_arguments, reason = "they are HIP's")]
            unsafe fn call(handle: Pointer, address: Pointer, $($argument: $kind),*) {
                static FUNCTION: Function = function!("__", $rest);
                // SAFETY: clang's constructor keeps the contract of HIP's function.
                unsafe { register(&FUNCTION, handle, address, $name, $arguments) }
            }
            export!("__", $rest, call(handle: Pointer, address: Pointer, $($argument: $kind),*) -> ());
        };
    };
}

registration!(
    "RegisterFunction"(host: Pointer, device: Pointer, limit: c_uint, thread: Pointer,
        group: Pointer, block: Pointer, grid: Pointer, wave: Pointer),
    device,
    Arguments::Kernel([host, device], limit, [thread, group, block, grid, wave])
);
registration!(
    "RegisterVar"(host: Pointer, device: Pointer, external: c_int, size: usize, constant: c_int,
        global: c_int),
    host,
    Arguments::Variable([host, device], external, size, [constant, global])
);
registration!(
    "RegisterSurface"(host: Pointer, device: Pointer, kind: c_int, external: c_int),
    host,
    Arguments::Surface([host, device], [kind, external])
);
registration!(
    "RegisterTexture"(host: Pointer, device: Pointer, kind: c_int, normalized: c_int,
        external: c_int),
    host,
    Arguments::Texture([host, device], [kind, normalized, external])
);
registration!(
    "RegisterManagedVar"(value: Pointer, name: Pointer, size: usize, alignment: c_uint),
    name,
    Arguments::Managed(value, name, size, alignment)
);
